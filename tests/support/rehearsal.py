"""scripts/check_gpu with no GPU: `python -m tests.support.rehearsal [--output-dir DIR]`, in a Python with PyTorch.

A tiny transformer really runs on the CPU, while the simulated GPU draws what a large one would, for as long.
REHEARSAL may hold, as JSON, the `pace`, the GPU's options, and `breaks`: a file that marks the worker's one failure.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.support.gpu import SimulatedGpu, build_library

IDLE_WATTS, PREFILL_WATTS, DECODE_WATTS = 90, 600, 300
_GPU = {"gpus": 2, "has_instant": True, "sample_seconds": 0.02, "delay_seconds": 0.03, "ramp_seconds": 0.02}


def rehearse():
    sys.path.insert(0, str(Path(__file__).parents[2] / "scripts"))
    from gpu_check.whole import main

    options = json.loads(os.environ.get("REHEARSAL", "{}"))
    pace = options.pop("pace", 1)
    options.pop("breaks", None)
    with tempfile.TemporaryDirectory() as name:
        gpu = SimulatedGpu(build_library(Path(name)), Path(name), watts=IDLE_WATTS, **_GPU | options)
        os.environ |= gpu.env
        return main("tests.support.rehearsal_worker", pace)


if __name__ == "__main__":
    sys.exit(rehearse())
