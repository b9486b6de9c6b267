"""What the commands that record have in common: progress while they run, and their last words."""

import contextlib
import logging
import sys
from collections.abc import Iterator

import typer

from ipw.cli._commands.report import show
from ipw.errors import IpwError
from ipw.report import ProgressDisplay
from ipw.runs import Outcome


@contextlib.contextmanager
def progress() -> Iterator[ProgressDisplay]:
    """A progress display. Whatever a tool prints meanwhile stays out of the results on standard output."""
    with contextlib.redirect_stdout(sys.stderr), ProgressDisplay() as display:
        yield display


def conclude(outcome: Outcome, as_json: bool) -> None:
    """Print the results and, for a run that was stopped, the command that resumes it."""
    if outcome.results:
        show(outcome.results, as_json)
    go_on = f"What finished is kept. To go on: {outcome.resume_command}"
    if isinstance(outcome.stopped_by, KeyboardInterrupt):
        logging.getLogger("ipw").info("Interrupted. %s", go_on)
        raise typer.Exit(130)
    if outcome.stopped_by:
        raise IpwError(f"{outcome.stopped_by}\n{go_on}")
    if outcome.results and not outcome.results.summary["statuses"]["ok"]:
        raise typer.Exit(1)
