"""Which of several runs is cheaper, and which is more accurate, as far as their data can tell."""

import dataclasses
import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ipw._records.comparison import ComparisonRecord, Gate, Pair, RankedRun, RunFigures, SystemTable
from ipw._records.note import warned
from ipw.analysis._attempts import replaced_in_words
from ipw.analysis._benchmarks import Grid, grid_of
from ipw.analysis._electricity import electricity_notes, in_dollars, with_electricity
from ipw.analysis._figures import listed
from ipw.analysis._gate import gate, gate_notes, is_gated
from ipw.analysis._intervals import ALPHA
from ipw.analysis._likeness import (
    EXTENT,
    KINDS,
    basis_of,
    common_basis,
    devices_of,
    differing_settings,
    energy_group,
    labels_of,
    sees_model,
)
from ipw.analysis._measures import chosen_metrics
from ipw.analysis._metrics import accuracy, costs, why_no_bill, why_no_joules
from ipw.analysis._paired import DRIFT_FLOORS, Drift, pass_variance
from ipw.analysis._pairs import Side, pair, questions_of
from ipw.analysis._results import Results, load
from ipw.analysis._rows import Rows, numbers
from ipw.analysis._summary import plain
from ipw.analysis._systems import system_table
from ipw.analysis._warnings import without_error_text
from ipw.analysis._work import has_work_moved, known_tokens, serving_of, steady_error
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
    # Whether the user picked the table's metrics.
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
    settings = differing_settings(loaded)
    grid = grid_of(loaded, settings, labels or labels_of(loaded, settings), given=bool(labels))
    labels = grid.labels
    # Conversations are numbered as they arrive, so their ids say nothing across runs.
    by_text = any(run.record["dataset"].get("queries_from") == "conversation" for run in loaded)
    made = [
        _side(run, label, by, kinds, drift_floor, by_text=by_text) for run, label in zip(loaded, labels, strict=True)
    ]
    sides, rows = [side for side, _ in made], [row for _, row in made]
    couples = list(itertools.combinations(sides, 2))
    # Each benchmark's pairs hold together. Those across benchmarks, which seldom share a question, are one more family.
    families = [a if a == b else None for a, b in itertools.combinations(grid.benchmarks, 2)]
    sizes = Counter(families)
    pairs = plain([pair(a, b, by, ALPHA / sizes[own]) for (a, b), own in zip(couples, families, strict=True)])
    notes = [*_refusals(loaded, sides, by, kinds), *_caveats(loaded, sides, pairs, settings, by)]
    notes += electricity_notes(loaded, rows) if by == "dollars" else []
    notes += _across_benchmarks(loaded, grid, sizes)
    table = plain(system_table(loaded, rows, grid, settings, headings, by, kinds))
    ranked = plain(_ranked(rows, sides, pairs, grid))
    comparison = Comparison(by, ranked, pairs, settings, notes, loaded, table, bool(metrics))
    if not gated:
        return comparison
    verdict = gate(loaded, sides, by, fail_above, fail_accuracy_drop, [*_refusals(loaded, sides, by, kinds)])
    return dataclasses.replace(comparison, gate=verdict, notes=[*gate_notes(settings, by), *notes])


def _side(
    run: Results, label: str, by: str, kinds: list[str], floor: float | None, *, by_text: bool
) -> tuple[Side, RunFigures]:
    if by == "dollars" and (price := run.summary.get("electricity_usd_per_kwh")) is not None:
        return in_dollars(*_side(run, label, "joules", kinds, floor, by_text=by_text), price)
    queries, scope, rows = run.queries, run.summary["energy_scope"], Rows.of(run.queries)
    if kinds:
        rows = dataclasses.replace(rows, joules=np.sum([numbers(queries, f"{kind}_joules") for kind in kinds], axis=0))
    group: tuple[str, ...] = ()
    if by == "tokens":
        rows = dataclasses.replace(rows, tokens=known_tokens(run, rows))
    if by != "joules":
        # A query's bill is its own, whatever ran beside it.
        reason, drift, crowd = why_no_bill(rows, by), Drift(0.0), None
    else:
        lacking = [kind.upper() for kind in kinds if not devices_of(run, [kind])]
        reason = f"It metered no {listed(lacking)}." if lacking else why_no_joules(rows, scope)
        group, drift, crowd = energy_group(run, kinds or KINDS), _drift(run, rows, kinds or KINDS, floor), rows.crowd
    per_query, per_correct = costs(rows, by, scope)
    row: RunFigures = {
        "label": label,
        "path": str(run.path),
        "run_id": run.summary["run_id"],
        "agent": run.summary["agent"],
        "model": run.summary["model"],
        "dataset": run.summary["dataset"],
        "questions": run.summary["questions"],
        "queries": run.summary["queries"],
        "basis": "client only" if scope == "client" else basis_of(run, kinds or KINDS),
        "accuracy": accuracy(rows),
        "cost_per_query": per_query,
        "cost_per_correct": per_correct,
        "not_ranked_because": reason,
        **warned(without_error_text(run.summary)),
    }
    questions, lower_bound = questions_of(queries, rows, by, by_text=by_text), per_query.get("lower_bound", False)
    serving = serving_of(run) if by == "joules" and floor is None else None
    return Side(label, questions, drift, crowd, None if reason else group, reason, lower_bound, serving), row


