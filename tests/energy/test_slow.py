"""Plugs, controllers and exporters, which move every 1 to 30 s."""

import numpy as np
import pandas as pd
import pytest

from ipw.energy import Device, Gap, curve_of, least_run_seconds
from tests.support.readings import EPOCH, Load, account, readings, work
from tests.support.wall import SHUNTS, Shunt, polled


def meter(step, tells="mean"):
    source, sensor = "counter" if tells == "count" else "power", "shelly" if tells == "mean" else "prometheus"
    return Device("wall", "machine", source, sensor, "A meter", tick_seconds=step)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHUNTS)
def test_a_real_load_through_a_plug_has_its_total_within_bounds_of_two_steps(name):
    shunt = Shunt(name)
    truth, full_watts = (
        shunt.joules_at(shunt.end) - shunt.joules_at(shunt.start),
        pd.Series(shunt.watts).rolling(1000).mean().max(),
    )
    for seed in range(6):
        given = polled(
            np.random.default_rng(seed), shunt.joules_at, shunt.start - (0.3, 3)[seed % 2], shunt.end + 1.8, 1
        )
        total = account(given, work([(shunt.start, shunt.end)]), meter(1)).queries
        assert total.low[0] <= truth <= total.high[0] <= total.low[0] + 2 * full_watts
        assert total.joules[0] == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize(
    ("step", "tells", "seconds", "off"),
    [(1, "mean", 50, 0.02), (5, "count", 250, 0.02), (30, "count", 8, 1), (5, "moment", 250, 0.2)],
)
def test_every_query_is_within_its_bounds(step, tells, seconds, off):
    load = Load(1, 0.3, seconds)

    def joules_at(unix):
        since = unix - EPOCH
        return load.joules_at(since) + 100 * (since - since.clip(0, load.borders[-1] + 0.99))

    start, end = EPOCH - 2 - step * (tells == "count"), EPOCH + load.borders[-1] + step + 1
    queries = account(polled(load.rng, joules_at, start, end, step, tells), load.work, meter(step, tells)).queries
    assert ((queries.low <= load.query_truth) & (load.query_truth <= queries.high)).all()
    assert queries.joules.sum() == pytest.approx(load.query_truth.sum(), rel=off)


def test_a_plug_that_never_moves_gives_its_watts():
    given = readings(EPOCH + np.arange(0, 8, 0.25), watts=120)
    assert account(given, work([(EPOCH, EPOCH + 6)]), meter(1)).queries.joules == pytest.approx([720])


def test_one_lost_reply_is_bridged_and_an_outage_or_a_sleep_is_unknown():
    unix = np.arange(0, 40, 0.25)
    unix = unix[(unix != 3) & ((unix <= 10) | (unix >= 14)) & ((unix <= 20) | (unix >= 30))]
    gaps = [Gap("watts", "lost", 2.75, 3.25), Gap("watts", "down", 10, 14)]
    curve = curve_of(meter(1), readings(unix, watts=100), gaps)
    np.testing.assert_allclose(curve.between(np.array([0, 8, 16, 18, 32, 38])), [800, np.nan, 200, np.nan, 600])


def test_a_meter_that_is_stuck_or_slower_than_it_is_taken_for_is_reported():
    unix = np.arange(0, 100, 0.25)
    assert "may be stuck" in curve_of(meter(1), readings(unix, watts=100)).faults[0]
    assert "moved only every 5.0 s" in curve_of(meter(1), readings(unix, watts=100 + unix // 5)).faults[0]


def test_single_moments_of_a_changing_load_need_a_longer_run():
    unix = np.arange(0, 100, 0.25)
    given = readings(unix, watts=100 + 200 * (unix // 1 % 2))
    assert least_run_seconds(curve_of(meter(1), given)) == pytest.approx(50)
    assert least_run_seconds(curve_of(meter(1, "moment"), given)) > 2500


def test_a_meter_that_never_leaves_0_watts_is_doubted_however_short_the_run():
    given = polled(np.random.default_rng(0), lambda unix: 0 * unix, EPOCH, EPOCH + 10, 30, "moment")
    assert curve_of(meter(30, "moment"), given).faults == ["reported 0 W throughout, so it may be stuck"]
