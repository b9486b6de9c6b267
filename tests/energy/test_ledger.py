from dataclasses import replace

import numpy as np
import pytest

from ipw.energy._curve import curve_of
from ipw.energy._ledger import attribute
from ipw.energy._ticks import tick_times
from tests.support.readings import EPOCH, GPU, Load, account, readings, work

SENSORS = pytest.mark.parametrize(
    ("seed", "tick", "busy", "idle"), [(1, 0.02, 300, 60), (2, 0.1, 500, 100), (3, 0.2, 700, 90)]
)


def inside(rows, truth):
    return np.mean((rows.low <= truth) & (truth <= rows.high))


@SENSORS
@pytest.mark.parametrize(("rough", "median", "p95", "width"), [(False, 0.01, 0.05, 0.25), (True, 0.1, 0.35, 1)])
def test_short_spans_are_close_to_the_truth_and_inside_narrow_bounds(seed, tick, busy, idle, rough, median, p95, width):
    load = Load(seed, 0.3, 30, busy, idle, ramp=0.01 * seed * rough, rough=rough)
    found = account(load.read(tick, delay=0.04 * seed * rough), load.work)
    assert (np.percentile(abs(found.spans.joules / load.truth - 1), [50, 95]) < [median, p95]).all()
    assert min(inside(found.spans, load.truth), inside(found.queries, load.query_truth)) >= 0.95
    assert np.median((found.spans.high - found.spans.low) / found.spans.joules) < width
    assert found.response.delay_seconds == pytest.approx(0.04 * seed * rough, abs=0.015)


@SENSORS
@pytest.mark.parametrize("rough", [False, True])
def test_tool_calls_shorter_than_a_tick_get_their_joules_in_total(seed, tick, busy, idle, rough):
    load = Load(seed, "agent", 60, busy, idle, ramp=0.02 * rough, rough=rough)
    spans = account(load.read(tick, delay=0.05 * rough), load.work).spans
    assert spans.joules[~load.is_lm].sum() == pytest.approx(load.truth[~load.is_lm].sum(), rel=0.4 if rough else 0.02)
    assert spans.joules.min() > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_brief_tool_call_costs_no_less_than_the_idle_device(seed):
    # As on a real server, the device rests for longer than the tool runs: 10 ms at each end of a model call too.
    lengths = np.random.default_rng(seed).uniform(0.4, 0.8, 40)
    starts = 2 + np.r_[0, np.cumsum(lengths + 0.001)[:-1]]
    ends = starts + lengths
    busy = np.c_[starts + 0.01, ends - 0.01].ravel()
    ticks = np.arange(0, ends[-1] + 0.3, 0.1)
    busy_seconds = np.interp(ticks, busy, np.r_[0, np.repeat(np.cumsum(lengths - 0.02), 2)[:-1]])
    spans = [(0, EPOCH + start, EPOCH + end, 1, -1) for start, end in zip(starts, ends, strict=True)]
    spans += [(0, EPOCH + end, EPOCH + end + 0.001, 0, -1) for end in ends[:-1]]
    given = readings(EPOCH + ticks, 100 * ticks + 400 * busy_seconds)
    tools = account(given, work([(EPOCH + starts[0], EPOCH + ends[-1])], spans)).spans.joules[40:]
    assert 75 < tools.sum() / (39 * 0.001) < 250


def test_power_that_is_a_one_second_average_is_put_back_where_it_was_drawn():
    load = Load(0, 3, ramp=0.02, rough=True)
    spans = account(load.read(average=1), load.work, replace(GPU, source="power")).spans
    np.testing.assert_allclose(spans.joules, load.truth, rtol=0.1)
    assert inside(spans, load.truth) == 1


def test_a_clock_that_may_be_off_widens_the_bounds():
    load = Load(0)
    given = load.read()
    sure = account(given, load.work).spans
    unsure = account(replace(given, unix=given.unix - 0.03), load.work, replace(GPU, clock_error_seconds=0.05)).spans
    assert np.median(unsure.high - unsure.low) > 3 * np.median(sure.high - sure.low)
    assert inside(unsure, load.truth) == 1


