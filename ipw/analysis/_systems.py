"""The table for a paper: each system's metrics on each benchmark, and their mean over the benchmarks."""

from collections.abc import Iterator, Sequence

import numpy as np

from ipw._records.comparison import RunFigures, SystemCell, SystemRow, SystemTable
from ipw._records.summary import Metric
from ipw.analysis._benchmarks import OF_THE_BENCHMARK, Grid
from ipw.analysis._electricity import electricity_notes
from ipw.analysis._figures import listed
from ipw.analysis._likeness import KINDS, energy_group, worded
from ipw.analysis._measures import OF_ENERGY, measured
from ipw.analysis._metrics import unknown
from ipw.analysis._results import Results

_METHOD = (
    "Overall weighs each benchmark alike: the mean of accuracy, and the geometric mean of any other metric. It is "
    "given only where the system has a figure on every benchmark. Its interval is for these benchmarks, not others."
)


def system_table(
    runs: Sequence[Results],
    rows: Sequence[RunFigures],
    grid: Grid,
    settings: dict[str, list[object]],
    headings: dict[str, str],
    by: str,
    kinds: Sequence[str],
) -> SystemTable:
    """`headings` comes from `chosen_metrics`, and `kinds` is the basis."""
    most = dict.fromkeys(grid.benchmarks, 0)
    for benchmark, row in zip(grid.benchmarks, rows, strict=True):
        most[benchmark] = max(most[benchmark], row["questions"])
    cells: list[SystemCell] = [
        {
            "run": row["label"],
            "questions": row["questions"],
            "partial": row["questions"] < most[benchmark] or not run.summary["finished"],
            "metrics": measured(run, row, [*headings], by, kinds),
        }
        for run, row, benchmark in zip(runs, rows, grid.benchmarks, strict=True)
    ]
    # Only the runs that show joules have a basis.
    bases = {
        place: energy_group(run, kinds or KINDS)
        for place, (run, cell) in enumerate(zip(runs, cells, strict=True))
        if any(own["value"] or own["low"] for name, own in cell["metrics"].items() if _of_energy(name, own))
    }
    systems: list[SystemRow] = []
    notes = [*_basis_notes(bases, grid.labels)]
    if any(name.startswith("usd") for name in headings):
        notes += electricity_notes(runs, rows)
    for system in dict.fromkeys(grid.systems):
        places = [place for place, name in enumerate(grid.systems) if name == system]
        own = {grid.benchmarks[place]: cells[place] for place in places}
        mixed = len({bases[place] for place in places if place in bases}) > 1
        overall = {name: _overall(name, own, [*most], mixed=mixed) for name in headings} if len(most) > 1 else None
        systems.append({"system": system, "benchmarks": own, "overall": overall})
        if moved := _moved(places, settings):
            notes.append(f"The runs of {system} differ between benchmarks in {listed(moved)}.")
    return {
        "metrics": headings,
        "benchmarks": [{"name": name, "questions": questions} for name, questions in most.items()],
        "systems": systems,
        "method": _METHOD if len(most) > 1 else None,
        "notes": notes,
    }


def _moved(places: list[int], settings: dict[str, list[object]]) -> list[str]:
    return [
        name
        for name, values in settings.items()
        if name not in OF_THE_BENCHMARK and len({worded(values[place]) for place in places}) > 1
    ]


def _basis_notes(bases: dict[int, tuple[str, ...]], labels: list[str]) -> Iterator[str]:
    held = {basis: [labels[place] for place, own in bases.items() if own == basis] for basis in bases.values()}
    if len(held) > 1:
        each = "; ".join(f"{basis[0]} for {listed(own)}" for basis, own in held.items())
        yield f"Energy cannot be compared across these bases or machines: {each}."
    elif held:
        yield f"Energy: {next(iter(held))[0]}."


def _overall(name: str, cells: dict[str, SystemCell], benchmarks: list[str], *, mixed: bool) -> Metric:
    """A mean over fewer benchmarks would favour the system that lacks the hardest, so none is given."""
    if lacking := [benchmark for benchmark in benchmarks if benchmark not in cells]:
        return unknown(f"Not run on {listed(lacking)}.")
    for benchmark, cell in cells.items():
        own = cell["metrics"][name]
        if own["value"] is None:
            return unknown(f"On {benchmark}: {own['reason']}")
        if not own["value"] and name.startswith("intelligence"):
            return unknown(f"No answer is correct on {benchmark}.")
    if mixed and any(_of_energy(name, cell["metrics"][name]) for cell in cells.values()):
        return unknown("Its runs' joules are on unlike bases, or are estimates from different machines.")
    parts = [cell["metrics"][name] for cell in cells.values()]
    if len(powered := {own.get("electricity_only", False) for own in parts}) > 1:
        return unknown("Its dollars are electricity on some benchmarks, and list prices on others.")
    mean = mean_of(parts, geometric=name != "accuracy")
    return {**mean, "electricity_only": True} if True in powered else mean


def _of_energy(name: str, metric: Metric) -> bool:
    return name in OF_ENERGY or metric.get("electricity_only", False)


def mean_of(parts: Sequence[Metric], *, geometric: bool) -> Metric:
    """The mean of k independent figures, or of their logarithms.

    With d[i] as the distance from figure i to one end of its interval, that end of the mean is |d| / k away (MOVER).
    """
    ends = np.array([(own["value"], own["low"], own["high"]) for own in parts], float).T
    with np.errstate(divide="ignore", invalid="ignore"):
        values, lows, highs = np.log(ends) if geometric else ends
        found = values.mean() + np.r_[0, -np.linalg.norm(values - lows), np.linalg.norm(highs - values)] / len(parts)
    value, low, high = (float(end) if np.isfinite(end) else None for end in (np.exp(found) if geometric else found))
    mean: Metric = {"value": value, "low": low, "high": high}
    if any(own.get("lower_bound") for own in parts):
        return {**mean, "high": None, "reason": "It is a lower bound on some benchmark.", "lower_bound": True}
    return {**mean, "reason": "It has no full interval on some benchmark."} if None in (low, high) else mean
