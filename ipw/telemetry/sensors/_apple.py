"""Apple silicon, through the energy model that macOS keeps of each part of the chip."""

import contextlib
import os
import platform
import subprocess
import time
from collections.abc import Sequence
from typing import Any, Literal

from ipw._extras import how_to_install
from ipw._records.note import Note
from ipw.errors import UsageError
from ipw.telemetry.sensors._channel import Channel, Device, NotedChannel, UnavailableError, UnreadError
from ipw.telemetry.sensors._estimate import HOST_READS

# A device's name, and the library's fields that it sums. The CPU's total already holds its cores and clusters.
_PARTS: dict[Literal["gpu", "cpu", "dram"], tuple[str, tuple[str, ...]]] = {
    "gpu": ("Apple GPU and Neural Engine", ("gpu_mj", "gpu_sram_mj", "ane_mj")),
    "cpu": ("Apple CPU", ("cpu_total_mj",)),
    "dram": ("Apple memory", ("dram_mj",)),
}
# A CPU and its memory always draw power, and macOS moves their counters at least every 2 s.
_STILL_SECONDS, _LONG_STILL_SECONDS = 3.0, 10.0
_ONE_DIE = Note(
    "one_die",
    "On an Ultra chip, zeus-apple-silicon 1.1 reads the CPU of one of the two dies, so the CPU's joules are too low.",
    "Compare by the GPU with --basis gpu, or meter the whole machine with a plug.",
)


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
    still = _standing_still(monitor, first)
    channels = [
        _channel(
            monitor,
            Device(id=f"apple-{kind}", kind=kind, source="estimate", name=name),
            _given(first, fields),
            fields[0] in still,
        )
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


def _standing_still(monitor: Any, first: Any) -> list[str]:
    still, end = _given(first, ("cpu_total_mj", "dram_mj")), time.perf_counter() + _STILL_SECONDS
    while still and time.perf_counter() < end:
        time.sleep(0.02)
        energy = monitor.get_cumulative_energy()
        still = [field for field in still if getattr(energy, field) == getattr(first, field)]
    return still


def _channel(monitor: Any, device: Device, fields: list[str], still: bool) -> Channel:
    last, moved = None, time.perf_counter()

    def joules() -> float:
        nonlocal last, moved
        energy = monitor.get_cumulative_energy()
        if (total := sum(getattr(energy, field) for field in fields)) != last:
            last, moved = total, time.perf_counter()
        # A GPU at rest is switched off.
        if still or (device.kind != "gpu" and time.perf_counter() - moved > _LONG_STILL_SECONDS):
            raise ValueError("its counter stands still, as on macOS 27")
        return total / 1000

    reads = {"joules": joules, **(HOST_READS if device.kind == "cpu" else {})}
    if device.kind == "cpu" and "Ultra" in _chip():
        return NotedChannel(device, reads, _ONE_DIE, poll_seconds=0.1)
    return Channel(device, reads, poll_seconds=0.1)


def _chip() -> str:
    with contextlib.suppress(OSError):
        line, path = ["sysctl", "-n", "machdep.cpu.brand_string"], f"{os.environ.get('PATH', '')}:/usr/sbin"
        return subprocess.run(line, capture_output=True, text=True, check=False, env=os.environ | {"PATH": path}).stdout
    return ""
