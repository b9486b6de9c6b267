"""ipw run"""

from typing import Annotated, Any

import typer

from ipw._settings import RunConfig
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

    from ipw.cli._running import conclude, progress
    from ipw.runs import start

    with progress() as display:
        outcome = start(resolved, display)
    conclude(outcome, as_json)
