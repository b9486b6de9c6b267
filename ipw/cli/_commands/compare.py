"""ipw compare"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from ipw._text import inert
from ipw.cli._options import Json, Metrics
from ipw.errors import UsageError

By = Annotated[Literal["joules", "dollars"], typer.Option(help="What a correct answer's cost is compared in.")]
Basis = Annotated[
    str | None,
    typer.Option(metavar="gpu,cpu,dram", help="Compare only these devices' joules, or those of the whole machine."),
]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="NAME", help="A name; give one for each run.")]
DriftFloor = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="How a run's joules vary between sittings. Default: 0.03; 0.05 if estimated."),
]


def command(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="The folders of two runs or more, or of a study.")
    ],
    by: By = "joules",
    basis: Basis = None,
    labels: Labels = None,
    metrics: Metrics = None,
    drift_floor: DriftFloor = None,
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
    """
    from ipw.cli._folders import default_page, runs_among

    folders, names = runs_among(runs)
    if len(folders) < 2:
        raise UsageError("A comparison needs the folders of two runs or more. For one run, use ipw report.")

    from ipw.analysis import compare
    from ipw.report import print_comparison, write_comparison

    comparison = compare(folders, labels=labels or names, by=by, basis=basis, drift_floor=drift_floor, metrics=metrics)
    page = output or default_page(runs)
    write_comparison(comparison, page)
    if as_json:
        print(json.dumps(comparison.to_dict() | {"page": str(page)}, indent=2))
    else:
        print_comparison(comparison)
        print(inert(f"Page: {page}"))
