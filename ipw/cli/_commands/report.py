"""ipw report"""

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ipw._text import inert
from ipw.cli._commands.export import CarbonIntensity
from ipw.cli._options import ElectricityPrice, Json
from ipw.errors import UsageError

if TYPE_CHECKING:
    from ipw.analysis import Comparison, Results

Verdicts = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", help="lm-eval's or Harbor's output, or a table with correct, and query_id or question."
    ),
]
VerdictMetric = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which score is the verdict, where a harness gives several.")
]


def command(
    run: Annotated[str, typer.Argument(help="A run's folder, or a study's.")],
    query: Annotated[str | None, typer.Option(metavar="ID", help="Show this query's steps instead.")] = None,
    carbon_intensity: CarbonIntensity = None,
    electricity_price: ElectricityPrice = None,
    scorer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score the stored replies again. Earlier verdicts are kept.")
    ] = None,
    judge_model: Annotated[str | None, typer.Option(metavar="SPEC", help="The model of the judge scorer.")] = None,
    judge_base_url: Annotated[str | None, typer.Option(metavar="URL", help="The judge's server.")] = None,
    verdicts: Verdicts = None,
    verdict_metric: VerdictMetric = None,
    as_json: Json = False,
) -> None:
    """Rebuild a run's or a study's tables, summary and page from what it recorded."""
    from ipw.analysis import load
    from ipw.cli._folders import cells_of
    from ipw.report import rebuild
    from ipw.store import RunFolder, is_study, locked

    path, scores = Path(run).expanduser(), bool(scorer or judge_model)
    # Looking at a query writes nothing, unless new verdicts have made the tables stale.
    writes = query is None or scores or bool(verdicts or verdict_metric)
    if (verdicts or verdict_metric) and (scores or is_study(path)):
        raise UsageError("--verdicts and --verdict-metric take one run, and no --scorer or --judge-model.")

    def results_of(folder: RunFolder) -> "Results":
        if verdicts or verdict_metric or folder.has_calls():
            from ipw.runs import bring_up_to_date

            bring_up_to_date(folder, verdicts, verdict_metric)
        if scores:
            from ipw.runs import score_again

            # What a scorer prints stays out of the results.
            with contextlib.redirect_stdout(sys.stderr):
                score_again(folder, scorer, judge_model, judge_base_url)
        return rebuild(folder, carbon_intensity, electricity_price) if writes else load(folder.path)

    if not is_study(path):
        results = results_of(RunFolder(run))
        show(results, as_json, breakdowns=True) if query is None else _show_query(results, query, as_json)
        return

    from ipw.runs import combine

    with locked(path) if writes else contextlib.nullcontext():
        cells = {label: results_of(RunFolder(folder)) for label, folder in cells_of(path).items()}
        comparison = combine(path, {}).comparison if writes else None
    if query is not None:
        _show_cells_query(cells, query, as_json)
    elif comparison:
        _show_study(comparison, path, as_json)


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


def _show_study(comparison: "Comparison", path: Path, as_json: bool) -> None:
    from ipw.report import print_comparison
    from ipw.store import page_path

    if as_json:
        print(json.dumps(comparison.to_dict() | {"page": str(page_path(path)), "path": str(path)}, indent=2))
    else:
        print_comparison(comparison)
        print(inert(f"Results: {path}"))


def _show_cells_query(cells: dict[str, "Results"], query_id: str, as_json: bool) -> None:
    from ipw.analysis import stories_of

    asked = {label: results for label, results in cells.items() if (results.queries.query_id == query_id).any()}
    if not asked:
        raise UsageError(f"No cell has a query {query_id!r}. The study's queries.csv has the ids.")
    if as_json:
        print(json.dumps({label: stories_of(results, query_id) for label, results in asked.items()}, indent=2))
    else:
        for label, results in asked.items():
            print(inert(f"Cell {label}"))
            _show_query(results, query_id, False)
