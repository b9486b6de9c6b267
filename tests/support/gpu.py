"""A simulated GPU behind the real pynvml. Its power and its faults can be changed while it is being read."""

import ctypes
import subprocess
import time
from pathlib import Path

import numpy as np

from ipw.telemetry._clock import ANCHOR_SECONDS

# In the order of the state in nvml.c. With several GPUs, all draw the same.
OPTIONS = {
    "gpus": 1,
    "tick_seconds": 0.1,
    "has_counter": True,
    "has_power": True,
    "delay_seconds": 0,
    "ramp_seconds": 0,
    "exponential": False,
    "wander": 0,
    "average_seconds": 0.001,
    "lost_seconds_per_read": 0,
    "counter_gain": 1,
    "frozen_at": 0,
    "missing_joules": 0,
    "utilization": 0,
    "processes": 0,
    "throttle_reasons": 0,
    "has_instant": False,
    # The period of the driver's buffer of power samples; 0 if it has none.
    "sample_seconds": 0,
    "limit_watts": 0,
    # What power reads, whatever is drawn.
    "false_watts": 0,
    # The GPU that has neither counter nor power, counting from 1.
    "meterless": 0,
    "mig": False,
    # Makes it a GH200, whose module draws this many times what its GPU does.
    "module_gain": 0,
}
_LIBRARY = "libnvidia-ml.so.1"


def build_library(folder):
    source = Path(__file__).with_name("nvml.c")
    flags = ["-shared", "-fPIC", "-O2", f"-Wl,-soname,{_LIBRARY}"]
    subprocess.run(["cc", *flags, "-o", folder / _LIBRARY, source, "-lm"], check=True)
    return folder


class SimulatedGpu:
    """Processes started with `env` see it."""

    def __init__(self, library, folder, *, watts=200, **options):
        self._state = np.memmap(folder / "gpu.state", float, "w+", shape=len(OPTIONS) + 1 + 4 * 100_000)
        self._state[len(OPTIONS) :][:5] = 1, time.monotonic(), watts, watts, 1e6
        self.change(**OPTIONS | options)
        self.env = {"LD_LIBRARY_PATH": str(library), "SIMULATED_GPU": str(folder / "gpu.state")}
        self._library = ctypes.PyDLL(library / _LIBRARY)
        self._library.true_joules.restype = ctypes.c_double
        self._address = ctypes.c_void_p(self._state.ctypes.data)

    def change(self, **options):
        for name, value in options.items():
            self._state[list(OPTIONS).index(name)] = value

    def set_watts(self, watts):
        self._library.set_watts(self._address, ctypes.c_double(watts))

    def reset_counter(self):
        self.change(missing_joules=self._joules_at(time.monotonic() - 1))

    def true_joules(self, start_unix, seconds):
        """What one GPU really drew in each of these stretches."""
        start, joules_at = np.asarray(start_unix) - ANCHOR_SECONDS, np.vectorize(self._joules_at)
        return joules_at(start + np.asarray(seconds)) - joules_at(start)

    def _joules_at(self, monotonic):
        return self._library.true_joules(self._address, ctypes.c_double(monotonic))
