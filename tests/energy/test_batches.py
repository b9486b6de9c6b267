"""Counters that move seconds apart: unevenly like Apple's, or on an exporter's clock."""

from dataclasses import replace

import numpy as np
import pytest

from ipw.energy._curve import curve_of
from ipw.energy._ledger import attribute
from tests.support.readings import EPOCH, GPU, Load, readings

APPLE = replace(GPU, source="estimate", sensor="apple")
# The device, the seconds between its polls, and those between its moves.
KINDS = {
    "uneven": (APPLE, 0.1, lambda rng: rng.uniform(0.1, 2, 400)),
    "split": (APPLE, 0.1, lambda rng: np.tile([1.85, 0.15], 200)),
    "kepler": (GPU, 1, lambda rng: np.full(400, 5.0)),
    "dcgm": (GPU, 1, lambda rng: np.full(400, 30.0)),
}


def batched(load, kind, beyond=0.0):
    """Readings from `beyond` seconds before the work until as long after it. The device draws 100 W there."""
    device, poll, gaps = KINDS[kind]
    moves = np.cumsum(gaps(load.rng)) - 100 - load.rng.uniform(0, 30)
    end = load.borders[-1]
    polls = np.arange(0.9 - beyond, end + 0.1 + poll + beyond, poll)
    told = moves[np.searchsorted(moves, polls) - 1]
    joules = 1e6 + load.joules_at(told) + 100 * (told - told.clip(0, end + 0.99))
    return device, curve_of(device, readings(EPOCH + polls, joules))


@pytest.mark.parametrize("waited", [False, True])
@pytest.mark.parametrize(("kind", "step"), [("uneven", 2), ("split", 1.9), ("kepler", 5), ("dcgm", 30)])
def test_the_step_is_learnt_and_the_bounds_hold(kind, step, waited):
    held = []
    for seed, shape in enumerate([1.0, "agent", 4.0]):
        load = Load(seed, shape, seconds=max(40, 4 * step), rough=True)
        device, curve = batched(load, kind, waited * (step + 1))
        assert curve.step_seconds == pytest.approx(step, rel=0.15) and not curve.faults
        ledger = attribute({device: curve}, load.work)
        spans, queries = ledger.accounts[device].spans, ledger.accounts[device].queries
        assert (np.diff(load.borders)[ledger.attribution == "resolved"] > 1.7 * step).all()
        held += [*(spans.low <= load.truth) & (load.truth <= spans.high)]
        assert ((queries.low <= load.query_truth) & (load.query_truth <= queries.high)).all()
        assert abs(queries.joules.sum() - load.truth.sum()) < 400 * step
        assert not (waited and queries.guessed.any())
    assert np.mean(held) >= 0.97


def test_a_steady_draw_in_batches_gives_steady_spans():
    load = Load(0, 1.0, busy=100, idle=100)
    device, curve = batched(load, "uneven", 3)
    np.testing.assert_allclose(attribute({device: curve}, load.work).accounts[device].spans.joules, load.truth, 0.25)


def test_an_estimate_that_rests_between_stretches_of_work_keeps_its_fine_step():
    unix = np.arange(300) / 10
    curve = curve_of(APPLE, readings(unix, np.cumsum(unix % 10 > 7)))
    assert (curve.step_seconds, curve.between(np.array([1, 6]))[0]) == (pytest.approx(0.1), 0)


def test_a_slow_counter_that_freezes_is_still_found_out():
    unix = np.arange(200.0)
    curve = curve_of(GPU, readings(unix, 500 * ((unix - (unix - 50).clip(0, 60)) // 5)))
    assert curve.step_seconds == 5 and "stood still" in curve.faults[0]
