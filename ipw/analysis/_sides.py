"""A run made ready to be compared: its own figures, its cost for each question, and its drift."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ipw._records.comparison import RunFigures
from ipw._records.note import warned
from ipw.analysis._electricity import in_dollars
from ipw.analysis._figures import listed
from ipw.analysis._likeness import (
    KINDS,
    basis_of,
    devices_of,
    energy_group,
)
from ipw.analysis._metrics import accuracy, costs, why_no_bill, why_no_joules
from ipw.analysis._paired import DRIFT_FLOORS, Drift, pass_variance
from ipw.analysis._pairs import Side, questions_of
from ipw.analysis._results import Results
from ipw.analysis._rows import Rows, numbers
from ipw.analysis._warnings import without_error_text
from ipw.analysis._work import known_tokens, serving_of, steady_error


def side_of(
    run: Results, label: str, by: str, kinds: list[str], floor: float | None, *, by_text: bool
) -> tuple[Side, RunFigures]:
    """`kinds` is the basis, and `floor` the user's figure for drift."""
    if by == "dollars" and (price := run.summary.get("electricity_usd_per_kwh")) is not None:
        return in_dollars(*side_of(run, label, "joules", kinds, floor, by_text=by_text), price)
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
