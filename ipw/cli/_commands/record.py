"""ipw record"""

import logging
from typing import Annotated, Any

import typer

from ipw._settings import RunConfig
from ipw._settings.energy import EnergySettings
from ipw._settings.field import checked
from ipw._settings.model import ModelSettings
from ipw.cli._commands.report import VerdictMetric, Verdicts, show
from ipw.cli._options import Json, with_flags
from ipw.errors import IpwError


@with_flags(ModelSettings, EnergySettings)
def command(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND...", help="{base_url} in it becomes the proxy's address.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="What reports call the agent.")] = None,
    verdicts: Verdicts = None,
    verdict_metric: VerdictMetric = None,
    output_dir: Annotated[str, typer.Option(metavar="DIR", help="Where the run's folder is made.")] = "results",
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Meter the evaluation or the agent that you already have.

    The command runs once, with OPENAI_BASE_URL and OPENAI_API_KEY leading to a proxy before the model.

    \b
    Examples:
      ipw record --model ollama:qwen3:8b -- inspect eval my_task.py --model openai/qwen3:8b
      ipw record --model ollama:qwen3:8b --verdicts graded.csv -- python my_eval.py
    """
    config = checked(RunConfig, settings | {"output_dir": output_dir}, as_flags=True)

    from ipw.runs import record_command

    outcome = record_command(
        config, arguments or [], name=name, verdicts=verdicts, metric=verdict_metric, quiet=as_json
    )
    if outcome.results:
        show(outcome.results, as_json)
    kept = f"What was recorded is kept in {outcome.folder.path}."
    if isinstance(outcome.stopped_by, KeyboardInterrupt):
        logging.getLogger("ipw").info("Interrupted. %s", kept)
        raise typer.Exit(130)
    if outcome.stopped_by:
        raise IpwError(f"{outcome.stopped_by}\n{kept}")
    if outcome.results and not outcome.results.summary["statuses"]["ok"]:
        raise typer.Exit(1)
