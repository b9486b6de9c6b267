"""The idle baseline, the GPU that takes no part, and counters that keep a run waiting."""

import json
import os
import re
import threading
import time

import pytest

import ipw
from ipw.runs import _settling
from tests.support.server import WARM_UP, say, use_calculator


def warnings(results):
    return {own["code"]: own for own in results.summary["warning_records"]}


def waited_seconds(results):
    """From the start of the recording to that of its baseline."""
    recording, idle = map(json.loads, (results.path / "journal.jsonl").read_text().splitlines()[:2])
    return idle["start_unix"] - recording["unix"]


def serve(server, gpu, *, busy, rest, tail=0.0, seconds=0.3):
    """The GPU is `busy` during each call, and stays so for `tail` seconds after it."""
    timers = []

    def script(request):
        for timer in timers:
            timer.cancel()
        gpu.set_watts(busy)
        time.sleep(seconds)
        timers.append(threading.Timer(tail, gpu.set_watts, [rest]))
        timers[-1].daemon = True
        timers[-1].start()
        return say("ready") if request["messages"][-1]["content"] == WARM_UP else use_calculator(request)

    server.script, server.warm_up = script, None


@pytest.mark.slow
@pytest.mark.parametrize(("tail", "options"), [(3, {}), (8, {"average_seconds": 1}), (3, {"has_counter": False})])
def test_the_baseline_waits_for_the_end_of_a_flat_tail(run, server, simulated_gpu, tail, options):
    serve(server, simulated_gpu(watts=60, **options), busy=200, rest=60, tail=tail)
    results = run(sensors="nvml", max_queries=4, idle_seconds=2)
    assert results.summary["idle_watts"] == pytest.approx(60, rel=0.05) and waited_seconds(results) > 0.5
    assert not warnings(results).keys() & {"idle_unsteady", "idle_high", "wrong_gpu"}


@pytest.mark.slow
def test_a_tail_past_the_limit_is_found_by_the_runs_quiet_moments(run, server, simulated_gpu, monkeypatch):
    monkeypatch.setattr(_settling, "MOST_SETTLING_SECONDS", 0.3)
    gpu = simulated_gpu(watts=60)
    serve(server, gpu, busy=200, rest=200, tail=60)

    def calculator(expression: str) -> str:
        """Calculate."""
        gpu.set_watts(60)
        time.sleep(1)
        return "1"

    results = run(sensors="nvml", max_queries=1, idle_seconds=0.5, tools=[calculator])
    cause = warnings(results)["idle_high"]["cause"]
    assert [int(watts) for watts in re.findall(r"(\d+) W", cause)] == pytest.approx([200, 60], rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("utilization", "settings", "warned"),
    [
        (0, {"idle_seconds": 0.5}, True),
        (0, {}, True),
        # Its power cap is its level at rest, or the baseline was skipped.
        (0.9, {}, False),
        (0, {"energy_scope": "client"}, False),
    ],
)
def test_a_gpu_that_rests_through_the_calls_is_not_the_models(
    run, server, simulated_gpu, utilization, settings, warned
):
    serve(server, simulated_gpu(watts=60, utilization=utilization), busy=60, rest=60)
    results = run(sensors="nvml,estimate", max_queries=4, **settings)
    assert ("--gpus" in warnings(results).get("wrong_gpu", {"remedy": ""})["remedy"]) == warned
    if "idle_seconds" in settings:
        assert waited_seconds(results) < _settling.MOST_SETTLING_SECONDS / 2


@pytest.mark.slow
@pytest.mark.parametrize(("source", "step"), [("estimate", 1.5), ("counter", 5), ("counter", 30)])
def test_work_shorter_than_a_batch_lies_between_two_moves(sensor, source, step):
    read = f"lambda: 7 * {step} * (time.monotonic() // {step})"
    name = sensor(f"Channel(npu(source={source!r}).device, {{'joules': {read}}}, poll_seconds=0.1)")
    with ipw.Meter(sensors=name, idle_seconds=0.1) as meter, meter.span("wait"):
        time.sleep(0.5)
    summary, truth = meter.summary, 7 * meter.summary["seconds"]
    assert summary["joules"] == pytest.approx(truth, rel=0.3) and summary["energy_note"] is None
    assert summary["joules_low"] <= truth <= summary["joules_high"]
    assert list(meter.spans.attribution) == ["interpolated"]
    [device] = summary["energy_basis"]
    assert device["step_seconds"] == pytest.approx(step, rel=0.3)
    assert device["idle_watts"] == (pytest.approx(7, rel=0.3) if step < 30 else None)
    assert ("idle_too_short" in warnings(meter)) == (step == 30)


@pytest.mark.slow
def test_a_mac_whose_counters_move_in_uneven_batches_has_honest_spans(tmp_path, monkeypatch):
    (tmp_path / "zeus_apple_silicon.py").write_text("""
import time, types
class AppleEnergyMonitor:
    def get_cumulative_energy(self):
        rounds, into = divmod(time.monotonic(), 3.6)
        mj = int(2600 * (3.6 * rounds + max(at for at in (0, 2, 2.3) if at <= into)))
        return types.SimpleNamespace(cpu_total_mj=mj, gpu_mj=None, dram_mj=None)
""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with ipw.Meter(sensors="apple") as meter:
        for _ in range(8):
            with meter.span("wait"):
                time.sleep(1)
    spans, truth = meter.spans, 2.6 * meter.spans.seconds
    assert meter.summary["energy_basis"][0]["step_seconds"] == pytest.approx(2, rel=0.2)
    assert set(spans.attribution) == {"interpolated"} and list(spans.joules) == pytest.approx(list(truth), rel=0.3)
    assert (spans.joules_low <= truth).all() and (truth <= spans.joules_high).all()
