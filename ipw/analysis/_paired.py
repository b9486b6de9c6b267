"""Intervals for two runs on the same questions. Each array has one entry for each question, its mean over repeats."""

import math
from dataclasses import dataclass

import numpy as np

from ipw.analysis._intervals import ALPHA, Crowd, critical, queue_reach

# The standard deviation of a whole run's energy from one sitting to the next, as a share, that is assumed at least.
DRIFT_FLOORS = {"measured": 0.03, "estimated": 0.05}
# The normal quantile for finding a difference four times in five.
_POWER = 0.8416


@dataclass(frozen=True, slots=True)
class Contrast:
    """A ratio or a difference. Where it cannot tell, `questions_needed` would; None if no number would."""

    value: float
    low: float
    high: float
    differs: bool
    questions_needed: int | None


@dataclass(frozen=True, slots=True)
class Drift:
    """What is known of how one run's energy moves as a whole, which pairing does not remove."""

    floor: float
    passes: int = 1
    # Separate recordings. Passes made back to back share their conditions, so they do not average the floor down.
    sittings: int = 1
    pass_variance: float = 0.0
    # The logarithm of how far its second half's joules stood from its first half's, where that was beyond doubt.
    within: float = 0.0
    # The error of the `steady` check that it cites, which is taken as the machine's standard deviation.
    steady: float = 0.0


def pass_variance(costs: np.ndarray) -> float:
    """The relative variance between the columns of questions x passes, beyond what single queries' noise explains."""
    questions, passes = costs.shape
    if min(questions, passes) < 2 or not costs.sum():
        return 0.0
    relative = costs / costs.mean()
    rest = relative - relative.mean(axis=1, keepdims=True) * relative.mean(axis=0)
    noise = (rest**2).sum() / ((questions - 1) * (passes - 1)) / questions
    return max(float(relative.mean(axis=0).var(ddof=1) - noise), 0.0)


def drift_reach(a: Drift, b: Drift, alpha: float = ALPHA) -> float:
    """How far drift alone may move the logarithm of two runs' ratio: by their passes' spread, or by the floor.

    A `steady` check raises the floor of both, since a base is often older than the check.
    """
    steady = math.log1p(max(a.steady, b.steady))
    reach = critical(alpha=alpha) * math.sqrt(sum(max(own.floor, steady) ** 2 / own.sittings for own in (a, b)))
    if freedom := a.passes + b.passes - 2:
        pooled = ((a.passes - 1) * a.pass_variance + (b.passes - 1) * b.pass_variance) / freedom
        reach = max(reach, critical(freedom, alpha) * math.sqrt(pooled / a.passes + pooled / b.passes))
    return reach


def unsteady_reach(a: Drift, b: Drift, costs: tuple[np.ndarray, np.ndarray], alpha: float = ALPHA) -> float:
    """The same, going by runs whose own halves disagree.

    Later questions may just cost more, and that cancels in the ratio. So it counts only as far as the ratio moved too.
    """
    early, late = (np.sum(half, axis=1) for half in np.array_split(np.array(costs), 2, axis=1))
    if not (early.all() and late.all()):
        return 0.0
    moved = abs(math.log(late[1] / late[0] * early[0] / early[1]))
    return critical(alpha=alpha) * min(math.hypot(a.within, b.within), moved) / math.sqrt(2)


def cost_ratio(
    costs: tuple[np.ndarray, np.ndarray],
    correct: tuple[np.ndarray, np.ndarray] | None,
    drift: float = 0.0,
    alpha: float = ALPHA,
    crowds: tuple[Crowd | None, Crowd | None] = (None, None),
    *,
    shift: float = 0.0,
    limit: float = 1.0,
) -> Contrast:
    """The second run's cost for each correct answer over the first's; without `correct`, for each query.

    Both runs must have a cost, and one of them a correct answer. `drift` comes from `drift_reach`. Without `crowds`,
    the questions are taken as independent. In logarithms, reach^2 = (t * |pull|)^2 + queue_reach^2 + drift^2.
    The interval is then stretched to hold that of ratio / exp(shift) too. `differs` says that it leaves out `limit`.
    """
    questions = len(costs[0])
    value = centre = float(costs[1].sum() / costs[0].sum())
    pull = costs[1] / costs[1].sum() - costs[0] / costs[0].sum()
    if correct:
        first, second = _with_one_win_each(*correct)
        pull = np.r_[pull, 0, 0] + first / first.sum() - second / second.sum()
        centre *= first.sum() / second.sum()
        value *= float(correct[0].sum() / correct[1].sum()) if correct[1].any() else math.inf
    sampling = critical(questions - 1, alpha) * math.sqrt(pull @ pull * questions / (questions - 1))
    if queue := queue_reach(pull[:questions], [(costs[1], crowds[1]), (costs[0], crowds[0])], alpha):
        # Spread evenly, so that the number of questions needed allows for it too.
        sampling = math.hypot(sampling, queue)
        pull = np.full(len(pull), sampling / critical(questions - 1, alpha) / math.sqrt(len(pull)))
    reach = math.exp(min(math.hypot(sampling, drift), 700))
    low, high = min(value, centre) / reach, max(value, centre) * reach
    low, high = low / math.exp(max(shift, 0)), high / math.exp(min(shift, 0))
    above = math.log((value if 0 < value < math.inf else centre) / limit)
    gap = max(above - max(shift, 0), min(shift, 0) - above, 0)
    differs = not low <= limit <= high
    return Contrast(value, low, high, differs, None if differs else _needed(gap, pull, drift, alpha))


def accuracy_difference(correct: tuple[np.ndarray, np.ndarray], alpha: float = ALPHA, limit: float = 0.0) -> Contrast:
    """The second run's accuracy less the first's (Bonett and Price's adjusted interval, with Student's t)."""
    value = float((correct[1] - correct[0]).mean())
    first, second = _with_one_win_each(*correct)
    gains = second - first
    pull = (gains - gains.mean()) / len(gains)
    reach = critical(len(gains) - 1, alpha) * math.sqrt(pull @ pull)
    low, high = max(min(gains.mean() - reach, value), -1.0), min(max(gains.mean() + reach, value), 1.0)
    differs = not low <= limit <= high
    return Contrast(value, low, high, differs, None if differs else _needed(abs(value - limit), pull, 0.0, alpha))


def _with_one_win_each(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two runs that agree on every question so far would otherwise seem certain to agree on all."""
    return np.r_[first, 1, 0], np.r_[second, 0, 1]


def _needed(gap: float, pull: np.ndarray, drift: float, alpha: float) -> int | None:
    z = critical(alpha=alpha)
    room = (gap / (z + _POWER)) ** 2 - (drift / z) ** 2
    if room < 1e-12:
        return None
    # Guenther's term makes up for the normal quantile, where the test will use Student's.
    return int(float(f"{max(pull @ pull / room, 1.5) * len(pull) + z**2 / 2:.2g}"))
