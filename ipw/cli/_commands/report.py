"""ipw report"""

import contextlib
import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ipw.cli._commands.export import CarbonIntensity
from ipw.cli._options import Json

if TYPE_CHECKING:
    from ipw.analysis import Results


def command(
    run: Annotated[str, typer.Argument(help="A run's folder.")],
    query: Annotated[str | None, typer.Option(metavar="ID", help="Show this query's steps instead.")] = None,
    carbon_intensity: CarbonIntensity = None,
    scorer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score the stored replies again. Earlier verdicts are kept.")
    ] = None,
    judge_model: Annotated[str | None, typer.Option(metavar="SPEC", help="The model of the judge scorer.")] = None,
    judge_base_url: Annotated[str | None, typer.Option(metavar="URL", help="The judge's server.")] = None,
    as_json: Json = False,
) -> None:
    """Rebuild a run's tables, summary and page from what it recorded."""
    from ipw.analysis import load
    from ipw.report import rebuild
    from ipw.store import RunFolder

    folder = RunFolder(run)
    if scorer or judge_model:
        from ipw.runs import score_again

        # What a scorer prints stays out of the results.
        with contextlib.redirect_stdout(sys.stderr):
            score_again(folder, scorer, judge_model, judge_base_url)
    if query is None:
        show(rebuild(folder, carbon_intensity), as_json, breakdowns=True)
    else:
        # Looking at a query writes nothing, unless new verdicts have made the tables stale.
        _show_query(rebuild(folder) if scorer or judge_model else load(run), query, as_json)


def show(results: "Results", as_json: bool, *, breakdowns: bool = False) -> None:
    """Print a run's summary, for a person or for a program."""
    from ipw.report import print_summary

    if as_json:
        print(json.dumps(results.summary | {"path": str(results.path)}, indent=2))
    else:
        print_summary(results, breakdowns=breakdowns)


def _show_query(results: "Results", query_id: str, as_json: bool) -> None:
    from ipw.analysis import stories_of
    from ipw.report import print_query

    stories = stories_of(results, query_id)
    if as_json:
        print(json.dumps(stories, indent=2))
    else:
        for story in stories:
            print_query(story)
