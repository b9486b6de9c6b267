"""ipw run"""

import contextlib
import sys
from typing import Annotated, Any

import typer

from ipw._settings import RunConfig
from ipw.cli._commands.report import show
from ipw.cli._options import Json, with_flags


@with_flags(*reversed(RunConfig.__bases__))
def command(
    config: Annotated[str | None, typer.Option(metavar="FILE", help="A YAML file; flags override it.")] = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Ask an agent questions, and meter what each answer costs.

    \b
    Examples:
      ipw run
      ipw run --model ollama:qwen3:8b --dataset gsm8k --max-queries 100 --seed 1
    """
    from ipw._settings.file import resolve_config

    resolved = resolve_config(config, settings, as_flags=True)

    from ipw.report._progress import ProgressDisplay
    from ipw.runs._run import execute

    # Whatever a tool prints stays out of the results.
    with contextlib.redirect_stdout(sys.stderr), ProgressDisplay() as display:
        outcome = execute(resolved, display)
    show(outcome.results, as_json)
    if outcome.stopped_by:
        raise outcome.stopped_by
    if not outcome.results.summary["statuses"]["ok"]:
        raise typer.Exit(1)
