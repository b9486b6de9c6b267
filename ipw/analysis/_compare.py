"""Which of several runs is cheaper, and which is more accurate, as far as their data can tell."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ipw._records.comparison import ComparisonRecord, Gate, Pair, RankedRun, SystemTable
from ipw.analysis._benchmarks import grid_of
from ipw.analysis._caveats import across_benchmarks, caveats, refusals
from ipw.analysis._electricity import electricity_notes, with_electricity
from ipw.analysis._gate import gate, gate_notes, is_gated
from ipw.analysis._intervals import ALPHA
from ipw.analysis._likeness import (
    KINDS,
    differing_settings,
    labels_of,
)
from ipw.analysis._measures import chosen_metrics
from ipw.analysis._pairs import pair
from ipw.analysis._ranks import with_ranks
from ipw.analysis._results import Results, load
from ipw.analysis._sides import side_of
from ipw.analysis._summary import plain
from ipw.analysis._systems import system_table
from ipw.errors import UsageError


@dataclass(frozen=True, eq=False)
class Comparison:
    """`rows` has each run's own figures, in the order given; `pairs` has every pair's, on their shared questions.

    `settings` maps whatever differs to each run's value. `notes` are the caveats. `table` has each system's metrics
    on each benchmark. `gate` needs a limit.
    """

    by: str
    rows: list[RankedRun] = field(repr=False)
    pairs: list[Pair] = field(repr=False)
    settings: dict[str, list[object]] = field(repr=False)
    notes: list[str] = field(repr=False)
    runs: list[Results] = field(repr=False)
    table: SystemTable = field(
        default_factory=lambda: SystemTable(metrics={}, benchmarks=[], systems=[], method=None, notes=[]), repr=False
    )
    # Whether the user asked for metrics that the ranking lacks.
    _picked: bool = field(default=False, repr=False)
    gate: Gate | None = field(default=None, repr=False)

    def to_dict(self) -> ComparisonRecord:
        """What `ipw compare --json` prints."""
        found: ComparisonRecord = {
            "by": self.by,
            "runs": self.rows,
            "pairs": self.pairs,
            "settings": self.settings,
            "notes": self.notes,
            "table": self.table,
        }
        return {**found, "gate": self.gate} if self.gate else found


def compare(
    runs: Sequence[Results | str | os.PathLike[str]],
    *,
    labels: Sequence[str] | None = None,
    by: Literal["joules", "dollars", "tokens"] = "joules",
    basis: Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
    drift_floor: float | None = None,
    electricity_price: float | None = None,
    fail_above: float | None = None,
    fail_accuracy_drop: float | None = None,
) -> Comparison:
    """Compare runs, or their folders, in pairs on the questions that they share.

    Runs on different questions are ranked apart. `metrics` names the columns of `table`, such as `["throughput"]`.

    `basis` limits the joules to kinds of device, such as `["gpu"]`. `drift_floor` is the standard deviation of a
    run's energy between sittings, as a share, where you have measured your own. Whatever cannot be compared is said
    in the result, and raises nothing. `electricity_price`, in dollars for each kWh, gives local runs dollars.

    With `fail_above` or `fail_accuracy_drop`, the second of two runs is checked against the first, and `gate` has the
    verdict. Runs that cannot be compared then raise `UsageError`.
    """
    if isinstance(runs, str | os.PathLike) or not runs:
        raise UsageError("compare needs a list of runs or of their folders.")
    kinds = list(dict.fromkeys(basis.lower().replace(",", " ").split() if isinstance(basis, str) else basis or ()))
    if by not in ("joules", "dollars", "tokens"):
        raise UsageError(f"Cannot compare by {by!r}. Choose joules, dollars or tokens.")
    if unknown := set(kinds) - set(KINDS):
        raise UsageError(
            f"{unknown.pop()!r} is no kind of device. Make --basis from gpu, cpu and dram, or give machine."
        )
    if "machine" in kinds and kinds[1:]:
        raise UsageError("The machine contains the other devices, so they cannot be added. Give --basis machine alone.")
    if drift_floor is not None and not 0 <= drift_floor < 1:
        raise UsageError("--drift-floor is a share from 0 to below 1. For 2%, give 0.02.")
    if labels is not None and not len(set(labels)) == len(labels) == len(runs):
        raise UsageError(f"Give each of the {len(runs)} runs a label of its own, or give none.")
    if gated := is_gated(len(runs), fail_above, fail_accuracy_drop):
        labels = labels or ["base", "new"]
    headings = chosen_metrics(metrics, by)
    loaded = [run if isinstance(run, Results) else load(run) for run in runs]
    loaded = [with_electricity(run, electricity_price) for run in loaded]
    if priced := not metrics and by != "dollars" and any("electricity_usd_per_kwh" in run.summary for run in loaded):
        # The price would otherwise show nowhere.
        headings |= chosen_metrics(["usd_per_correct"])
    settings = differing_settings(loaded)
    grid = grid_of(loaded, settings, labels or labels_of(loaded, settings), given=bool(labels))
    labels = grid.labels
    # Conversations are numbered as they arrive, so their ids say nothing across runs.
    by_text = any(run.record["dataset"].get("queries_from") == "conversation" for run in loaded)
    made = [
        side_of(run, label, by, kinds, drift_floor, by_text=by_text) for run, label in zip(loaded, labels, strict=True)
    ]
    sides, rows = [side for side, _ in made], [row for _, row in made]
    couples = list(itertools.combinations(sides, 2))
    # Each benchmark's pairs hold together. Those across benchmarks, which seldom share a question, are one more family.
    families = [a if a == b else None for a, b in itertools.combinations(grid.benchmarks, 2)]
    sizes = Counter(families)
    pairs = plain([pair(a, b, by, ALPHA / sizes[own]) for (a, b), own in zip(couples, families, strict=True)])
    notes = [*refusals(loaded, sides, by, kinds), *caveats(loaded, sides, pairs, settings, by)]
    notes += electricity_notes(loaded, rows) if by == "dollars" else []
    notes += across_benchmarks(loaded, grid, sizes)
    table = plain(system_table(loaded, rows, grid, settings, headings, by, kinds))
    ranked = plain(with_ranks(rows, sides, pairs, grid))
    comparison = Comparison(by, ranked, pairs, settings, notes, loaded, table, bool(metrics) or priced)
    if not gated:
        return comparison
    verdict = gate(
        loaded, sides, grid.benchmarks, by, fail_above, fail_accuracy_drop, [*refusals(loaded, sides, by, kinds)]
    )
    return dataclasses.replace(comparison, gate=verdict, notes=[*gate_notes(settings, by), *notes])
