"""95% intervals for one run, in closed form. Each array has one entry for each question, summed over its repeats."""

import math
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
        return Estimate(math.inf, top.low * under.low, math.inf, under.pull)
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
