import contextlib
import itertools
import json
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import ipw
from ipw._settings.energy import EnergySettings
from ipw.errors import UsageError
from ipw.telemetry._remote import follower
from ipw.telemetry._remote.link import Link
from ipw.telemetry._sampler import Sampler
from tests.support.processes import wait_until

TOKEN = "0123456789abcdef-meter"


@pytest.mark.slow
def test_each_query_is_within_5_percent_with_a_clock_37_s_off_and_a_link_that_drops(
    run, main, simulated_gpu, meter, cable, monkeypatch
):
    monkeypatch.setenv("IPW_METER_TOKEN", TOKEN)
    gpu, calls = simulated_gpu(watts=100), itertools.count()
    remote = meter("--sensors", "nvml", ahead=37, drift_ppm=80, host="gpu-box.example")
    link = cable(remote)

    def stepping(question):
        call = next(calls)
        gpu.set_watts(400 if call % 2 else 100)
        if call == 1:
            link.cut(5)
        time.sleep(1)
        return "1"

    results = run(agent=stepping, meter=link.url, sensors="auto", powercap_dir="none", max_queries=7)
    queries = results.queries
    truth = gpu.true_joules(queries.start_unix, queries.seconds)
    print(f"The worst query is off by {np.abs(queries.gpu_joules / truth - 1).max():.2%}.", file=sys.__stdout__)
    assert min(truth[1::2]) > 2 * max(truth[::2])
    np.testing.assert_allclose(queries.gpu_joules, truth, rtol=0.05)
    assert (queries.joules_low - queries.cpu_joules <= truth).all()
    assert (queries.joules_high - queries.cpu_joules >= truth).all()
    assert not queries.energy_note.str.contains("bridged|readings").any()
    # The client sees the simulated GPU too, and leaves it out.
    assert [device["id"] for device in results.summary["energy_basis"]] == ["meter1-gpu0", "cpu"]
    clock = results.summary["sensors"][0]["devices"]["meter1-gpu0"]
    assert clock["clock_ahead_seconds"] == pytest.approx(37, abs=0.05)
    assert 0 < clock["clock_error_seconds"] < 0.05

    served = httpx.get(f"{remote.url}/readings?start=0", headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False)
    kept = [row for row in (results.path / "readings-0.csv").read_text().splitlines(True) if ",meter1-" in row]
    assert "".join(kept).replace("meter1-", "") in served.json()["rows"]
    assert TOKEN not in remote.close()
    assert not [file for file in results.path.iterdir() if TOKEN.encode() in file.read_bytes()]

    assert main("export", results.path, "--format", "share", "--output", "copy").returncode == 0
    assert main("report", "copy").returncode == 0
    pd.testing.assert_series_equal(ipw.load("copy").queries.joules, queries.joules)
    for file in Path("copy").iterdir():
        assert not [name for name in (b"gpu-box", b"127.0.0.1") if name in file.read_bytes()], file


@pytest.mark.slow
def test_two_hosts_add_up_and_estimates_of_different_hosts_are_not_alike(run, main, meter, cable):
    first, second = (meter("--sensors", "estimate", host=host, ahead=-5000) for host in "ab")
    link = cable(first)
    results = run(meter=[first.url, second.url], sensors="none", max_queries=2)
    both = results.queries
    assert "ipw's own work" not in " ".join(results.summary["warnings"])
    assert (both.meter1_cpu_joules * both.meter2_cpu_joules > 0).all()
    np.testing.assert_allclose(both.joules, both.meter1_cpu_joules + both.meter2_cpu_joules)
    with pytest.raises(UsageError, match="only what another --meter does"):
        run(meter=[first.url, link.url])

    for model_here in (False, True):
        settings = EnergySettings(meter=(first.url,), sensors=("estimate",))
        with contextlib.closing(Sampler(settings, model_here=model_here)) as sampler:
            assert [device.beside_model for device in sampler.devices] == [not model_here, model_here]

    one = run(meter=link.url, max_queries=2)
    link.port = second.port
    other = run(meter=link.url, max_queries=2)
    assert None in [side["rank"] for side in json.loads(main("compare", one.path, other.path, "--json").stdout)["runs"]]
    journal = one.path / "journal.jsonl"
    journal.write_text(journal.read_text().splitlines(True)[0])
    with pytest.raises(UsageError, match="the sensors changed"):
        ipw.resume(one.path)


@pytest.mark.slow
def test_an_outage_is_filled_in_or_flagged(meter, cable):
    # Its buffer holds about a second.
    flags = "--sensors", "estimate", "--cpu-idle-watts", 200, "--cpu-busy-watts", 200, "--buffer-kb", 1
    remote = meter(*flags, ahead=37)
    link = cable(remote)

    def wait(name, seconds):
        with metered.span(name):
            time.sleep(seconds)

    with ipw.Meter(meter=link.url) as metered:
        wait("before", 0.1)
        time.sleep(0.4)
        link.cut(1.8)
        wait("overflow", 1.8)
        wait("between", 0.1)
        time.sleep(0.4)
        with metered.span("restart"):
            remote.close()
            meter(*flags, ahead=-900, port=remote.port)
        time.sleep(0.3)
        wait("after", 0.1)
    watts = metered.spans.set_index("name").watts
    assert watts[["before", "between", "after"]].tolist() == pytest.approx([200] * 3, rel=0.1)
    assert watts[["overflow", "restart"]].isna().all()
    assert metered.joules is None
    for why in ("its meter restarted", "its meter's buffer overflowed"):
        assert f"s, since {why}" in " ".join(metered.summary["warnings"])
    # The meter is on this machine, whose CPU counts once.
    assert [device["id"] for device in metered.summary["energy_basis"]] == ["meter1-cpu"]


@pytest.mark.slow
def test_a_meter_that_is_away_is_waited_for_but_not_for_ever(meter, cable, monkeypatch, tmp_path):
    remote = meter("--sensors", "estimate", host="a")
    link = cable(remote)

    def following(name):
        own = follower.Follower(Link(link.url), "meter1", set())
        own.start(tmp_path / name)
        return own

    def last_reading(name):
        return float([row for row in (tmp_path / name).read_text().splitlines() if "-cpu," in row][-1].split(",")[0])

    patient, hasty = following("patient"), following("hasty")
    link.cut(1)
    time.sleep(0.1)
    ended = time.time()
    patient.end()
    monkeypatch.setattr(follower, "LAST_WAIT_SECONDS", 0.1)
    hasty.end()
    hasty.wait()
    patient.wait()
    assert last_reading("hasty") < ended < last_reading("patient")

    replaced, lost = following("replaced"), follower.Follower(Link(remote.url), "meter1", set())
    lost.start(tmp_path / "lost")
    link.port = meter("--sensors", "estimate", host="b").port
    remote.close()
    wait_until(lambda: replaced.failure)
    assert "came back with other sensors" in replaced.failure
    monkeypatch.setattr(follower, "MOST_SILENT_SECONDS", 0)
    wait_until(lambda: lost.failure)
    assert "No readings came" in lost.failure
