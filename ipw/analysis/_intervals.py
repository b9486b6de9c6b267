"""95% intervals for one run, in closed form. Each array has one entry for each question, summed over its repeats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

ALPHA = 0.05
# Student's t for about 20 questions.
_MOST_T = 2.1


@dataclass(frozen=True, slots=True)
class Estimate:
    """A quantity that cannot be negative. An end that the data do not bound is 0 or infinity."""

    value: float
    low: float
    high: float
    # How far each question pulls the value, from which two estimates' correlation follows.
    pull: np.ndarray

    def inverse(self) -> "Estimate":
        """One over this."""
        value, low, high = (1 / end if end else math.inf for end in (self.value, self.high, self.low))
        return Estimate(value, low, high, -self.pull)

    def widened(self, reach: float) -> "Estimate":
        """Each end's distance d from the value, in logarithms, becomes sqrt(d^2 + reach^2)."""
        if self.value == math.inf:
            return Estimate(self.value, self.low * math.exp(-reach), self.high, self.pull)
        down, up = (math.hypot(math.log(end / self.value), reach) for end in (self.low, self.high))
        return Estimate(self.value, self.value * math.exp(-down), self.value * math.exp(up), self.pull)


@dataclass(frozen=True, slots=True)
class Crowd:
    """How the questions of one run overlapped, and so could pass joules and seconds to one another."""

    # When each was halfway through.
    middle: np.ndarray
    # How many questions in a row may share one's cost.
    window: float
    # Questions x kinds of work, such as output tokens.
    work: np.ndarray
    # The standard deviation, as a share of the mean, of the work behind a question's cost that `work` does not show.
    unseen: float

    def among(self, places: np.ndarray) -> "Crowd":
        """Only the questions at these indices."""
        return Crowd(self.middle[places], self.window, self.work[places], self.unseen)

    def slow_reach(self, pull: np.ndarray, alpha: float = ALPHA) -> float:
        """t(B) * slow_error, from the B = (n - 1) / (2 * window - 1) waves that overlap leaves nearly whole."""
        count = int((len(pull) - 1) / (2 * self.window - 1))
        return critical(count, alpha) * slow_error(pull, self.middle, count) if count > 1 else math.inf


def critical(freedom: float = math.inf, alpha: float = ALPHA) -> float:
    """How many standard errors a two-sided interval reaches: Student's t, or the normal's without `freedom`."""
    return float(ndtri(1 - alpha / 2) if freedom == math.inf else stdtrit(freedom, 1 - alpha / 2))


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's score interval, for a count that need not be whole."""
    weight = critical() ** 2 / count
    centre, reach = share + weight / 2, math.sqrt(weight * (share * (1 - share) + weight / 4))
    return (centre - reach) / (1 + weight) if share else 0.0, (centre + reach) / (1 + weight) if share < 1 else 1.0


def proportion(hits: np.ndarray, tries: np.ndarray) -> Estimate:
    """Hits among tries. Repeats add to the count only as far as they disagree."""
    value, questions = float(hits.sum() / tries.sum()), len(tries)
    pull = (hits - value * tries) / tries.sum()
    count = float(questions)
    if tries.sum() > questions > 1 and 0 < value < 1:
        # Korn and Graubard's effective sample size.
        variance = pull @ pull * questions / (questions - 1) * (critical(questions - 1) / critical()) ** 2
        count = float(np.clip(value * (1 - value) / max(variance, 1e-300), questions, tries.sum()))
    return Estimate(value, *wilson(value, count), pull)


def rate(amounts: np.ndarray, units: np.ndarray) -> Estimate:
    """The sum of `amounts` over the sum of `units`: Student's t on the logarithm, stretched towards the long tail."""
    value, questions = float(amounts.sum() / units.sum()), len(units)
    if not value:
        return Estimate(0.0, 0.0, 0.0, np.zeros(questions))
    pull = amounts / amounts.sum() - units / units.sum()
    if questions < 2:
        return Estimate(value, 0.0, math.inf, pull)
    squares, t = float(pull @ pull), critical(questions - 1)
    error = math.sqrt(squares * questions / (questions - 1))
    # A sample that missed the tail does not look skewed, so at least a log-normal's skew at this spread is assumed.
    skew = float((pull**3).sum()) / max(squares, 1e-30) ** 1.5
    assumed = min(3 * error + questions * error**3, 1)
    # The first term of the Cornish-Fisher expansion, applied only where it widens. Past _MOST_T it runs wild.
    term = (2 * min(t, _MOST_T) ** 2 + 1) / 6
    down, up = ((t + max(side, 0) * term) * error for side in (-skew, max(skew, assumed)))
    return Estimate(value, value * math.exp(-down), value * math.exp(up), pull)


