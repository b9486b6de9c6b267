"""The model's process in a rehearsal of scripts/check_gpu."""

import contextlib
import ctypes
import json
import os
import time
from pathlib import Path

import numpy as np
import torch
from gpu_check.transformer import Transformer
from gpu_check.worker import serve

from tests.support.rehearsal import DECODE_WATTS, IDLE_WATTS, PREFILL_WATTS


class Rehearsed(Transformer):
    def __init__(self):
        torch.set_num_threads(1)
        super().__init__("cpu", torch.float32, width=128, layers=1)
        # The second of NVML's GPUs, as PyTorch would word it.
        self.facts["uuid"] = "00000002-5e1f"
        self._library = ctypes.PyDLL("libnvidia-ml.so.1")
        self._state = np.memmap(os.environ["SIMULATED_GPU"], float, "r+")
        self._breaks = json.loads(os.environ.get("REHEARSAL", "{}")).get("breaks")
        self._decodes = 0

    def prefill(self, slot, tokens):
        if self._breaks and self._decodes > 10 and not Path(self._breaks).exists():
            Path(self._breaks).touch()
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        with self._drawing(PREFILL_WATTS, 0.005 + len(tokens) / 8000):
            return super().prefill(slot, tokens)

    def decode(self, tokens, places):
        self._decodes += 1
        with self._drawing(DECODE_WATTS + 10 * len(tokens), 0.02):
            return super().decode(tokens, places)

    @contextlib.contextmanager
    def _drawing(self, watts, seconds):
        end = time.perf_counter() + seconds
        self._set(watts)
        yield
        time.sleep(max(end - time.perf_counter(), 0))
        self._set(IDLE_WATTS)

    def _set(self, watts):
        self._library.set_watts(ctypes.c_void_p(self._state.ctypes.data), ctypes.c_double(watts))


if __name__ == "__main__":
    serve(Rehearsed)
