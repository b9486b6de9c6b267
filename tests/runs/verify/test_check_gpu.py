"""scripts/check_gpu, rehearsed. IPW_TEST_TORCH names a Python that has PyTorch and the script's other packages."""

import csv
import json
import os
import subprocess
import sys

import pytest

from tests.support.files import ROOT
from tests.support.rehearsal import IDLE_WATTS, PREFILL_WATTS

PYTHON = os.environ.get("IPW_TEST_TORCH")
needs_torch = pytest.mark.skipif(not PYTHON, reason="IPW_TEST_TORCH names no Python with PyTorch")

_CACHE = """
import torch
from gpu_check.transformer import Transformer, width_for

torch.manual_seed(0)
model, texts = Transformer("cpu", torch.float64, 256, 2), [[5, 6, 7], [9] * 8]
for slot, text in enumerate(texts):
    text.append(model.prefill(slot, text))
for _ in range(10):
    for text, token in zip(texts, model.decode([text[-1] for text in texts], [len(text) - 1 for text in texts])):
        assert token == model.prefill(3, text)
        text.append(token)
assert len(set(texts[0][3:])) > 1
assert width_for(80e9) == 8192 > width_for(24e9) > width_for(6e9) >= 1024
"""


def test_missing_packages_are_named_at_once():
    ended = subprocess.run([sys.executable, "-S", ROOT / "scripts/check_gpu"], capture_output=True, text=True)
    assert ended.returncode == 2 and "torch nvidia-ml-py" in ended.stderr


@needs_torch
def test_batched_steps_from_the_cache_give_what_whole_passes_do():
    subprocess.run([PYTHON, "-c", _CACHE], cwd=ROOT / "scripts", check=True)


@needs_torch
def test_a_rehearsal_finds_the_simulated_sensor_and_outlives_a_step_that_fails(nvml_library, tmp_path):
    options = {"pace": 0.075, "tick_seconds": 0.05, "breaks": str(tmp_path / "broke")}
    env = os.environ | {"REHEARSAL": json.dumps(options), "OUT": str(out := tmp_path / "out")}
    ended = subprocess.run([PYTHON, "-m", "tests.support.rehearsal"], cwd=ROOT, env=env, capture_output=True, text=True)
    report = json.loads((out / "report.json").read_text())
    failed = [name for name, found in report.items() if "failure" in found]
    assert (ended.returncode, failed) == (1, ["verify, one call at a time"]), ended.stdout + ended.stderr
    assert "illegal memory access" in (out / "report.md").read_text() and len(list(out.iterdir())) <= 8

    assert report["machine"]["nvml_index"] == 1
    assert {row["call"] for row in report["read rates"]["table"]} == {"none", "counter", "power", "instant", "samples"}
    samples, timing = report["samples"], report["timing"]
    assert (round(samples["period_ms"]), samples["depth"], samples["clock"]) == (20, 120, "Unix time")
    assert timing["tick_ms"] == pytest.approx(50, rel=0.2)
    assert [timing["table"][3][f"{name}_watts"] for name in ("idle", "busy")] == pytest.approx(
        [IDLE_WATTS, PREFILL_WATTS], rel=0.1
    )
    assert "agreement and not truth" in report["verify, batched"]["sentence"]
    with (out / "load.csv").open() as file:
        assert {row["step"] for row in csv.DictReader(file)} == {"read rates", "samples", "timing"}
