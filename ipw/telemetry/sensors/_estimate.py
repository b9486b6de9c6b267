"""An estimate of the CPU's energy from its busy time, for machines with no counter."""

import math
import threading
import time
from collections.abc import Callable

import psutil

from ipw.errors import UsageError
from ipw.telemetry.sensors._channel import Channel, Device

# For each logical CPU: Cloud Carbon Footprint's figures for Skylake servers.
_IDLE_WATTS, _BUSY_WATTS = 0.64, 4.05
_thread = threading.local()


def _utilization() -> float:
    """Since this thread last asked. At its first call psutil gives 0, which means nothing."""
    share, known, _thread.asked = psutil.cpu_percent() / 100, hasattr(_thread, "asked"), True
    return share if known else math.nan


HOST_READS: dict[str, Callable[[], float]] = {
    "utilization": _utilization,
    "memory_bytes": lambda: psutil.virtual_memory().used,
}


def find(cpu_idle_watts: float | None = None, cpu_busy_watts: float | None = None) -> list[Channel]:
    """The CPU, estimated from its busy time; it may be off by a factor of two."""
    count = psutil.cpu_count() or 1
    idle = _IDLE_WATTS * count if cpu_idle_watts is None else cpu_idle_watts
    busy = _BUSY_WATTS * count if cpu_busy_watts is None else cpu_busy_watts
    if busy < idle:
        raise UsageError(f"--cpu-busy-watts ({busy:g}) is below --cpu-idle-watts ({idle:g}). Give both.")

    def total() -> float:
        times = psutil.cpu_times()
        busy_seconds = sum(getattr(times, state, 0) for state in ("user", "nice", "system", "irq", "softirq"))
        return idle * time.perf_counter() + (busy - idle) * busy_seconds / count

    # The kernel counts busy time in hundredths of a second.
    device = Device(id="cpu", kind="cpu", source="estimate", name=f"{count} logical CPUs", tick_seconds=0.01)
    start = total()
    return [Channel(device, {"joules": lambda: total() - start, **HOST_READS}, poll_seconds=0.05)]
