"""ipw export"""

from pathlib import Path
from typing import Annotated

import typer

from ipw._text import inert
from ipw.cli._commands.compare import Basis, By, DriftFloor, Labels
from ipw.cli._options import ElectricityPrice, Metrics
from ipw.errors import UsageError

CarbonIntensity = Annotated[float | None, typer.Option(metavar="G", help="Grams of CO2e for each kWh; adds CO2e.")]


def command(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="A run's folder, several to compare, or a study's.")
    ],
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="markdown, latex, plots, perfetto, otlp, share or gaia; repeat for more. "
            "Default: all that apply, except otlp.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A folder; for one format, its own path. Default: RUN/export.")
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenTelemetry collector that --format otlp sends to.")
    ] = None,
    repeat: Annotated[int, typer.Option(metavar="N", min=0, help="The pass that a GAIA submission takes.")] = 0,
    carbon_intensity: CarbonIntensity = None,
    electricity_price: ElectricityPrice = None,
    by: By = "joules",
    basis: Basis = None,
    labels: Labels = None,
    metrics: Metrics = None,
    drift_floor: DriftFloor = None,
) -> None:
    """Write tables, plots, a trace, a GAIA submission, or a copy that may be shared.

    \b
    Examples:
      ipw export results/RUN
      ipw export results/RUN --format share --output public/run
      ipw export results/RUN --format otlp --endpoint http://localhost:4318
      ipw export results/A results/B --format latex --output table.tex
    """
    from ipw.analysis import compare, load, with_carbon, with_electricity
    from ipw.cli._folders import runs_among
    from ipw.report import export

    folders, names = runs_among(runs)
    loaded = [with_electricity(with_carbon(load(run), carbon_intensity), electricity_price) for run in folders or runs]
    if len(loaded) == 1 and (by != "joules" or basis or labels or metrics or drift_floor is not None):
        raise UsageError(
            "--by, --basis, --label, --metric and --drift-floor are for a comparison. Name two runs or more."
        )
    source = (
        compare(loaded, labels=labels or names, by=by, basis=basis, drift_floor=drift_floor, metrics=metrics)
        if loaded[1:]
        else loaded[0]
    )
    for path in export(source, formats or (), output and output.expanduser(), repeat, endpoint):
        print(inert(path))
