"""A simulated GPU behind the real pynvml. Its power can be changed while it is being read."""

import subprocess
import time
from pathlib import Path

import numpy as np


def build_library(folder):
    source = Path(__file__).with_name("nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-o", folder / "libnvidia-ml.so.1", source, "-lm"], check=True)
    return folder


class SimulatedGpu:
    """Processes started with `env` see it."""

    def __init__(self, library, folder, *, watts=200, gpus=1, tick_seconds=0.1, has_counter=True):
        self._state = np.memmap(folder / "gpu.state", float, "w+", shape=4 + 3 * 100_000)
        self._state[:7] = gpus, tick_seconds, has_counter, 1, time.monotonic(), watts, 1e6
        self.env = {"LD_LIBRARY_PATH": str(library), "SIMULATED_GPU": str(folder / "gpu.state")}

    def set_watts(self, watts):
        end, now = 4 + 3 * int(self._state[3]), time.monotonic()
        seconds, before, joules = self._state[end - 3 : end]
        self._state[end : end + 3] = now, watts, joules + before * (now - seconds)
        self._state[3] += 1
