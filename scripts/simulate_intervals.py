"""Check the intervals against a simulated benchmark whose truth is known, and print the tables of docs/statistics.md.

Usage: python scripts/simulate_intervals.py [TRIALS]
"""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from ipw.analysis._intervals import proportion, quotient, rate
from ipw.analysis._paired import DRIFT_FLOORS, Drift, accuracy_difference, cost_ratio, drift_reach, pass_variance

QUESTIONS = (20, 50, 165)
ACCURACIES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)
WRONG_COSTS = 2.0
# The share of the variance, in difficulty and in log energy, that belongs to the question and so recurs in every run.
RECURRING = 0.7


@dataclass(frozen=True)
class World:
    """Log-normal energy with shape `sigma`. `drift` moves each pass as a whole."""

    questions: int
    accuracy: float
    sigma: float = 0.8
    passes: int = 1
    drift: float = 0.0
    sensor: str = "measured"

    @property
    def joules_per_correct(self) -> float:
        """The truth."""
        return math.exp(self.sigma**2 / 2) * (self.accuracy + WRONG_COSTS * (1 - self.accuracy)) / self.accuracy

    def runs(self, random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Joules and verdicts of `count` runs on one draw of questions, each as runs x questions x passes."""
        own = random.normal(size=(2, count, self.questions, self.passes))
        size, difficulty = RECURRING**0.5 * random.normal(size=(2, 1, self.questions, 1)) + (1 - RECURRING) ** 0.5 * own
        correct = difficulty < ndtri(self.accuracy)
        drift = self.drift * random.normal(size=(count, 1, self.passes))
        return np.exp(self.sigma * size + drift) * np.where(correct, 1, WRONG_COSTS), correct.astype(float)


def coverage(world: World, trials: int) -> float:
    """How often the interval of joules per correct answer holds the truth."""
    random, tries, held = np.random.default_rng(1), np.full(world.questions, world.passes), 0
    for _ in range(trials):
        joules, correct = (part[0].sum(axis=1) for part in world.runs(random, 1))
        found = quotient(rate(joules, tries), proportion(correct, tries))
        held += found.low <= world.joules_per_correct <= found.high
    return held / trials


def called_different(world: World, trials: int, ratio: float = 1.0) -> tuple[float, float]:
    """How often cost, and accuracy, is called different when the second run takes `ratio` times the joules."""
    random, costs, accuracies = np.random.default_rng(2), 0, 0
    for _ in range(trials):
        joules, correct = world.runs(random, 2)
        joules[1] *= ratio
        drifts = (Drift(DRIFT_FLOORS[world.sensor], world.passes, 1, pass_variance(own)) for own in joules)
        verdicts = tuple(correct.mean(axis=2))
        if correct.any():
            found = cost_ratio(tuple(joules.mean(axis=2)), verdicts, drift_reach(*drifts))
            costs += found.differs if ratio == 1 else found.low > 1
        accuracies += accuracy_difference(verdicts).differs
    return costs / trials, accuracies / trials


def main(trials: int = 4000) -> None:
    """Print each table in Markdown."""
    plain = {f"{count} questions": World(count, 0) for count in QUESTIONS}
    skewed = {f"{name}, sigma 1.2": replace(world, sigma=1.2) for name, world in plain.items()}
    drifting = {f"{name}, drift 3%": replace(world, drift=0.03) for name, world in plain.items()}
    drifting["165 questions, estimated, drift 5%"] = World(165, 0, drift=0.05, sensor="estimated")
    passes = enumerate(("1 pass", "2 passes", "3 passes"), 1)
    repeated = {f"165 questions, {name}, drift 15%": World(165, 0, passes=k, drift=0.15) for k, name in passes}
    tables = {
        "Interval holds the truth": (
            plain | {"50 questions, 3 passes": World(50, 0, passes=3)} | skewed,
            lambda world: coverage(world, trials),
        ),
        "Twins' cost called different": (drifting | repeated, lambda world: called_different(world, trials)[0]),
        "Twins' accuracy called different": (plain, lambda world: called_different(world, trials)[1]),
        "A true 1.5x is found": (drifting, lambda world: called_different(world, trials, 1.5)[0]),
    }
    for title, (worlds, measure) in tables.items():
        print(f"\n| {title}, at accuracy | {' | '.join(map(str, ACCURACIES))} |\n|---|{'--:|' * len(ACCURACIES)}")
        for name, world in worlds.items():
            cells = (f"{measure(replace(world, accuracy=accuracy)):.1%}" for accuracy in ACCURACIES)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
