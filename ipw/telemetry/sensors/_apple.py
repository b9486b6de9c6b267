"""Apple silicon, through the energy model that macOS keeps of each part of the chip."""

import platform
from typing import Any, Literal

from ipw._extras import how_to_install
from ipw._settings.energy import EnergySettings
from ipw.energy._device import Device
from ipw.errors import UsageError
from ipw.telemetry.sensors._channel import Channel, UnavailableError
from ipw.telemetry.sensors._estimate import HOST_READS

# A device's name, and the library's fields that it sums. The CPU's total already holds its cores and clusters.
_PARTS: dict[Literal["gpu", "cpu", "dram"], tuple[str, tuple[str, ...]]] = {
    "gpu": ("Apple GPU and Neural Engine", ("gpu_mj", "gpu_sram_mj", "ane_mj")),
    "cpu": ("Apple CPU", ("cpu_total_mj",)),
    "dram": ("Apple memory", ("dram_mj",)),
}


def find(settings: EnergySettings) -> list[Channel]:
    """Apple silicon's CPU, GPU and memory, as macOS estimates them. Not yet run on the hardware."""
    here = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    try:
        from zeus_apple_silicon import AppleEnergyMonitor

        monitor = AppleEnergyMonitor()
        first = monitor.get_cumulative_energy()
    except ImportError as error:
        if not here:
            raise UnavailableError("This is not a Mac with Apple silicon, or not its native Python.") from error
        raise UnavailableError(f"Apple silicon needs an extra. {how_to_install('apple')}", present="cpu") from error
    except (RuntimeError, ValueError) as error:
        raise UnavailableError(f"macOS gives no energy figures ({error}). A virtual machine has none.") from error
    channels = [
        _channel(monitor, Device(f"apple-{kind}", kind, "estimate", "apple", name), _given(first, fields))
        for kind, (name, fields) in _PARTS.items()
        if getattr(first, fields[0]) is not None
    ]
    if not channels:
        raise UnavailableError(
            "macOS gives no energy figures for this chip. Upgrade zeus-apple-silicon.", present="cpu"
        )
    if settings.gpus not in (None, ("0",)):
        raise UsageError("Apple silicon has one GPU. Give --gpus 0, or leave it out.")
    return channels


def _given(energy: Any, fields: tuple[str, ...]) -> list[str]:
    return [field for field in fields if getattr(energy, field) is not None]


def _channel(monitor: Any, device: Device, fields: list[str]) -> Channel:
    def joules() -> float:
        energy = monitor.get_cumulative_energy()
        return sum(getattr(energy, field) for field in fields) / 1000

    return Channel(device, {"joules": joules, **(HOST_READS if device.kind == "cpu" else {})}, 0.1)
