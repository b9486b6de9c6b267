import pytest

from ipw.energy._curve import curve_of
from ipw.energy._ledger import attribute
from tests.support.readings import EPOCH, GPU
from tests.support.served import Served

RUNS = pytest.mark.parametrize(
    ("kind", "known", "concurrency"), [("queue", "fitted", 1), ("queue", "server", 8), ("context", "stream", 8)]
)


def unexplained(run):
    return list(attribute({GPU: curve_of(GPU, run.readings())}, run.work).unexplained)


@RUNS
def test_another_program_is_found_with_its_time_and_joules(kind, known, concurrency):
    run = Served(1, kind, known, concurrency, queries=90, other_watts=lambda share: 200 * (abs(share - 0.5) < 1 / 6))
    (found,), seconds = unexplained(run), run.borders[-1]
    times = [(unix - EPOCH) / seconds for unix in (found.start_unix, found.end_unix)]
    assert times == pytest.approx([1 / 3, 2 / 3], abs=0.04)
    assert found.joules == pytest.approx(200 * seconds / 3, rel=0.2)


@RUNS
@pytest.mark.parametrize("seed", range(3))
def test_a_run_that_has_the_machine_to_itself_raises_no_alarm(kind, known, concurrency, seed):
    assert unexplained(Served(seed, kind, known, concurrency, queries=30 + 40 * seed)) == []


@pytest.mark.parametrize("known", ["server", "fitted"])
def test_a_change_from_long_answers_to_long_prompts_is_the_runs_own(known):
    sizes = iter([[(100, 60 + n % 9)] for n in range(40)] + [[(5000 + 50 * n, 3)] for n in range(20)])
    assert unexplained(Served(0, known=known, concurrency=1, queries=60, sizes=lambda rng: next(sizes))) == []