def quotient(top: Estimate, bottom: Estimate) -> Estimate:
    """`top` over `bottom`, from their own intervals and their correlation (Zou and Donner's MOVER, on logarithms)."""
    under = bottom.inverse()
    if not bottom.value:
        return Estimate(math.inf, top.low * under.low, math.inf, top.pull)
    value = top.value * under.value
    if not top.low:
        return Estimate(value, 0.0, top.high * under.high, top.pull)
    # Where all answers are right, nothing shows what a wrong one costs, so the worst is assumed.
    scale = float(np.linalg.norm(top.pull) * np.linalg.norm(under.pull))
    correlation = float(top.pull @ under.pull) / scale if scale > 1e-12 else 1.0

    def reach(one: float, other: float) -> float:
        first, second = abs(math.log(one / top.value)), abs(math.log(other / under.value))
        return math.exp(math.sqrt(max(first**2 + second**2 + 2 * correlation * first * second, 0)))

    pull = top.pull + under.pull * under.value
    return Estimate(value, value / reach(top.low, under.low), value * reach(top.high, under.high), pull)


def slow_error(pull: np.ndarray, times: np.ndarray, count: int) -> float:
    """The standard error of the sum of `pull`, where entries that are near in time may depend on each other.

    Overlap blurs quick changes along a run, and leaves slow ones as they were. With a[k] the slowest `count` cosine
    and sine terms of the Fourier series of the pulls in order of time, error^2 = 2 * mean of a[k]^2. This is the
    equal-weighted periodogram estimate of a long-run variance, and has `count` degrees of freedom. The series joins
    the run's end to its start, so that what the ramp-up lacks cancels what the drain has too much.
    """
    waves = np.fft.rfft(pull[np.argsort(times, kind="stable")])[1:].view(float)[:count]
    return math.sqrt(2 * waves @ waves / count)


def queue_reach(pull: np.ndarray, runs: Sequence[tuple[np.ndarray, Crowd | None]], alpha: float = ALPHA) -> float:
    """What overlap adds, in quadrature, to an interval's reach in logarithms; 0 if queries ran one at a time.

    `runs` has the amounts and the crowd of one run, or of the top and the bottom of a ratio. With r(p) = t * |p| as
    the reach for independent questions, this is sqrt(min(slow^2, most^2) - r(pull)^2), or 0.

    `slow` is `Crowd.slow_reach`. Two runs' excesses over r(pull)^2 are one if they share an order, and add if not.
    `most` is a limit. Whoever was charged, a total is a sum over kinds of work at some prices, so its true pull lies
    between those it would have if one kind were all: most^2 = max over kinds of r^2 + t^2 * unseen^2 / n.
    """
    count = len(pull)
    crowded = [(sign, amounts, crowd) for sign, (amounts, crowd) in zip((1, -1), runs, strict=False) if crowd]
    if count < 2 or not crowded:
        return 0.0
    by_kind, unseen = pull[:, None], 0.0
    for sign, amounts, crowd in crowded:
        totals = crowd.work.sum(axis=0)
        by_kind = by_kind + sign * (totals > 0) * (crowd.work / totals.clip(1e-300) - amounts[:, None] / amounts.sum())
        unseen += crowd.unseen**2 / count
    t_squared = critical(count - 1, alpha) ** 2 * count / (count - 1)
    plain = t_squared * pull @ pull
    room = max(t_squared * (by_kind**2).sum(axis=0).max() - plain, 0) + t_squared * unseen
    *lesser, excess = sorted(min(max(crowd.slow_reach(pull, alpha) ** 2 - plain, 0), room) for *_, crowd in crowded)
    if lesser:
        ranks = [crowd.middle.argsort().argsort() for *_, crowd in crowded]
        excess += lesser[0] * (1 - np.min(np.corrcoef(ranks)) ** 2)
    return math.sqrt(min(excess, room))
