"""A whole study: check every cell, do what is left, and write the table and the page."""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ipw.analysis import Comparison, Results, compare, load
from ipw.errors import IpwError
from ipw.report import write_comparison
from ipw.runs._runner import OnProgress
from ipw.runs._study import cluster
from ipw.runs._study.local import is_done, run_here
from ipw.runs._study.plan import Cell, Plan, check_cells, read_plan
from ipw.store import cell_path, check_writable, locked, page_path, write_table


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
) -> Study:
    """Do what `ipw study` does. A cell that fails is in `failures`, and raises nothing."""
    return carry_out(read_plan(file, os.fspath(output_dir or "")), ray, retry_errors)


def preview(plan: Plan, ray: str | None) -> list[tuple[Cell, int, bool]]:
    """Check the cells, and give each with its number of queries and whether it is done."""
    with cluster.connected(ray) if ray else contextlib.nullcontext():
        counts = cluster.check_on_cluster(plan) if ray else check_cells(plan.cells)
    done = [is_done(cell_path(plan.path, cell.folder_name), cell.config.repeats, False) for cell in plan.cells]
    return list(zip(plan.cells, counts, done, strict=True))


def carry_out(plan: Plan, ray: str | None, retry_errors: bool, on_progress: OnProgress = None) -> Study:
    """Nothing is made until every cell has been checked."""
    check_writable(str(plan.path))
    with cluster.connected(ray) if ray else contextlib.nullcontext():
        cluster.check_on_cluster(plan) if ray else check_cells(plan.cells)
        plan.path.mkdir(parents=True, exist_ok=True)
        with locked(plan.path):
            failures = cluster.run_on_cluster(plan, retry_errors) if ray else run_here(plan, retry_errors, on_progress)
            return _combined(plan, failures)


def _combined(plan: Plan, failures: dict[str, str]) -> Study:
    runs: dict[str, Results] = {}
    frames = []
    for cell in plan.cells:
        try:
            run = runs[cell.label] = load(cell_path(plan.path, cell.folder_name))
        except IpwError as error:
            failures.setdefault(cell.label, str(error))
            continue
        if not run.summary["statuses"]["ok"]:
            failures.setdefault(cell.label, "No query succeeded. Try --retry-errors.")
        own = {"cell": cell.label, "host": run.record["hardware"]["host"], "cpu": run.record["hardware"]["cpu"]}
        own |= {f"grid_{axis}": value for axis, value in cell.axes.items()}
        frames.append(run.queries.assign(**own)[[*own, *run.queries]])
    if not runs:
        return Study(plan.path, pd.DataFrame(), None, failures)
    queries, comparison = pd.concat(frames, ignore_index=True), compare([*runs.values()], labels=[*runs])
    write_table(plan.path, "queries", queries)
    write_comparison(comparison, page_path(plan.path))
    return Study(plan.path, queries, comparison, failures)
