"""A whole study: check every cell, do what is left, and write the table and the page."""

import contextlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ipw._records.study import ListedCell
from ipw.analysis import Comparison, Results, chosen_metrics, compare, load
from ipw.errors import IpwError
from ipw.report import write_comparison
from ipw.runs._runner import OnProgress
from ipw.runs._study import cluster
from ipw.runs._study.found import check_cells, sizes_in
from ipw.runs._study.identity import Placed, claim, place
from ipw.runs._study.local import run_here
from ipw.runs._study.plan import Plan, read_plan
from ipw.runs._study.step import Step, in_order, steps_left
from ipw.store import cell_path, check_writable, current_cells, list_cells, locked, page_path, write_table

_log = logging.getLogger("ipw")


@dataclass(frozen=True, eq=False)
class Study:
    """`queries` has every cell's rows. `failures` maps a cell's label to its error."""

    path: Path
    queries: pd.DataFrame = field(repr=False)
    comparison: Comparison | None = field(repr=False)
    failures: dict[str, str]


def study(
    file: str | os.PathLike[str],
    *,
    ray: str | None = None,
    retry_errors: bool = False,
    output_dir: str | os.PathLike[str] | None = None,
    metrics: Sequence[str] | None = None,
) -> Study:
    """Do what `ipw study` does. A cell that fails is in `failures`, and raises nothing."""
    return carry_out(read_plan(file, os.fspath(output_dir or "")), ray, retry_errors, metrics=metrics)


def preview(plan: Plan, ray: str | None, retry_errors: bool) -> list[tuple[Placed, list[Step]]]:
    """Check the cells, and give each with the steps that are left of it."""
    with cluster.connected(ray) if ray else contextlib.nullcontext():
        found = cluster.check_on_cluster(plan) if ray else check_cells(plan.cells, sizes_in(plan.path))
    return [(placed, steps_left(placed, retry_errors)) for placed in place(plan, found).values()]


def carry_out(
    plan: Plan,
    ray: str | None,
    retry_errors: bool,
    on_progress: OnProgress = None,
    metrics: Sequence[str] | None = None,
) -> Study:
    """Nothing is made until every cell has been checked."""
    chosen_metrics(metrics)
    check_writable(str(plan.path))
    with cluster.connected(ray) if ray else contextlib.nullcontext():
        found = cluster.check_on_cluster(plan) if ray else check_cells(plan.cells, sizes_in(plan.path))
        plan.path.mkdir(parents=True, exist_ok=True)
        with locked(plan.path):
            cells = place(plan, found)
            list_cells(plan.path, [_listed(placed) for placed in cells.values()])
            for label, placed in cells.items():
                claim(placed)
                if placed.afresh:
                    _log.warning("%s starts afresh: %s. The earlier run is kept, but left out.", label, placed.afresh)
            steps = in_order(plan, [step for own in cells.values() for step in steps_left(own, retry_errors)])
            failures = cluster.run_on_cluster(plan, steps) if ray else run_here(steps, on_progress)
            return combine(plan.path, failures, metrics)


def _listed(placed: Placed) -> ListedCell:
    return {"label": placed.cell.label, "axes": placed.cell.axes, "folder": placed.path.name}


def combine(path: Path, failures: dict[str, str], metrics: Sequence[str] | None = None) -> Study:
    """Write the table and the page of the study's current cells. Those that have no results join `failures`."""
    runs: dict[str, Results] = {}
    frames = []
    for cell in current_cells(path):
        label = cell["label"]
        try:
            run = runs[label] = load(cell_path(path, cell["folder"]))
        except IpwError as error:
            failures.setdefault(label, str(error))
            continue
        if not run.summary["statuses"]["ok"]:
            failures.setdefault(label, "No query succeeded. Try --retry-errors.")
        own = {"cell": label, "host": run.record["hardware"]["host"], "cpu": run.record["hardware"]["cpu"]}
        own |= {f"grid_{axis}": value for axis, value in cell["axes"].items()}
        frames.append(run.queries.assign(**own)[[*own, *run.queries]])
    if not runs:
        return Study(path, pd.DataFrame(), None, failures)
    queries, comparison = (
        pd.concat(frames, ignore_index=True),
        compare([*runs.values()], labels=[*runs], metrics=metrics),
    )
    write_table(path, "queries", queries)
    write_comparison(comparison, page_path(path))
    return Study(path, queries, comparison, failures)
