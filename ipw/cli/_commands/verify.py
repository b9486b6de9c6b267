"""ipw verify"""

import json
from typing import Annotated, Any

import typer

from ipw._settings import RunConfig
from ipw._settings.energy import EnergySettings
from ipw._settings.field import checked
from ipw._settings.model import ModelSettings
from ipw.cli._options import Json, with_flags
from ipw.errors import UsageError

_Concurrency = Annotated[int, typer.Option(metavar="N", help="Calls at a time in the concurrency check; 1 skips it.")]
_Seconds = Annotated[float, typer.Option(metavar="S", help="About how long it takes.")]
_MOST_SECONDS = 86_400
# Unless --idle-seconds says otherwise, each rest is this part of the whole.
_REST = 1 / 40


@with_flags(ModelSettings, EnergySettings)
def command(concurrency: _Concurrency = 4, seconds: _Seconds = 120, as_json: Json = False, **settings: Any) -> None:
    """Test ipw's joules against this machine's own meter.

    The exit status is 3 if a check does not hold. Later runs of this model on this server and hardware cite the result.

    \b
    Example:
      ipw verify --base-url http://localhost:8080 --concurrency 8
    """
    if not 0 < seconds <= _MOST_SECONDS:
        raise UsageError(f"--seconds cannot be {seconds:g}. It should be above 0, and {_MOST_SECONDS} at most.")
    given = {"concurrency": concurrency, "idle_seconds": settings["idle_seconds"] or _REST * seconds}
    config = checked(RunConfig, settings | given, as_flags=True)

    from ipw.runs import as_text, verify

    result = verify(config, seconds)
    print(json.dumps(result, indent=2) if as_json else as_text(result))
    if result["holds"] is False:
        raise typer.Exit(3)
