import dataclasses

import numpy as np
import pytest

from ipw.analysis._metering import Sensed
from ipw.energy._skew import skew_at
from ipw.telemetry._poller import HEADER
from ipw.telemetry._remote import marks
from tests.support.readings import EPOCH, GPU, account, readings, work


@pytest.mark.parametrize("seed", range(5))
def test_a_drifting_clock_stays_inside_its_error_over_a_lopsided_link_with_an_outage(seed):
    rng = np.random.default_rng(seed)
    drift = rng.uniform(-300e-6, 300e-6)

    def ahead(seconds):
        return 37 + drift * seconds + 0.005 * np.sin(seconds / 300)

    times = np.arange(0, 3600, 0.25)
    asked = times[(times < 1000) | (times > 1060)]
    there, back = 0.004 + rng.exponential(0.02, len(asked)), 0.001 + rng.exponential(0.002, len(asked))
    skew = skew_at(EPOCH + times, EPOCH + asked, ahead(asked) - back, ahead(asked) + there)
    assert (np.abs(skew.ahead_seconds - ahead(times)) <= skew.error_seconds).all()
    assert skew.error_seconds.max() < 0.01
    assert skew.drift == pytest.approx(drift, abs=5e-6)


def test_a_clock_that_steps_owns_up_to_it():
    times = np.arange(0, 8, 0.25)
    ahead = np.where(times < 4, 0.0, 2.0)
    skew = skew_at(times, times, ahead - 0.001, ahead + 0.001)
    assert (np.abs(skew.ahead_seconds - ahead) <= skew.error_seconds + 0.002).all()


def test_a_slow_link_widens_the_bounds_and_warns(tmp_path):
    def attributed(one_way):
        seconds = np.arange(0, 8, 0.05)
        joules = np.r_[0, np.cumsum(np.where(seconds % 2 < 1, 100, 400) * 0.05)]
        rows = [f"{EPOCH + 37 + at},gpu0,,{so_far},,,,,,\n" for at, so_far in zip(seconds, joules, strict=False)]
        for at in EPOCH + np.arange(0, 8, 0.25):
            rows += [marks.row("m", marks.ASKED, at + 37, at - one_way)]
            rows += [marks.row("m", marks.ANSWERED, at + 37, at + one_way)]
        (tmp_path / "readings.csv").write_text(HEADER + "".join(rows))
        sensed = Sensed(tmp_path / "readings.csv", {"devices": [dataclasses.asdict(GPU) | {"meter": "m"}]})
        return sensed.attribute(work(EPOCH + np.array([[3, 4]]))).queries.iloc[0], sensed.warnings

    (near, quiet), (far, warned) = attributed(0.001), attributed(0.2)
    assert near.joules == pytest.approx(400, rel=0.03)
    assert far.joules_low < near.joules_low - 30
    assert not quiet
    assert "known only to 0.20 s" in warned[0].cause


def test_the_cpu_of_a_client_is_shared_among_queries_and_not_among_model_calls():
    seconds = np.arange(-1, 3, 0.05)
    one_calls_the_model = work([[0, 2], [0, 2]], [(0, 0, 2, True, -1)])
    for beside_model, expected in [(True, [20, 0]), (False, [10, 10])]:
        cpu = dataclasses.replace(GPU, kind="cpu", beside_model=beside_model)
        joules = account(readings(seconds, 100 + 10 * seconds), one_calls_the_model, cpu).queries.joules
        assert joules == pytest.approx(expected, abs=0.1)
