"""How often a run's total falls inside the range of ipw plan, and how wide an interval its advice gives.

python scripts/simulate_plan.py [TRIALS]
"""

import math
import sys
from collections.abc import Callable

import numpy as np

from ipw.analysis._forecast import size_for, total_of
from ipw.analysis._intervals import proportion, quotient, rate

PILOT = 30
Costs = Callable[[np.random.Generator, int], np.ndarray]
COSTS: dict[str, Costs] = {
    "nearly even": lambda chance, n: chance.lognormal(0, 0.2, n),
    "log-normal, sigma 0.6": lambda chance, n: chance.lognormal(0, 0.6, n),
    "log-normal, sigma 1": lambda chance, n: chance.lognormal(0, 1, n),
    "log-normal, sigma 1.5": lambda chance, n: chance.lognormal(0, 1.5, n),
    "1 to 10 turns, growing": lambda chance, n: chance.geometric(0.35, n).clip(1, 10) ** 1.5,
    "5% loop at 10x": lambda chance, n: chance.lognormal(0, 0.5, n) * np.where(chance.random(n) < 0.05, 10, 1),
    "2% loop at 30x": lambda chance, n: chance.lognormal(0, 0.5, n) * np.where(chance.random(n) < 0.02, 30, 1),
}
SIZES = (100, 1), (1000, 1), (200, 3)


def coverage(costs: Costs, questions: int, passes: int, trials: int) -> tuple[float, float]:
    """The share of outcomes inside the range, and the median of its high end over its low one."""
    chance, inside, widths = np.random.default_rng(0), 0, []
    for _ in range(trials):
        run = costs(chance, questions)[:, None] * chance.lognormal(0, 0.2, (questions, passes))
        paid = run[:PILOT, 0].sum()
        _, low, high = total_of(run[:PILOT, 0], 1, questions, passes)
        inside += paid + low <= run.sum() <= paid + high
        widths.append((paid + high) / (paid + low))
    return inside / trials, float(np.median(widths))


def reached(accuracy: float, trials: int) -> np.ndarray:
    """How far the interval of joules per correct answer reaches upwards, at the size advised for 10%."""
    chance, reaches = np.random.default_rng(0), []

    def asked(count: int) -> tuple[np.ndarray, np.ndarray]:
        correct = (chance.random(count) < accuracy).astype(float)
        return chance.lognormal(0, 0.6, count) * (1.5 - correct / 2), correct

    for _ in range(trials):
        count = size_for(*asked(PILOT), np.arange(PILOT), 0.1, math.inf)[0] or 0
        costs, correct = asked(count)
        found = quotient(rate(costs, np.ones(count)), proportion(correct, np.ones(count)))
        reaches.append(found.high / found.value - 1)
    return np.quantile(reaches, [0.05, 0.5, 0.95])


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(f"{'questions x passes':24}", *(f"{f'{n} x {k}':14}" for n, k in SIZES))
    for name, costs in COSTS.items():
        print(f"{name:24}", *("{:6.1%} ({:.1f}x) ".format(*coverage(costs, *size, trials)) for size in SIZES))
    for accuracy in 0.5, 0.8, 0.95:
        print(
            "Accuracy {}: a reach of {:.1%}, {:.1%}, {:.1%} (5th, 50th, 95th)".format(
                accuracy, *reached(accuracy, trials)
            )
        )
