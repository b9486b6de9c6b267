"""Check by_category against simulated benchmarks whose truth is known, and print its table of docs/accuracy.md.

Usage: python -m scripts.simulate_routing [TRIALS]
"""

import sys

import numpy as np
import pandas as pd

from ipw.analysis._route.categories import CHOICE_VARIANCE, folds_of, sent_by_category
from ipw.analysis._route.policies import gain_over_random, share_of

# Questions, then each category's local and cloud accuracy.
CASES = {
    "No signal; 60% and 60%": (100, [0.6] * 10, [0.6] * 10),
    "No signal; 60% and 80%": (100, [0.6] * 10, [0.8] * 10),
    "No signal; 60% and 60%, two categories": (100, [0.6] * 2, [0.6] * 2),
    "No signal; 60% and 65%": (1000, [0.6] * 50, [0.65] * 50),
    "Local is as good in half, 40 points worse in half": (300, [0.8, 0.4] * 3, [0.8] * 6),
}


def trials(questions: int, local: list[float], cloud: list[float], count: int, seed: int = 0) -> pd.DataFrame:
    """For each trial, the `gain` over routing at random and its `low` end, and if the accuracy `covers` the truth.

    `hindsight` is the gain of choosing each category's better model on the very questions that it is judged on.
    """
    chance, rows = np.random.default_rng(seed), []
    folds = folds_of(pd.Series([f"q{number}" for number in range(questions)]))
    for _ in range(count):
        category = chance.integers(len(local), size=questions)
        here, there = (1.0 * (chance.random(questions) < np.array(own)[category]) for own in (local, cloud))
        lead = there - here
        chosen = sent_by_category(category, folds, lead)
        honest, hindsight = (
            gain_over_random(here + sent * lead, sent, here, there, CHOICE_VARIANCE)
            for sent in (chosen, 1.0 * (np.bincount(category, lead) > 0)[category])
        )
        accuracy = share_of(here + chosen * lead, CHOICE_VARIANCE)
        truth = np.where(chosen, np.array(cloud)[category], np.array(local)[category]).mean()
        covers = accuracy["low"] <= truth <= accuracy["high"]
        rows.append({"gain": honest["value"], "low": honest["low"], "covers": covers, "hindsight": hindsight["value"]})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(
        "| Truth | Questions | Categories | Mean gain, points "
        "| Said to beat random | Accuracy covered | Mean gain with hindsight |"
    )
    print("|---" * 7 + "|")
    for name, case in CASES.items():
        found = trials(*case, int(sys.argv[1]) if sys.argv[1:] else 1000)
        gain = f"{100 * found.gain.mean():+.2f} ± {200 * found.gain.sem():.2f}"
        said, hindsight = f"{(found.low > 0).mean():.1%}", f"{100 * found.hindsight.mean():+.1f}"
        print(f"| {name} | {case[0]:,} | {len(case[1])} | {gain} | {said} | {found.covers.mean():.1%} | {hindsight} |")
