"""A Shelly plug, relay or clamp meter of the second generation or later."""

import re

import httpx

from ipw.telemetry._meters.address import Address
from ipw.telemetry._meters.asking import OPENING_SECONDS, Site, at, chosen, login, machine_watts
from ipw.telemetry.sensors import Channel, Device

_FIELDS = {"switch": "apower", "pm1": "apower", "em1": "act_power", "em": "total_act_power"}
_OUTLET = re.compile(rf"({'|'.join(_FIELDS)}):\d+")


def find(address: Address) -> list[Channel]:
    """Its watts. They tell more than its counter, which moves only with each 3.6 J."""
    site = Site(address, httpx.DigestAuth(*known) if (known := login("shelly")) else None)
    url = site.url.copy_with(path=f"{site.url.path.partition('/rpc')[0].rstrip('/')}/rpc/Shelly.GetStatus")
    status = site.json(url, OPENING_SECONDS)
    fields = {name: _FIELDS[found[1]] for name in status if (found := _OUTLET.fullmatch(name))}
    outlet = chosen([name for name, field in fields.items() if at(status, name, field) is not None], address)
    machine_watts(status[outlet][fields[outlet]])
    step = address.step_seconds or 1
    device = Device(id="wall", kind="machine", source="power", name=f"Shelly {outlet}", tick_seconds=step)
    reads = {"watts": lambda: machine_watts(at(site.json(url), outlet, fields[outlet]))}
    return [Channel(device, reads, poll_seconds=0.25)]
