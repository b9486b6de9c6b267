"""Three experiments on the GPU's sensor. `pace` shortens every wait, for a rehearsal."""

import random
import time
from typing import Any

import numpy as np

from gpu_check.bench import CALLS, Bench
from ipw.telemetry._clock import now

_RATES, _WINDOW_SECONDS = (1, 10, 50, 100), 8
# Between windows, as a part of one. What a read erases shows only at the counter's next tick.
_GAP = 0.025
_CYCLES, _CYCLE_SECONDS, _FAST_RATE = 6, 4, 200
# Beyond this, the samples' times are taken to be by another clock than ours.
_MOST_AGE_SECONDS = 1


def read_rates(bench: Bench, pace: float) -> dict[str, Any]:
    """Whether reading loses energy: the counter's gain under a steady load, while each call is made at each rate."""
    bench.rewind()
    calls = [call for call in CALLS if bench.read(call) is not None]
    if "counter" not in calls:
        return {"finding": "The GPU has no energy counter."}
    plan = [("none", 0), *((call, rate) for call in calls for rate in _RATES), ("none", 0)]
    seconds, rows = _WINDOW_SECONDS * pace, []
    # The first stretch lets the GPU reach its clocks, and the last is a margin.
    with bench.loaded([(0, seconds * (len(plan) * (1 + _GAP) + 1.1) + 0.5)]):
        time.sleep(seconds)
        for call, rate in plan:
            time.sleep(_GAP * seconds)
            before, start = bench.read("counter"), now()
            count = bench.poll([call], rate, seconds)
            after, end = bench.read("counter"), now()
            rows.append({"call": call, "reads_per_second": count / seconds, "watts": (after - before) / (end - start)})
    # The watts drift as the GPU warms, so each is set against a line between the two stretches with no reads.
    unread = np.linspace(rows[0]["watts"], rows[-1]["watts"], len(rows))
    return {
        "unsupported": [call for call in CALLS if call not in calls],
        "table": [row | {"kept": row["watts"] / watts} for row, watts in zip(rows, unread, strict=True)],
    }


def samples(bench: Bench, pace: float) -> dict[str, Any]:
    """The driver's buffer of power samples: its period, depth and clock, and its agreement with the counter."""
    seconds = _WINDOW_SECONDS * pace
    with bench.loaded([(0, 1.3 * seconds + 0.5)]):
        time.sleep(0.25 * seconds)
        bench.rewind()
        if bench.read("samples") is None:
            return {"finding": "The driver gives no power samples."}
        buffered, age = bench.logged("sample")[0], time.time() - bench.logged("sample")[0, -1]
        before, start, first = bench.read("counter"), now(), len(bench.readings)
        bench.poll(["samples"], 4 / pace, seconds)
        after, end = bench.read("counter"), now()
    unix, _, watts = bench.logged("sample", first)
    counted = before and (after - before) / (end - start)
    return {
        "period_ms": 1000 * np.median(np.diff(unix)),
        "depth": len(buffered),
        "depth_seconds": np.ptp(buffered),
        "clock": "Unix time" if abs(age) < _MOST_AGE_SECONDS else "not Unix time",
        "newest_age_ms": 1000 * age,
        "watts": watts.mean(),
        "watts_over_counter": counted and watts.mean() / counted,
    }


def timing(bench: Bench, pace: float) -> dict[str, Any]:
    """The cost of each call, the counter's tick, and how each reading follows a step of the load."""
    bench.rewind()
    calls, rows = [call for call in CALLS if bench.read(call) is not None], []
    # Uneven, so that the steps fall at every phase of the tick.
    plan = [(0.6 * _CYCLE_SECONDS * pace + random.uniform(0, 0.1), 0.4 * _CYCLE_SECONDS * pace) for _ in range(_CYCLES)]
    with bench.loaded(plan):
        bench.poll(calls, _FAST_RATE, np.sum(plan) + plan[0][0])
    edges, found = np.array([load[1:] for load in bench.loads[-_CYCLES:]]), {}
    for call in calls:
        unix, cost, values = bench.logged(call)
        if call == "samples":
            unix, _, values = bench.logged("sample")
        moved = np.flatnonzero(np.diff(values)) + 1
        if call == "counter" and len(moved) > 2:
            ticks = np.diff(unix[moved])
            period = np.median(ticks)
            found = {
                "tick_ms": 1000 * period,
                # No finer than the polls.
                "tick_jitter_ms": 1000 * np.percentile(np.abs(ticks - period), 95),
                "poll_ms": 1000 * np.median(np.diff(unix)),
            }
            # Each tick's watts, at the time that they became known.
            unix, values = unix[moved][1:], np.diff(values[moved]) / (np.round(ticks / period).clip(1) * period)
        costs = {"cost_ms": 1000 * np.median(cost), "cost_p99_ms": 1000 * np.percentile(cost, 99)}
        rows.append({"call": call} | costs | _response(unix, values, edges))
    return found | {"table": rows}


def _response(unix: np.ndarray, watts: np.ndarray, edges: np.ndarray) -> dict[str, float]:
    """Medians over the steps: idle and busy watts, the delay to 10% of the way, and the rise from there to 90%."""
    steps = []
    for start, end in edges:
        idle, busy = np.interp([start - (end - start) / 8, end - (end - start) / 8], unix, watts)
        after = (unix > start) & (unix <= end)
        reached = [unix[after & (watts >= idle + part * (busy - idle))] for part in (0.1, 0.9)]
        if busy > 1.1 * idle and len(reached[1]):
            steps.append([idle, busy, 1000 * (reached[0][0] - start), 1000 * (reached[1][0] - reached[0][0])])
    medians = np.median(steps, axis=0) if steps else np.full(4, np.nan)
    return dict(zip(("idle_watts", "busy_watts", "delay_ms", "rise_ms"), medians, strict=True))