def _drift(run: Results, rows: Rows, kinds: Sequence[str], floor: float | None) -> Drift:
    if floor is None:
        estimated = any(device["source"] == "estimate" for device in devices_of(run, kinds))
        floor = DRIFT_FLOORS["estimated" if estimated else "measured"]
    grid = rows.whole_passes(rows.joules)
    passes = max(grid.shape[1], 1)
    # A pass belongs to the recording in which it began.
    began = {
        attempt.entry["repeat"]: number
        for number, recording in reversed(list(enumerate(run._recordings)))
        for attempt in recording.attempts
        if attempt.counts
    }
    sittings = min(len(set(began.values())) or 1, passes)
    within = math.log1p(run.summary["drift_over_run"] or 0)
    return Drift(floor, passes, sittings, pass_variance(grid), within, steady_error(run))


def _ranked(rows: list[RunFigures], sides: list[Side], pairs: list[Pair], grid: Grid) -> list[RankedRun]:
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


def _across_benchmarks(runs: list[Results], grid: Grid, pairs: Counter[str | None]) -> Iterator[str]:
    """The caveats that hold for each benchmark by itself. `pairs` counts those of each."""
    names = list(dict.fromkeys(grid.benchmarks))
    if names[1:]:
        yield f"The runs asked different questions, so each benchmark is ranked apart: {listed(names)}."
    for name in names:
        on = f" on {name}" * bool(names[1:])
        if len({run.summary["scorer"] for run, own in zip(runs, grid.benchmarks, strict=True) if own == name}) > 1:
            remedy = "Score the runs alike with ipw report --scorer."
            yield f"The scorers differ{on}, which alone can change accuracy. {remedy}"
    if counts := [f"{pairs[name]} pairs" + f" on {name}" * bool(names[1:]) for name in names if pairs[name] > 1]:
        together = "hold together at 95%" + ", for each benchmark by itself" * bool(names[1:])
        yield f"Each pair's intervals are widened so that all {listed(counts)} {together} (Bonferroni)."


def _refusals(runs: list[Results], sides: list[Side], by: str, kinds: list[str]) -> Iterator[str]:
    for reason in dict.fromkeys(side.reason for side in sides if side.reason):
        yield f"Not ranked by {by}: {listed([side.label for side in sides if side.reason == reason])}. {reason}"
    if by != "joules":
        return
    if any(side.reason for side in sides) and all(run.summary["totals"]["cost_usd"] is not None for run in runs):
        yield "Every run has a price: --by dollars ranks them by dollars per correct answer."
    ranked = [(run, side) for run, side in zip(runs, sides, strict=True) if side.group is not None]
    groups = {side.group: [other.label for _, other in ranked if other.group == side.group] for _, side in ranked}
    if len(groups) > 1:
        if len({group[0] for group in groups if group}) == 1:
            cause = f"estimates from different machines or watts ({'; '.join(map(listed, groups.values()))})"
        else:
            bases = (f"{listed(labels)}: {group[0]}" for group, labels in groups.items() if group)
            cause = f"unlike bases, nor estimates across machines ({'; '.join(bases)})"
        common = common_basis([run for run, _ in ranked])
        offer = f"They have a common basis: add --basis {','.join(common)}." if common else "They have no common basis."
        yield f"Joules are not ranked across {cause}. {offer}"
    if kinds and (blind := [side.label for run, side in ranked if not sees_model(run, kinds)]):
        yield f"This basis leaves out the device that runs the model of {listed(blind)}."


def _caveats(
    runs: list[Results], sides: list[Side], pairs: list[Pair], settings: dict[str, list[object]], by: str
) -> Iterator[str]:
    asked = {side.label: len(side.questions) for side in sides}
    if any(0 < found["questions"] < max(asked[found["a"]], asked[found["b"]]) for found in pairs):
        yield "The runs' questions differ. Each pair is compared on those it shares; the table shows whole runs."
    if unfinished := [side.label for run, side in zip(runs, sides, strict=True) if not run.summary["finished"]]:
        yield f"Unfinished: {listed(unfinished)}. ipw resume completes a run."
    for run, side in zip(runs, sides, strict=True):
        if failed := run.summary["queries"] - run.summary["statuses"]["ok"]:
            yield f"{failed} of the {run.summary['queries']} queries of {side.label} failed, and count as wrong."
        if replaced := run.summary["replaced"]:
            yield f"In {side.label}, {replaced_in_words(replaced)}"
    if bounded := [side.label for side in sides if side.lower_bound]:
        yield f"The {by} of {listed(bounded)} are a lower bound: some calls' cost is unknown. So ranks may be wrong."
    if by == "tokens" and "model" in settings:
        yield "The models differ, so a token is neither the same text nor the same work in each."
    if len({run.summary["run_id"] for run in runs}) < len(runs):
        yield "One run is here more than once."
    twins = [
        found
        for (a, b), found in zip(itertools.combinations(range(len(runs)), 2), pairs, strict=True)
        if found["cost_per_query"]
        and found["cost_per_query"]["differs"]
        and all(own[a] == own[b] for name, own in settings.items() if name not in EXTENT)
    ]
    if twins:
        cause = "from elsewhere, such as other work on the machine. Trust no gap here that is not larger"
        if has_work_moved(twins[0]):
            cause = "from what is not recorded, such as a prompt's file, a variable or a library: their work differs"
        named = f"{twins[0]['a']} and {twins[0]['b']}{', among others,' * (len(twins) > 1)}"
        yield f"{named} have the same recorded settings, so their gap comes {cause}."
    if by == "joules" and (
        allowed := [found["drift_allowed"] for found in pairs if found["drift_allowed"] is not None]
    ):
        if any("estimated" in side.group[0] for side in sides if side.group):
            yield "These joules are estimated, wholly or in part, and hold only for ranking runs on one machine."
        single = all(side.drift.passes == 1 for side in sides)
        if max(allowed):
            yield (
                f"The ratios allow for drift between runs of up to {1 + max(allowed):.2f}x: an assumed floor, or what "
                f"the runs show if that is more.{' --repeats would show it better.' * single}"
            )
