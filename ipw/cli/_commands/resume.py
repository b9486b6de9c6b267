"""ipw resume"""

from typing import Annotated

import typer

from ipw.cli._options import Json


def command(
    run: Annotated[str, typer.Argument(help="A run's folder.")],
    retry_errors: Annotated[
        bool, typer.Option("--retry-errors", help="Also ask the queries that the model failed.")
    ] = False,
    max_queries: Annotated[
        str | None, typer.Option(metavar="N", help="Extend the run to this many questions; only new ones are asked.")
    ] = None,
    repeats: Annotated[str | None, typer.Option(metavar="K", help="Extend the run to this many passes.")] = None,
    max_cost: Annotated[str | None, typer.Option(metavar="USD", help="A new limit for the whole run.")] = None,
    wait_for_server: Annotated[
        str | None, typer.Option(metavar="S", help="Seconds to wait, unmetered, for a server that is down.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="The run's YAML file, if it held keys; those are not stored.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Go on with a run that was stopped, or extend it. Finished queries are kept."""
    from ipw.store import RunFolder

    folder = RunFolder(run)

    from ipw.cli._running import conclude, progress
    from ipw.runs import go_on

    with progress() as display:
        settings = {"max_cost": max_cost, "wait_for_server": wait_for_server}
        settings |= {"max_queries": max_queries, "repeats": repeats}
        outcome = go_on(folder, settings, display, config_file=config, retry_errors=retry_errors)
    conclude(outcome, as_json)
