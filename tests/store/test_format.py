"""format-1/ is a real run that was killed and resumed, on a simulated GPU and the CPU estimate. Never regenerate it."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import ipw

FOLDER = Path(__file__).with_name("format-1")


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "run")


def test_a_format_1_folder_opens_whole():
    results = ipw.load(FOLDER)
    for name, frame in [("queries", results.queries), ("spans", results.spans)]:
        then = pd.read_parquet(FOLDER / f"{name}.parquet")
        # A better ledger may move joules between calls, but nothing that was recorded may change.
        recorded = [
            column for column in then if "joules" not in column and column not in ("attribution", "energy_note")
        ]
        pd.testing.assert_frame_equal(frame[recorded], then[recorded], check_dtype=False)
        assert set(then) <= set(frame) and frame.joules.sum() == pytest.approx(then.joules.sum(), rel=0.02)
    queries = results.queries
    assert queries.status.tolist() == ["ok", "ok", "error", "ok", "ok", "ok"] and results.summary["correct"] == 4
    assert queries.gpu_joules.sum() == pytest.approx(200 * queries.seconds.sum(), rel=0.01)
    assert results.summary["books"]["interrupted_joules"] > 0
    assert set(json.loads((FOLDER / "summary.json").read_text())) <= set(results.summary)


@pytest.mark.parametrize("arguments", ["report", "report --scorer exact", "report --query 1", "export --format share"])
def test_every_command_takes_it(main, copy, arguments):
    command, *flags = arguments.split()
    ended = main(command, copy, *flags)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert (copy / "journal.jsonl").read_bytes() == (FOLDER / "journal.jsonl").read_bytes()


def test_its_settings_are_still_understood(copy):
    assert ipw.resume(copy).summary["finished"]


def test_a_newer_format_is_refused_with_the_remedy(main, copy):
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"format_version": 2}))
    for command in ("report", "resume"):
        ended = main(command, copy)
        assert ended.returncode == 2 and "format 2" in ended.stderr and "Upgrade" in ended.stderr
