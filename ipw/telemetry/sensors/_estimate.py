"""An estimate of the CPU's energy from its busy time, for machines with no counter."""

import time
from collections.abc import Callable

import psutil

from ipw._settings.energy import EnergySettings
from ipw.energy._device import Device
from ipw.telemetry.sensors._channel import Channel

# For each logical CPU: Cloud Carbon Footprint's figures for Skylake servers.
_IDLE_WATTS, _BUSY_WATTS = 0.64, 4.05

HOST_READS: dict[str, Callable[[], float]] = {
    "utilization": lambda: psutil.cpu_percent() / 100,
    "memory_bytes": lambda: psutil.virtual_memory().used,
}


def find(settings: EnergySettings) -> list[Channel]:
    """The CPU, estimated from its busy time; it may be off by a factor of two."""
    count, start = psutil.cpu_count() or 1, time.perf_counter()

    def joules() -> float:
        times = psutil.cpu_times()
        busy_seconds = sum(getattr(times, state, 0) for state in ("user", "nice", "system", "irq", "softirq"))
        return _IDLE_WATTS * count * (time.perf_counter() - start) + (_BUSY_WATTS - _IDLE_WATTS) * busy_seconds

    device = Device("cpu", "cpu", "estimate", "estimate", f"{count} logical CPUs")
    return [Channel(device, 0.05, {"joules": joules, **HOST_READS})]
