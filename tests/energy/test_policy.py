import numpy as np
import pytest

from ipw.energy._policy import Policy
from tests.support.readings import work


def at_one_watt(given, runs_model):
    policy = Policy(given, 0, 10)
    return policy.share(np.diff(policy.borders), runs_model=runs_model)


def test_the_models_device_goes_to_open_model_calls_and_others_to_open_queries():
    given = work([(0, 8), (0, 8)], [(0, 0, 4, True, -1), (1, 2, 6, False, -1)])
    gpu, cpu = at_one_watt(given, True), at_one_watt(given, False)
    assert (gpu.span.tolist(), gpu.query.tolist(), gpu.between) == ([4, 1], [6, 2], 2)
    assert (cpu.span.tolist(), cpu.query.tolist(), cpu.between) == ([2, 2], [4, 4], 2)


def test_only_innermost_spans_are_charged():
    shares = at_one_watt(work([(0, 10)], [(0, 1, 9, False, -1), (0, 2, 5, True, 0), (0, 4, 6, True, 0)]), True)
    assert shares.span.tolist() == pytest.approx([4, 2.5, 1.5])
    assert shares.overhead.tolist() == [2]


def test_an_unknown_slice_spoils_only_those_who_share_it():
    policy = Policy(work([(0, 1), (1, 2), (2, 3)]), 0, 3)
    shares = policy.share(np.array([5, np.nan, 7]), runs_model=True)
    np.testing.assert_array_equal(shares.query, [5, np.nan, 7])


def test_a_misplaced_joule_counts_only_where_the_owners_share_changes():
    policy = Policy(work([(0, 4), (2, 6)], [(0, 0, 1, False, -1)]), 0, 6)
    query, span = policy.spread(np.array([1.0, 10, 100, 1000, 10_000]), runs_model=True)
    assert query.tolist() == [1 + 50 + 500, 50 + 500 + 10_000]
    assert span.tolist() == [11]


def test_spans_beside_another_query_or_a_sibling_are_overlapped():
    spans = [
        (0, 0, 3, False, -1),
        (0, 1, 2, True, 0),
        (0, 3, 4.5, False, -1),
        (0, 4, 5, False, -1),
        (0, 5, 7, True, -1),
    ]
    assert Policy(work([(0, 7), (6, 8)], spans), 0, 8).overlapped().tolist() == [False, False, True, True, True]
