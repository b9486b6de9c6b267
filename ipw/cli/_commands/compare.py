"""ipw compare"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from ipw._text import inert
from ipw.cli._options import ElectricityPrice, Json, Metrics
from ipw.errors import UsageError

By = Annotated[
    Literal["joules", "dollars", "tokens"], typer.Option(help="What a correct answer's cost is compared in.")
]
Basis = Annotated[
    str | None,
    typer.Option(metavar="gpu,cpu,dram", help="Compare only these devices' joules, or those of the whole machine."),
]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="NAME", help="A name; give one for each run.")]
DriftFloor = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="How a run's joules vary between sittings. Default: 0.03; 0.05 if estimated."),
]
FailAbove = Annotated[
    float | None,
    typer.Option(
        metavar="RATIO", help="Exit with 3 if the second run is shown to cost more than this times the first."
    ),
]
FailAccuracyDrop = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Exit with 3 if its accuracy is shown to be lower by more than this."),
]
Markdown = Annotated[bool, typer.Option("--markdown", help="Print the result as Markdown, for a pull request.")]


def command(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="The folders of two runs or more, or of a study.")
    ],
    by: By = "joules",
    basis: Basis = None,
    electricity_price: ElectricityPrice = None,
    labels: Labels = None,
    metrics: Metrics = None,
    drift_floor: DriftFloor = None,
    fail_above: FailAbove = None,
    fail_accuracy_drop: FailAccuracyDrop = None,
    markdown: Markdown = False,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The page. Default: comparison.html beside the first run, or in the study."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say which run is cheaper for each correct answer, or that the data cannot tell.

    \b
    Examples:
      ipw compare results/*
      ipw compare results/A results/B --label small --label large --basis gpu
      ipw compare BASE NEW --by tokens --fail-above 1.1 --fail-accuracy-drop 0.05
    """
    from ipw.cli._folders import default_page, runs_among

    if markdown and as_json:
        raise UsageError("--markdown and --json each take standard output. Give one of them.")
    folders, names = runs_among(runs)
    if len(folders) < 2:
        raise UsageError("A comparison needs the folders of two runs or more. For one run, use ipw report.")

    from ipw.analysis import compare
    from ipw.report import print_comparison, print_gate, pull_request, write_comparison

    comparison = compare(
        folders,
        labels=labels or names,
        by=by,
        basis=basis,
        metrics=metrics,
        drift_floor=drift_floor,
        electricity_price=electricity_price,
        fail_above=fail_above,
        fail_accuracy_drop=fail_accuracy_drop,
    )
    # A base may be kept in a repository, which a gate should leave as it is.
    page = output or default_page(runs[::-1] if comparison.gate else runs)
    write_comparison(comparison, page)
    if as_json:
        print(json.dumps(comparison.to_dict() | {"page": str(page)}, indent=2))
    elif markdown:
        print(pull_request(comparison), end="")
    else:
        print_comparison(comparison)
        print(inert(f"Page: {page}"))
        print_gate(comparison)
    if comparison.gate and comparison.gate["holds"] is False:
        raise typer.Exit(3)
