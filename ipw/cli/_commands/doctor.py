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
                f"  {device['watts']:.1f} W now, in steps of {device['step_seconds'] * 1000:.0f} ms. "
                f"Spans under {device['resolves_seconds'] * 1000:.0f} ms are interpolated."
            )
        if device["meter"]:
            lines.append(f"  Its clock is known to {device['clock_error_seconds'] * 1000:.1f} ms.")
    lines += [f"{name}: not available\n  {why}" for name, why in found["unavailable"].items()]
    lines += [f"Note: {warning}" for warning in found["warnings"]]
    lines.append("ipw's AMD and Apple sensors have not been run on the hardware. See docs/hardware.md.")
    print(inert("\n".join(lines)))