@pytest.mark.parametrize("seed", range(20))
def test_the_books_balance_for_any_overlap(seed):
    rng = np.random.default_rng(seed)
    # Coarse times make borders coincide, and make empty spans.
    queries, spans = np.sort(rng.uniform(1, 5, (rng.integers(1, 9), 2)).round(seed % 3 + 1)), []
    for query, (start, end) in enumerate(queries):
        places = [(start, end, -1)]
        for _ in range(rng.integers(6)):
            low, high, parent = places[rng.integers(len(places))]
            places.append((*np.sort(rng.uniform(low, high, 2).round(2).clip(low, high)), len(spans)))
            spans.append((query, EPOCH + places[-1][0], EPOCH + places[-1][1], rng.random() < 0.5, parent))
    done, given = work(EPOCH + queries, spans), Load(seed, seconds=6, rough=True).read(rng.uniform(0.02, 0.2))
    devices = [GPU, replace(GPU, id="cpu", kind="cpu", source=["power", "estimate"][seed % 2])]
    for found in attribute({device: curve_of(device, given) for device in devices}, done).accounts.values():
        assert found.queries.joules.sum() + found.between_joules == pytest.approx(found.seen_joules, abs=1e-6)
        parts = np.bincount(done.span_query, found.spans.joules, len(queries)) + found.overhead_joules
        np.testing.assert_allclose(parts, found.queries.joules, atol=1e-6)
        assert min(found.between_joules, *found.overhead_joules) >= 0
        for rows in (found.queries, found.spans):
            assert ((rows.low >= 0) & (rows.low <= rows.joules) & (rows.joules <= rows.high)).all()


def test_what_the_meter_saw_is_what_the_counter_gained():
    unix = np.arange(101) / 10
    joules = np.cumsum(np.random.default_rng(0).uniform(5, 50, 101))
    found = account(readings(unix, joules), work([(0, 3.33), (4.21, 10)]), replace(GPU, source="estimate"))
    assert found.seen_joules == pytest.approx(joules[-1] - joules[0], abs=1e-6)


def test_a_query_just_after_the_last_reading_is_extrapolated_and_a_later_one_is_unknown():
    unix = np.arange(51) / 10
    queries = account(readings(unix, 200 * unix), work([(1, 2), (4.5, 5.4), (8, 9)])).queries
    np.testing.assert_allclose(queries.joules, [200, 180, np.nan], rtol=0.01)
    assert queries.guessed[:2].tolist() == [False, True]
    assert queries.low[1] <= 100


def test_work_is_not_extrapolated_from_readings_of_rest():
    unix = np.arange(51) / 10
    assert np.isnan(account(readings(unix, 60 * unix), work([(5.05, 5.55)])).queries.joules).all()


def test_each_span_says_how_it_was_attributed():
    unix = np.arange(101) / 10
    done = work([(1, 6), (5, 8)], [(0, 1, 2, True, -1), (0, 2, 2.05, False, -1), (0, 4, 6, True, -1)])
    ledger = attribute({GPU: curve_of(GPU, readings(unix, 200 * unix))}, done)
    assert ledger.attribution.tolist() == ["resolved", "interpolated", "shared"]


@pytest.mark.parametrize(("jitter", "most"), [(0, 0.001), (0.02, 0.004)])
def test_ticks_are_placed_on_a_drifting_clock_and_without_one(jitter, most):
    rng = np.random.default_rng(0)
    truth = np.cumsum(np.linspace(0.1, 0.10001, 5000) + rng.uniform(-jitter, jitter, 5000))
    polls = np.cumsum(rng.uniform(0.008, 0.012, 60_000))
    seen = np.searchsorted(polls, truth)
    times, _, period = tick_times(polls[seen - 1], polls[seen])
    assert np.mean(abs(times - truth)) < most
    assert period == pytest.approx(0.1, rel=0.01)
