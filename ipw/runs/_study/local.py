"""Run a study's cells on this machine, pass by pass."""

import logging

from ipw.runs._runner import OnProgress
from ipw.runs._study.step import Step, advance

_log = logging.getLogger("ipw")


def run_here(steps: list[Step], on_progress: OnProgress) -> dict[str, str]:
    """Take the steps in order, and give the error of each cell that failed, by its label."""
    failures: dict[str, str] = {}
    for step in steps:
        if (label := step.placed.cell.label) not in failures:
            _log.info("%s", step)
            if failure := advance(step, step.placed.path, on_progress):
                _log.warning("%s failed: %s", label, failure)
                failures[label] = failure
    return failures
