"""Sums that are made from the seed, so that the default run needs no dataset."""

import random
from collections.abc import Iterator

from ipw.datasets._dataset import Dataset, Question

_DEFAULT_COUNT = 20


def _read(seed: int | None, max_queries: int | None) -> Iterator[Question]:
    chance = random.Random(seed or 0)
    for row in range(max_queries or _DEFAULT_COUNT):
        large, medium, small = (
            chance.randint(10_000, 99_999),
            chance.randint(1000, 9999),
            chance.randint(12, 999),
        )
        category, text, answer = [
            ("addition", f"What is {large} + {medium}?", large + medium),
            ("subtraction", f"What is {large} - {medium}?", large - medium),
            ("multiplication", f"What is {medium} * {small}?", medium * small),
            ("division", f"What is {medium * small} / {small}?", medium),
        ][row % 4]
        yield Question(str(row + 1), text, expected=str(answer), category=category)


DATASET = Dataset("Generated sums with large numbers; needs no download.", _read, scorer="number")
