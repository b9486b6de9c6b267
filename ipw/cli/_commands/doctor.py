"""ipw doctor"""

import json
from typing import Any

from ipw._settings.energy import DeviceSettings, EnergySettings
from ipw._settings.field import checked
from ipw._text import inert
from ipw.cli._options import Json, with_flags

_HOW = {
    "counter": "measured, by its energy counter",
    "power": "measured, by integrating power",
    "estimate": "estimated",
}


def _time(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


@with_flags(DeviceSettings)
def command(as_json: Json = False, **settings: Any) -> None:
    """Show what can be measured on this machine and how finely, and the remedy for what cannot."""
    from ipw.runs import examine

    found = examine(checked(EnergySettings, settings, as_flags=True))
    if as_json:
        print(json.dumps(found, indent=2))
        return
    lines = []
    for device in found["devices"]:
        lines.append(
            f"{device['id']} ({device['name']}): {'unknown' if device['watts'] is None else _HOW[device['source']]}"
        )
        lines.append(f"  {device['probe']['reason']}")
        if device["watts"] is not None and device["step_seconds"] and device["resolves_seconds"]:
            lines.append(
                f"  {device['watts']:.1f} W now, in steps of {_time(device['step_seconds'])}. "
                f"Spans under {_time(device['resolves_seconds'])} are interpolated."
            )
        if (least := device["least_run_seconds"] or 0) >= 1:
            lines.append(f"  For a total within 2%, a run must last {least:,.0f} s.")
        if device["meter"]:
            lines.append(f"  Its clock is known to {device['clock_error_seconds'] * 1000:.1f} ms.")
    lines += [f"{name}: not available\n  {why}" for name, why in found["unavailable"].items()]
    lines += [f"Note: {warning}" for warning in found["warnings"]]
    lines.append("ipw's AMD and Apple sensors have not been run on the hardware. See docs/hardware.md.")
    print(inert("\n".join(lines)))
