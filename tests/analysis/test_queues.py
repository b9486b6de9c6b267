import json
from dataclasses import replace

import numpy as np
import pytest

import ipw
from ipw.analysis._breakdowns import change_over_time
from ipw.analysis._compare import compare
from ipw.analysis._intervals import Crowd, queue_reach, slow_error
from ipw.analysis._metrics import costs, metrics, percentile
from ipw.analysis._rows import Rows
from ipw.analysis._summary import plain
from scripts.simulate_intervals import Queue, under_a_queue
from tests.support.recorded import recorded


def blurred(random, count, window):
    """Each is the mean of `window` standard normals in a row, so their sum has the variance `count`."""
    noise = random.normal(size=count)
    return np.mean([np.roll(noise, shift) for shift in range(window)], axis=0)


def width(metric):
    return np.log(metric["high"] / metric["low"])


@pytest.mark.slow
def test_intervals_twins_and_drift_hold_where_waiting_queries_share_equally():
    found = under_a_queue(Queue(), 150)
    false_alarms, drift_found = found.pop("drift")
    assert false_alarms <= 0.02 and drift_found >= 0.9
    # Taken as independent, most of these hold about 60% of the time. 150 trials are good to 4 points.
    assert min(held for held, _ in found.values()) >= 0.9
    assert max(found[name][1] for name in ("joules_per_correct", "seconds_per_query", "twins_cost_per_query")) < 1.4


def test_slow_waves_show_the_error_of_a_sum_in_whatever_order_it_is_given():
    random = np.random.default_rng(0)
    order = random.permutation(8000)
    assert slow_error(blurred(random, 8000, 8)[order], order, 300) == pytest.approx(8000**0.5, rel=0.12)


def test_two_runs_errors_add_whether_or_not_they_share_an_order():
    random, count, ones = np.random.default_rng(0), 8000, np.ones(8000)
    first = Crowd(np.arange(count), 16, np.zeros((count, 1)), 1e6)
    for order in (np.arange(count), random.permutation(count)):
        pull = blurred(random, count, 8) - blurred(random, count, 8)[order]
        reach = queue_reach(pull, [(ones, first), (ones, replace(first, middle=order))]) / 1.96
        assert np.hypot(reach, np.linalg.norm(pull)) == pytest.approx((2 * count) ** 0.5, rel=0.12)


def test_tokens_limit_an_interval_where_a_run_is_too_short_to_show_its_waves():
    counted, uncounted = (Queue(40, 32, tokens=own).runs(np.random.default_rng(0), 1)[0] for own in (True, False))
    narrow, wide = (width(metrics(queries, "full")["joules_per_query"]) for queries in (counted, uncounted))
    assert narrow < 0.7 * wide < 2


@pytest.mark.slow
def test_overlap_widens_joules_but_not_dollars():
    runs = []
    for joules in 10 + 3 * np.array([blurred(np.random.default_rng(seed), 60, 8) for seed in (0, 1)]):
        runs.append(ipw.load(recorded(joules, end=lambda i, joules=joules: {"cost_usd": joules[i]})))
        runs[-1].summary["drift_over_run"] = None

    def widths(unit):
        ratio = compare(runs, by=unit, drift_floor=0).pairs[0]["cost_per_query"]
        return np.array([width(ratio), width(costs(Rows.of(runs[0].queries), unit, "full")[0])])

    alone = widths("joules")
    for run in runs:
        run.queries["seconds"] *= 8
    assert all(widths("joules") > 1.5 * alone) and widths("dollars") == pytest.approx(alone, rel=0.01)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("count", [1, 2, 3, 25])
@pytest.mark.parametrize(
    "change",
    [
        {"correct": False},
        {"correct": True},
        {"joules": 5.0, "lm_joules": 5.0, "seconds": 1.0, "start_unix": 0.0},
        {"input_tokens": 0, "output_tokens": 0},
        {"output_tokens": np.nan},
    ],
)
def test_any_crowded_run_has_its_values_inside_its_intervals(count, change):
    (queries,) = Queue(count, passes=2).runs(np.random.default_rng(0), 1)
    queries = queries.assign(**change)
    for metric in [*metrics(queries, "full").values(), percentile(Rows.of(queries), 0.5)]:
        ends = [metric[name] for name in ("low", "value", "high") if metric[name] is not None]
        assert ends == sorted(ends) and (len(ends) == 3 or metric["reason"])
        assert json.dumps(plain(metric)) == json.dumps(metric, allow_nan=False)
    assert change_over_time(queries) is None
