"""ipw meter serve"""

import contextlib
from typing import Annotated, Any

import typer

from ipw._settings.energy import METER_PORT, EnergySettings, SensorSettings
from ipw._settings.field import checked
from ipw.cli._options import GroupedCommand, with_flags

command = typer.Typer(help="Meter this machine for a run on another.", rich_markup_mode=None)

_Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen. All but loopback need IPW_METER_TOKEN.")]
_Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")]
_Buffer = Annotated[int, typer.Option(min=1, max=1 << 22, metavar="N", help="Readings kept for a client that is away.")]


@command.command(cls=GroupedCommand)
@with_flags(SensorSettings)
def serve(host: _Host = "127.0.0.1", port: _Port = METER_PORT, buffer_kb: _Buffer = 32_000, **settings: Any) -> None:
    """Serve this machine's readings to ipw run --meter URL. Run it where the model runs."""
    from ipw.telemetry import serve_readings

    with contextlib.suppress(KeyboardInterrupt):
        serve_readings(checked(EnergySettings, settings, as_flags=True), host, port, buffer_kb * 1000)
