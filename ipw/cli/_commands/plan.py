"""ipw plan"""

import json
from typing import Annotated, Any

import typer

from ipw._settings import RunConfig
from ipw.cli._options import ElectricityPrice, Json, with_flags
from ipw.errors import IpwError, UsageError

_Within = Annotated[float, typer.Option(metavar="SHARE", help="How far the 95% interval may reach. Default: 0.1.")]
_Pilot = Annotated[int | None, typer.Option(metavar="N", help="Questions in the pilot. Default: 30, or 4 a slot.")]


@with_flags(*reversed(RunConfig.__bases__))
def command(
    file: Annotated[str | None, typer.Argument(help="The YAML file of a study, or of a run.")] = None,
    config: Annotated[str | None, typer.Option(metavar="FILE", help="The same, as ipw run takes it.")] = None,
    within: _Within = 0.1,
    pilot: _Pilot = None,
    electricity_price: ElectricityPrice = None,
    as_json: Json = False,
    **settings: Any,
) -> None:
    """Forecast a run's or a study's time, energy and dollars from a short pilot.

    \b
    Examples:
      ipw plan --model ollama:qwen3:8b --dataset gsm8k --within 0.05
      ipw plan configs/study.yaml
    """
    if file and config:
        raise UsageError(f"{file} and --config {config} each name the settings. Give one of them.")

    from ipw.cli._running import progress
    from ipw.report import forecast_as_text
    from ipw.runs import Planner

    with progress() as display:
        forecast = Planner(within, pilot, electricity_price, display).forecast(file or config, settings, as_flags=True)
    print(json.dumps(forecast, indent=2) if as_json else forecast_as_text(forecast))
    if failures := forecast["failures"]:
        causes = "".join(f"\n{label}: {cause}" for label, cause in failures.items())
        raise IpwError(f"These cells have no forecast. Mend them and run this again.{causes}")
