"""What the report makes of readings files, whole and damaged, and how the sampler ends."""

import contextlib
import dataclasses
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from ipw._settings.energy import EnergySettings
from ipw.analysis._energy import energy_of
from ipw.analysis._journal import Attempt, Recording
from ipw.errors import IpwError
from ipw.store._folder import FORMAT_VERSION, RunFolder
from ipw.telemetry._poller import HEADER
from ipw.telemetry._sampler import Sampler
from tests.support.readings import GPU

SENSORS = {"devices": [dataclasses.asdict(GPU)]}


@pytest.fixture
def folder():
    record = {"energy_scope": "full", "server": {"context_tokens": None}, "config": {"max_tokens": None}}
    Path("run.json").write_text(json.dumps({"format_version": FORMAT_VERSION, "sensors": SENSORS} | record))
    return RunFolder(".")


def recorded(folder, number, watts, queries, idle=None):
    """Ten seconds of readings. `watts` is for each tenth of a second, and a query without an end was interrupted."""
    joules = np.r_[0, np.cumsum(np.broadcast_to(watts, 100))] / 10
    rows = "".join(f"{step / 10},gpu0,,{value},,,,,,\n" for step, value in enumerate(joules))
    folder.readings_path(number).write_text(HEADER + rows)
    attempts = [
        Attempt({"type": "end" if end else "start", "start_unix": start, "end_unix": end and end[0]}, counts=bool(end))
        for start, *end in queries
    ]
    baseline = idle and {"start_unix": idle[0], "end_unix": idle[1]}
    return Recording({"recording": number, "sensors": SENSORS}, idle=baseline, attempts=attempts)


def test_each_recording_has_its_own_readings_and_baseline(folder):
    recordings = [
        recorded(folder, 0, [50] * 30 + [200] * 70, [(4, 6), (7,)], idle=(0, 2)),
        recorded(folder, 1, 100, []),
        recorded(folder, 2, [70] * 30 + [300] * 70, [(4, 6)], idle=(0, 2)),
    ]
    energy = energy_of(folder, recordings)
    np.testing.assert_allclose(energy.attempts.joules_above_idle, [300, 450, 460])
    books = {"seen_joules": 1800, "query_joules": 1000, "interrupted_joules": 600, "between_joules": 200}
    assert energy.facts["books"] == pytest.approx(books)
    assert (energy.facts["measured_joules"], energy.facts["idle_watts"]) == pytest.approx((1000, 60))
    assert (energy.facts["energy_reasons"], energy.warnings) == ({"estimated_joules": "No device is estimated."}, [])
    np.testing.assert_allclose(energy.curves[2]["gpu0"].between(np.array([1, 3, 5, 20])), [140, 600, np.nan])


def test_an_unsteady_baseline_is_warned_of(folder):
    [warning] = energy_of(folder, [recorded(folder, 0, [150] * 10 + [50] * 90, [(4, 6)], idle=(0, 3))]).warnings
    assert "unsteady (50 to 150 W)" in warning.cause


def test_a_recording_without_readings_gives_null_with_reasons(folder):
    recording = recorded(folder, 0, 100, [(4, 6)])
    folder.readings_path(0).unlink()
    energy = energy_of(folder, [recording])
    assert energy.attempts.joules.isna().all()
    assert "no usable readings" in energy.attempts.energy_note[0]
    assert "missing" in energy.facts["energy_reasons"]["measured_joules"]


@pytest.mark.parametrize(
    "line", [b"\0" * 99, b"\xff\xfe", b"5.0,gpu0,,x,,,,,,", b"5.0,gp", b"99999,gpu0,,1,,,,,,", b",gpu0,,1,,,,,,"]
)
def test_a_damaged_line_is_a_flagged_gap_and_a_torn_last_line_is_ignored(folder, line):
    recording, path = recorded(folder, 0, 100, [(4, 6)]), folder.readings_path(0)
    lines = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join([*lines[:50], line, *lines[51:], b"10.1,gpu0,,1"]))
    energy = energy_of(folder, [recording])
    assert energy.attempts.joules[0] == pytest.approx(200)
    [warning] = energy.warnings
    assert "readings-0.csv has damaged lines" in warning.cause


def test_a_sampler_that_cannot_write_gives_the_systems_message():
    sampler = Sampler(EnergySettings(sensors=("estimate",)))
    with contextlib.closing(sampler), pytest.raises(IpwError, match="No such file or directory"):
        sampler.start(Path("missing/readings.csv"))


@pytest.mark.slow
def test_the_sampler_ends_when_its_parent_is_killed():
    code = """if True:
        from ipw.telemetry._sampler import *
        sampler = Sampler(EnergySettings(sensors=("estimate",)))
        sampler.start(Path("readings.csv"))
        print(sampler.pid, flush=True)
        input()
    """
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        sampler = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    deadline = time.monotonic() + 10
    with contextlib.suppress(psutil.NoSuchProcess):
        while sampler.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
