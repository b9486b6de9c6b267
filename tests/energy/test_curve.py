from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ipw.energy._curve import curve_of
from tests.support.files import outside_data
from tests.support.readings import GPU, account, readings, work

BY_POWER = replace(GPU, source="power")
TEN_SECONDS = np.arange(101) / 10


def test_a_counter_that_disagrees_with_power_is_flagged_and_power_is_used():
    unix = np.arange(51) / 10
    curve = curve_of(GPU, readings(unix, unix * 187 / 5, 65))
    assert (curve.source, curve.joules.sum()) == ("power", pytest.approx(325))
    assert "58% of its integrated power" in curve.faults[0]


def test_without_a_counter_power_is_integrated_and_marked():
    curve = curve_of(GPU, readings(TEN_SECONDS, watts=200))
    assert (curve.source, curve.joules.sum()) == ("power", pytest.approx(2000))


def test_power_is_weighted_by_time_and_not_by_reading():
    given = readings([0, 9, 9.5, 10], watts=[10, 1, 1, 1], window=[np.nan, 0, 0.05, 0.05])
    assert curve_of(BY_POWER, given).joules.sum() / 10 == pytest.approx(9.1)


def test_a_wrap_adds_the_range():
    curve = curve_of(replace(GPU, wrap_joules=1000), readings([0, 1], [995, 5]))
    assert (curve.joules.tolist(), curve.faults) == ([10], [])


@pytest.mark.parametrize(
    ("values", "wrap", "steps"),
    [
        ([990, 995, 5, 10], None, [5, np.nan, 5]),
        ([100, 110, 105, 120], None, [10, np.nan, np.nan]),
        ([100, 110, 105, 120], 262_144, [10, np.nan, np.nan]),
        ([100, 110, 9e9, 130], None, [10, np.nan, np.nan]),
    ],
)
def test_a_fall_or_a_jump_is_a_flagged_gap_and_no_wrap_is_invented(values, wrap, steps):
    curve = curve_of(replace(GPU, wrap_joules=wrap), readings(range(4), values))
    np.testing.assert_array_equal(curve.joules, steps)
    assert "fell or jumped" in curve.faults[0]


BROKEN = {
    "fell": np.where(TEN_SECONDS < 5, 1e6 + 200 * TEN_SECONDS, 200 * (TEN_SECONDS - 5)),
    "stood still": 200 * (TEN_SECONDS - (TEN_SECONDS - 4).clip(0, 2)).round(6),
}


@pytest.mark.parametrize("fault", BROKEN)
@pytest.mark.parametrize(("watts", "expected"), [(200, 800), (np.nan, np.nan)])
def test_a_broken_stretch_is_bridged_from_power_or_else_unknown(fault, watts, expected):
    given = readings(TEN_SECONDS, BROKEN[fault], watts)
    queries = account(given, work([(1, 2), (3, 7), (8, 9)])).queries
    np.testing.assert_allclose(queries.joules, [200, expected, 200], rtol=0.01)
    assert queries.guessed[1] == (watts == 200)
    assert fault in curve_of(GPU, given).faults[0]


@pytest.mark.parametrize("at", [5.02, 5.05, 5.08])
def test_a_reset_between_two_ticks_adds_no_joules(at):
    unix = np.sort(np.r_[TEN_SECONDS, at])
    joules = 200 * np.floor(unix * 10 + 1e-9) / 10 + 1e6 * (unix < at)
    given = readings(unix + 0.005, joules, 200, window=0.01)
    assert account(given, work([(4, 6)])).queries.joules[0] == pytest.approx(400, rel=0.005)


@pytest.mark.parametrize("given", [readings([]), readings([1], 5), readings(TEN_SECONDS), readings(TEN_SECONDS, 5, 0)])
def test_no_readings_or_a_dead_counter_give_null_with_a_reason(given):
    assert np.isnan(account(given, work([(1, 2)])).queries.joules).all()
    assert curve_of(GPU, given).faults


def test_a_stalled_sampler_keeps_the_total_and_widens_the_bounds():
    unix = TEN_SECONDS[(TEN_SECONDS <= 3) | (TEN_SECONDS >= 7)]
    given = readings(unix, 200 * unix)
    queries = account(given, work([(1, 3), (3, 5), (5, 9)])).queries
    assert queries.joules.sum() == pytest.approx(1600)
    widths = queries.high - queries.low
    assert widths[1] > 10 * widths[0]
    assert "not read for 4.0 s" in curve_of(GPU, given).faults[0]


def test_equal_timestamps_give_no_joules_and_lose_none():
    unix = np.array([0, 1, 1, 2, 3])
    for device, given in [(GPU, readings(unix, [0, 10, 10, 20, 30])), (BY_POWER, readings(unix, watts=10))]:
        assert curve_of(device, given).joules.sum() == 30
        assert account(given, work([(1, 1), (1, 2)]), device).queries.joules.tolist() == pytest.approx([0, 10])


@pytest.mark.parametrize(("card", "joules"), [("A100", 1775.87), ("4090", 2843.77)])
def test_real_recordings_integrate_to_their_published_totals(card, joules):
    rows = pd.read_csv(outside_data(f"energy/step-{card}-gpudata.csv"), skipinitialspace=True)
    unix = (pd.to_datetime(rows.timestamp) - pd.Timestamp("1970-01-01 01:00")).dt.total_seconds().to_numpy()
    given = readings(unix, watts=rows["power.draw [W]"])
    assert curve_of(BY_POWER, given).joules.sum() == pytest.approx(joules, abs=0.01)
    on, off = pd.read_csv(outside_data(f"energy/step-{card}-timestamps.csv")).timestamp[[0, 2]] / 1e6
    found = account(given, work([(unix[0], unix[-1])], [(0, on, off, True, -1)]), BY_POWER)
    assert found.seen_joules == pytest.approx(joules, rel=0.01)
