"""A server's own controller, such as iDRAC, iLO or OpenBMC."""

import contextlib
import re
from typing import Any

import httpx

from ipw.telemetry._meters.address import Address
from ipw.telemetry._meters.asking import OPENING_SECONDS, MeterError, Site, at, login, machine_watts
from ipw.telemetry.sensors import Channel, Device

_MOST_CHASSIS = 64


def find(address: Address) -> list[Channel]:
    """The watts of the chassis that the address names, or else of the one that holds the computer."""
    site = Site(address, login("redfish"))
    chassis = site.url if re.search(r"/Chassis/[^/]", site.url.path) else _chassis(site)
    if not (url := _source(site, chassis, site.json(chassis, OPENING_SECONDS))):
        raise MeterError("that chassis reports no watts")
    step = address.step_seconds or 20
    device = Device(id="wall", kind="machine", source="power", name="Redfish chassis", tick_seconds=step)
    return [Channel(device, {"watts": lambda: _watts(site.json(url))}, poll_seconds=1 if step > 4 else 0.25)]


def _watts(reply: dict[str, Any]) -> float:
    # Later entries of PowerControl are parts of the first, such as its CPUs.
    older = at(reply, "PowerControl", 0, "PowerConsumedWatts")
    return machine_watts(at(reply, "PowerWatts", "Reading") if older is None else older)


def _linked(site: Site, link: object) -> httpx.URL | None:
    """Only a path is followed, since the login goes along."""
    path = at(link, "@odata.id")
    return (
        site.url.copy_with(path=path) if isinstance(path, str) and re.fullmatch(r"(?a)(/[\w.:%~-]+)+/?", path) else None
    )


def _source(site: Site, url: httpx.URL, resource: dict[str, Any]) -> httpx.URL | None:
    """Where the watts are: in the resource itself, or behind one of its links."""
    with contextlib.suppress(MeterError):
        _watts(resource)
        return url
    for name in ("Power", "EnvironmentMetrics"):
        if linked := _linked(site, resource.get(name)):
            with contextlib.suppress(MeterError):
                _watts(site.json(linked, OPENING_SECONDS))
                return linked
    return None


def _chassis(site: Site) -> httpx.URL:
    root = site.url.path.partition("/redfish")[0].rstrip("/")
    members = site.json(site.url.copy_with(path=f"{root}/redfish/v1/Chassis"), OPENING_SECONDS).get("Members")
    links = [_linked(site, member) for member in (members[:_MOST_CHASSIS] if isinstance(members, list) else ())]
    every = {url: site.json(url, OPENING_SECONDS) for url in links if url}
    computers = [url for url, chassis in every.items() if at(chassis, "Links", "ComputerSystems")]
    metered = [url for url in computers or every if _source(site, url, every[url])]
    if not metered:
        raise MeterError("it lists no chassis of its own that reports watts")
    if len(metered) > 1:
        raise MeterError(f"several chassis report watts: end the address in {' or '.join(u.path for u in metered[:4])}")
    return metered[0]
