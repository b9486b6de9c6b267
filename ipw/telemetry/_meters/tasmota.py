"""A plug that runs Tasmota."""

from typing import Any
from urllib.parse import quote, urlencode

from ipw.telemetry._meters.address import Address
from ipw.telemetry._meters.asking import OPENING_SECONDS, Site, at, chosen, login, machine_watts
from ipw.telemetry.sensors import Channel, Device


def find(address: Address) -> list[Channel]:
    """Its watts. Its counter moves only with each 3,600 J, which is more than most queries take."""
    site, known = Site(address), login("tasmota")
    query = ({"user": known[0], "password": known[1]} if known else {}) | {"cmnd": "Status 8"}
    path = f"{site.url.path.rstrip('/').removesuffix('/cm')}/cm"
    url = site.url.copy_with(path=path, query=urlencode(query, quote_via=quote).encode())

    def outlets(reply: dict[str, Any]) -> dict[str, object]:
        if "password" in str(reply.get("WARNING")):
            raise site.refusal()
        power = at(reply, "StatusSNS", "ENERGY", "Power")
        each = power if isinstance(power, list) else [power] * (power is not None)
        return {str(number): watts for number, watts in enumerate(each, 1)}

    first = outlets(site.json(url, OPENING_SECONDS))
    machine_watts(first[outlet := chosen(list(first), address)])
    step = address.step_seconds or 1
    device = Device(id="wall", kind="machine", source="power", name=f"Tasmota outlet {outlet}", tick_seconds=step)
    return [Channel(device, {"watts": lambda: machine_watts(outlets(site.json(url)).get(outlet))}, poll_seconds=0.25)]
