"""Apple silicon, through the energy model that macOS keeps of each part of the chip."""

import platform
from collections.abc import Sequence
from typing import Any, Literal

from ipw._extras import how_to_install
from ipw.errors import UsageError
from ipw.telemetry.sensors._channel import Channel, Device, UnavailableError, UnreadError
from ipw.telemetry.sensors._estimate import HOST_READS

# A device's name, and the library's fields that it sums. The CPU's total already holds its cores and clusters.
_PARTS: dict[Literal["gpu", "cpu", "dram"], tuple[str, tuple[str, ...]]] = {
    "gpu": ("Apple GPU and Neural Engine", ("gpu_mj", "gpu_sram_mj", "ane_mj")),
    "cpu": ("Apple CPU", ("cpu_total_mj",)),
    "dram": ("Apple memory", ("dram_mj",)),
}


def find(gpus: Sequence[str] | None = None) -> list[Channel]:
    """Apple silicon's CPU, GPU and memory, as macOS estimates them. Not yet run on the hardware."""
    here = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    try:
        from zeus_apple_silicon import AppleEnergyMonitor

        monitor = AppleEnergyMonitor()
        first = monitor.get_cumulative_energy()
    except ImportError as error:
        if not here:
            raise UnavailableError("This is not a Mac with Apple silicon, or not its native Python.") from error
        raise UnreadError("Apple silicon needs an extra.", how_to_install("apple"), "cpu") from error
    except (RuntimeError, ValueError) as error:
        raise UnavailableError(f"macOS gives no energy figures ({error}). A virtual machine has none.") from error
    channels = [
        _channel(monitor, Device(id=f"apple-{kind}", kind=kind, source="estimate", name=name), _given(first, fields))
        for kind, (name, fields) in _PARTS.items()
        if getattr(first, fields[0]) is not None
    ]
    if not channels:
        raise UnreadError("macOS gives no energy figures for this chip.", "Upgrade zeus-apple-silicon.", "cpu")
    if gpus not in (None, ("0",)):
        raise UsageError("Apple silicon has one GPU. Give --gpus 0, or leave it out.")
    return channels


def _given(energy: Any, fields: tuple[str, ...]) -> list[str]:
    return [field for field in fields if getattr(energy, field) is not None]


def _channel(monitor: Any, device: Device, fields: list[str]) -> Channel:
    def joules() -> float:
        energy = monitor.get_cumulative_energy()
        return sum(getattr(energy, field) for field in fields) / 1000

    return Channel(device, {"joules": joules, **(HOST_READS if device.kind == "cpu" else {})}, poll_seconds=0.1)
