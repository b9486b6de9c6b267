"""Each run's rank and place on the frontier, from the pairs."""

import itertools

from ipw._records.comparison import Pair, RankedRun, RunFigures
from ipw.analysis._benchmarks import Grid
from ipw.analysis._pairs import Side


def with_ranks(rows: list[RunFigures], sides: list[Side], pairs: list[Pair], grid: Grid) -> list[RankedRun]:
    """A run's rank is one more than the number that are shown to be cheaper, so runs not told apart share a rank.

    A run with no correct answer comes after all that have one, however few its questions.
    """
    ranks: dict[str, int] = {}
    within = {side.label: (benchmark, side.group) for side, benchmark in zip(sides, grid.benchmarks, strict=True)}
    # Running nothing is as accurate as these, and cheaper.
    useless = {row["label"] for row in rows if row["accuracy"]["value"] == 0}
    beaten = set(useless)
    for (a, b), found in zip(itertools.combinations(rows, 2), pairs, strict=True):
        if not (found["cost_per_query"] and found["accuracy"] and within[a["label"]] == within[b["label"]]):
            continue
        ratio = found["cost_per_correct"]
        dearer = (b if (ratio["low"] or 0) > 1 else a) if ratio and ratio["differs"] else None
        for own, other in ((a, b), (b, a)):
            ranks[own["label"]] = ranks.get(own["label"], 1) + (own is dearer and own["label"] not in useless)
            # The frontier goes by the whole runs' figures, which are the ones in the table and the plot.
            gain, extra = (
                (other[key]["value"] or 0) - (own[key]["value"] or 0) for key in ("accuracy", "cost_per_query")
            )
            if gain >= 0 >= extra and (gain or extra):
                beaten.add(own["label"])
    for label in useless & ranks.keys():
        ranks[label] += sum(within[other] == within[label] for other in ranks.keys() - useless)
    groups = list(dict.fromkeys(within[side.label] for side in sides if side.group is not None))
    return [
        {
            **row,
            "system": system,
            "benchmark": benchmark,
            "group": None if side.group is None else groups.index(within[side.label]) + 1,
            "rank": ranks.get(side.label),
            "frontier": side.label not in beaten if side.label in ranks else None,
        }
        for row, side, system, benchmark in zip(rows, sides, grid.systems, grid.benchmarks, strict=True)
    ]
