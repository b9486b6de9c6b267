import math

import numpy as np
import pytest
from scipy import stats

from ipw.analysis._figures import figure
from ipw.analysis._intervals import proportion, quotient, rate
from ipw.analysis._paired import accuracy_difference, cost_ratio, pass_variance
from scripts.simulate_intervals import World, called_different, coverage


@pytest.mark.parametrize("hits", [0, 1, 7, 20])
def test_accuracy_has_wilsons_interval(hits):
    found = proportion(np.arange(20) < hits, np.ones(20))
    assert (found.low, found.high) == pytest.approx(stats.binomtest(hits, 20).proportion_ci(method="wilson"))


def test_a_mean_with_little_spread_has_students_interval():
    values = np.random.default_rng(0).normal(100, 1, 30)
    found = rate(values, np.ones(30))
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=0.03)


def test_two_questions_give_a_wide_interval_but_no_absurd_one():
    assert 200 < rate(np.array([10.0, 20.0]), np.ones(2)).high < 2000


def test_repeats_that_agree_do_not_narrow_an_interval():
    joules, correct = np.arange(1.0, 21), np.arange(20) % 2
    once, often = (quotient(rate(k * joules, np.full(20, k)), proportion(k * correct, np.full(20, k))) for k in (1, 9))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize(("questions", "accuracy"), [(20, 0.1), (20, 0.9), (50, 0.5), (165, 0.1), (165, 0.9)])
def test_the_interval_of_joules_per_correct_answer_covers_the_truth(questions, accuracy):
    assert 0.93 <= coverage(World(questions, accuracy), 1000) <= (0.98 if questions == 165 else 1)


@pytest.mark.parametrize("world", [World(165, 0.8, drift=0.03), World(165, 0.8, passes=3, drift=0.15)])
def test_twins_are_seldom_called_different(world):
    assert max(called_different(world, 1000)) <= 0.07


def test_a_true_gap_of_a_half_is_found():
    assert called_different(World(165, 0.8, drift=0.03), 300, ratio=1.5)[0] >= 0.8


def test_runs_that_agree_on_a_few_questions_are_not_certain_to_be_equal():
    correct = (np.ones(10), np.ones(10))
    gain, ratio = accuracy_difference(correct), cost_ratio(correct, correct)
    assert gain.low < -0.2 < 0.2 < gain.high and ratio.low < 0.8 < 1.25 < ratio.high


def test_the_number_of_questions_that_would_tell_does_tell():
    random = np.random.default_rng(0)
    costs = np.ones(20), 1.1 + 0.5 * (-1) ** np.arange(20)
    needed = cost_ratio(costs, None).questions_needed
    found = [cost_ratio((np.ones(needed), random.normal(1.1, 0.5, needed)), None).differs for _ in range(300)]
    assert 0.7 < np.mean(found) < 0.9


def test_the_noise_of_single_queries_is_not_taken_for_drift():
    noisy = np.random.default_rng(0).lognormal(0, 0.5, (20, 400))
    assert math.sqrt(pass_variance(noisy)) < 0.05 < noisy.mean(axis=0).std() / noisy.mean()
    assert pass_variance(np.outer([1, 5, 9], [0.9, 1, 1.1])) == pytest.approx(0.01)


@pytest.mark.parametrize(("value", "text"), [(0.000123456, "0.000123"), (9.999, "10.0"), (1234567.8, "1,234,568")])
def test_a_figure_has_three_digits_and_no_exponent(value, text):
    assert figure(value) == text
