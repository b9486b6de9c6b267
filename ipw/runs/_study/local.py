"""Run a study's cells on this machine, pass by pass."""

import contextlib
import dataclasses
import logging
from pathlib import Path

from ipw.errors import IpwError
from ipw.runs._past import past_of
from ipw.runs._resume import go_on
from ipw.runs._run import start
from ipw.runs._runner import OnProgress
from ipw.runs._study.plan import Cell, Plan
from ipw.store import RunFolder, cell_path

_log = logging.getLogger("ipw")


def run_here(plan: Plan, retry_errors: bool, on_progress: OnProgress) -> dict[str, str]:
    """Do what is left, and give the error of each cell that failed, by its label."""
    failures: dict[str, str] = {}
    for repeat in range(max(cell.config.repeats for cell in plan.cells)):
        for cell in plan.order(repeat):
            path, passes = cell_path(plan.path, cell.folder_name), repeat + 1
            retry = retry_errors and passes == cell.config.repeats
            if cell.label not in failures and not is_done(path, passes, retry):
                _log.info("%s: pass %d of %d", cell.label, passes, cell.config.repeats)
                if failure := advance(cell, path, passes, retry, on_progress):
                    _log.warning("%s failed: %s", cell.label, failure)
                    failures[cell.label] = failure
    return failures


def is_done(path: Path, passes: int, retry_errors: bool) -> bool:
    """Whether the cell at `path` has its first `passes` passes. A damaged one is not done; running it says why."""
    with contextlib.suppress(IpwError):
        folder = RunFolder(path)
        return past_of(folder, retry_errors=retry_errors).has_passes(folder, passes) and not folder.lacks_verdicts()
    return False


def advance(cell: Cell, path: Path, passes: int, retry_errors: bool, on_progress: OnProgress = None) -> str | None:
    """Bring the cell's run up to `passes` passes. What goes wrong is returned, so that other cells go on."""
    try:
        with cell.server.running() if cell.server else contextlib.nullcontext():
            if path.exists():
                outcome = go_on(RunFolder(path), cell.settings, on_progress, retry_errors=retry_errors, passes=passes)
            else:
                config = dataclasses.replace(cell.config, output_dir=str(path.parent))
                outcome = start(config, on_progress, name=path.name, passes=passes)
        results = outcome.unwrapped()
    except Exception as error:
        return str(error) if isinstance(error, IpwError) else f"{type(error).__name__}: {error}"
    return None if results.summary["statuses"]["ok"] else f"Every query failed: {results.queries.error.iloc[0]}"
