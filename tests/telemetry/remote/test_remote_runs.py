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
from ipw.errors import IpwError, UsageError
from ipw.telemetry._remote import follower
from ipw.telemetry._sampler import Sampler
from tests.support.processes import wait_until
from tests.support.server import say, use_calculator

TOKEN = "0123456789abcdef-meter"


def test_each_query_is_within_5_percent_with_a_clock_37_s_off_and_a_link_that_drops(
    run, main, server, simulated_gpu, meter, cable, monkeypatch
):
    monkeypatch.setenv("IPW_METER_TOKEN", TOKEN)
    gpu, calls = simulated_gpu(watts=100), itertools.count()
    remote = meter("--sensors", "nvml", ahead=37, drift_ppm=80, host="gpu-box.example")
    link = cable(remote)

    def stepping(request):
        call = next(calls)
        gpu.set_watts(400 if call % 2 else 100)
        if call == 3:
            link.cut(5)
        time.sleep(1)
        return say("FINAL ANSWER: 1")

    server.script = stepping
    results = run(agent="simple", meter=link.url, sensors="auto", powercap_dir="none", max_queries=11)
    queries = results.queries
    truth = gpu.true_joules(queries.start_unix, queries.seconds)
    print(f"The worst query is off by {np.abs(queries.gpu_joules / truth - 1).max():.2%}.", file=sys.__stdout__)
    assert min(truth[1::2]) > 2 * max(truth[::2])
    np.testing.assert_allclose(queries.gpu_joules, truth, rtol=0.05)
    assert (queries.joules_low - queries.cpu_joules <= truth).all()
    assert (queries.joules_high - queries.cpu_joules >= truth).all()
    assert queries.energy_note.isna().all()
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


def test_two_hosts_add_up_and_doctor_shows_them(run, main, server, simulated_gpu, meter):
    simulated_gpu(watts=200)
    first, second = meter("--sensors", "nvml", host="a", ahead=-5000), meter("--sensors", "nvml", host="b")
    server.script = lambda request: (time.sleep(0.2), use_calculator(request))[1]
    results = run(meter=[first.url, second.url], sensors="none", max_queries=3)
    queries = results.queries
    for column in ("meter1_gpu0_joules", "meter2_gpu0_joules"):
        assert queries[column].sum() == pytest.approx(200 * queries.seconds.sum(), rel=0.02)
    np.testing.assert_allclose(queries.joules, queries.meter1_gpu0_joules + queries.meter2_gpu0_joules)
    assert set(queries.energy_source) == {"measured"}
    with pytest.raises(UsageError, match="only what another --meter does"):
        run(meter=[first.url, first.url])
    shown = main("doctor", "--meter", f"127.0.0.1:{first.port}").stdout
    assert "meter1-gpu0 (Simulated GPU on host" in shown
    assert "Its clock is known to" in shown


def test_a_meter_on_this_machine_does_not_count_its_cpu_twice(run, meter):
    results = run(meter=meter("--sensors", "estimate").url, max_queries=2)
    assert [device["id"] for device in results.summary["energy_basis"]] == ["meter1-cpu"]
    assert results.queries.joules.gt(0).all()


def test_estimates_of_two_hosts_are_not_ranked_and_a_run_does_not_resume_on_another(run, main, meter, cable):
    first, second = (meter("--sensors", "estimate", host=host) for host in "ab")
    link = cable(first)
    one, same = (run(meter=link.url, max_queries=2, energy_scope="full") for _ in range(2))
    link.port = second.port
    other = run(meter=link.url, max_queries=2, energy_scope="full")

    def ranks(*runs):
        return [side["rank"] for side in json.loads(main("compare", *(r.path for r in runs), "--json").stdout)["runs"]]

    assert None not in ranks(one, same)
    assert None in ranks(one, other)
    journal = one.path / "journal.jsonl"
    journal.write_text(journal.read_text().splitlines(True)[0])
    with pytest.raises(UsageError, match="the sensors changed"):
        ipw.resume(one.path)


@pytest.mark.parametrize("why", ["its meter restarted", "its meter's buffer overflowed"])
def test_lost_readings_are_a_flagged_gap_and_the_rest_is_kept(simulated_gpu, meter, cable, why):
    simulated_gpu(watts=200, tick_seconds=0.04)
    flags = "--sensors", "nvml", "--buffer-kb", 2 if "buffer" in why else 1000
    remote = meter(*flags, ahead=37)
    link = cable(remote)
    with ipw.Meter(meter=link.url, sensors="none") as metered:
        with metered.span("before"):
            time.sleep(0.4)
        time.sleep(0.6)
        with metered.span("lost"):
            if "buffer" in why:
                link.cut(3)
                time.sleep(3)
            else:
                remote.close()
                meter(*flags, ahead=-900, port=remote.port)
        time.sleep(0.6)
        with metered.span("after"):
            time.sleep(0.4)
    watts = metered.spans.set_index("name").watts
    assert watts[["before", "after"]].tolist() == pytest.approx([200, 200], rel=0.05)
    assert np.isnan(watts["lost"])
    assert metered.joules is None
    assert f"s, since {why}" in " ".join(metered.summary["warnings"])


def test_the_end_waits_for_a_link_that_returns_but_not_for_ever(simulated_gpu, meter, cable, monkeypatch):
    simulated_gpu(watts=200)
    link = cable(meter("--sensors", "nvml"))
    with ipw.Meter(meter=link.url, sensors="none") as metered:
        link.cut(2.5)
        time.sleep(1)
    assert metered.joules == pytest.approx(200 * metered.summary["seconds"], rel=0.02)
    assert metered.summary["energy_note"] is None

    monkeypatch.setattr(follower, "LAST_WAIT_SECONDS", 0.3)
    with ipw.Meter(meter=link.url, sensors="none") as metered:
        link.up.clear()
        time.sleep(2)
    assert metered.joules is None
    assert "meter1-gpu0 has no usable readings" in metered.summary["energy_note"]


def test_a_meter_that_stays_away_or_comes_back_as_another_stops_the_run(run, server, meter, monkeypatch, tmp_path):
    remote = meter("--sensors", "estimate", host="a")
    sampler = Sampler(EnergySettings(meter=(remote.url,), sensors=("none",)))
    sampler.start(tmp_path / "readings.csv")
    wait_until(sampler.watts)
    remote.close()
    remote = meter("--sensors", "estimate", host="b", port=remote.port)
    wait_until(sampler.failure)
    assert "came back with other sensors" in sampler.failure()
    sampler.close()

    monkeypatch.setattr(follower, "MOST_SILENT_SECONDS", 0.3)
    server.script = lambda request: (remote.close(), time.sleep(0.2), use_calculator(request))[2]
    with pytest.raises(IpwError, match="No readings came") as stopped:
        run(meter=remote.url, max_queries=100)
    assert "ipw resume" in stopped.value.__notes__[0]
