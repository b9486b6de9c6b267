"""ipw report"""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from ipw.cli._options import Json

if TYPE_CHECKING:
    from ipw.analysis._results import Results


def command(run: Annotated[str, typer.Argument(help="A run's folder.")], as_json: Json = False) -> None:
    """Rebuild a run's tables and summary from what it recorded."""
    from ipw.report._files import rebuild
    from ipw.store._folder import RunFolder

    show(rebuild(RunFolder(run)), as_json)


def show(results: "Results", as_json: bool) -> None:
    """Print a run's summary, for a person or for a program."""
    from ipw.report._terminal import print_summary

    if as_json:
        print(json.dumps(results.summary | {"path": str(results.path)}, indent=2))
    else:
        print_summary(results)
