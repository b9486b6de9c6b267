"""An exporter's page of metrics: one of those that ipw knows, or any metric by name."""

import os
import re
from collections.abc import Callable, Generator
from typing import cast, get_args

import httpx
from prometheus_client.parser import text_string_to_metric_families

from ipw._records.sensors import Kind
from ipw.telemetry._meters import exporters
from ipw.telemetry._meters.address import Address, positive
from ipw.telemetry._meters.asking import OPENING_SECONDS, MeterError, Shared, Site, login, machine_watts
from ipw.telemetry._meters.exporters import Found, Page, values
from ipw.telemetry.sensors import Channel, Device

_EVERY_SECONDS = 0.5
# Where nothing says how often a metric moves. The readings show it if that is more often.
_LONGEST_STEP_SECONDS = 30


class _Bearer(httpx.Auth):
    def __init__(self, token: str) -> None:
        self._token = token

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = f"Bearer {self._token}"
        yield request


def find(address: Address) -> list[Channel]:
    """A channel for each device on the page."""
    token = os.environ.get("IPW_PROMETHEUS_TOKEN", "").strip()
    site = Site(address, _Bearer(token) if token else login("prometheus"))
    url = site.url.copy_with(path="/metrics") if site.url.path == "/" else site.url
    named = address.options.get("watts") or address.options.get("joules")
    if address.options and not named:
        raise MeterError("after the # it needs a metric, as in #watts=NAME or #joules=NAME")
    # Only these lines are parsed, of what may be thousands.
    lines = re.compile(rf"\n((?:{re.escape(named) if named else exporters.METRICS})[{{ ].*)")
    page = _parsed(lines, site.text(url, OPENING_SECONDS))
    if not (found := [_named(page, address)] if named else exporters.known(page)):
        raise MeterError(
            "it shows no energy of the DCGM exporter, Kepler or node_exporter (whose user must be able to read "
            "energy_uj). Name another metric, as in #watts=NAME or #joules=NAME"
        )
    live = any(own.step_seconds is None for own in found)
    latest = Shared(lambda: _parsed(lines, site.text(url)), _EVERY_SECONDS if live else 0.2, wait=live)
    return [_channel(own, page, latest, address.step_seconds, live) for own in found]


def _channel(found: Found, page: Page, latest: Callable[[], Page], step: float | None, live: bool) -> Channel:
    def read(page: Page) -> float:
        return (
            machine_watts(found.read(page)) if (found.kind, found.column) == ("machine", "watts") else found.read(page)
        )

    # --gpus may yet leave a GPU out.
    if found.kind != "gpu":
        read(page)
    device = Device(
        id=found.id,
        kind=found.kind,
        source="counter" if found.column == "joules" else "power",
        name=found.name,
        uuid=found.uuid,
        shared=found.shared,
        # A counter that is read as the page is made is as old as the request took.
        tick_seconds=step or found.step_seconds or 0.05,
    )
    # A reader that waits for the next page must be back before that comes.
    return Channel(device, {found.column: lambda: read(latest())}, poll_seconds=0.25 if live else 0.3)


def _parsed(lines: re.Pattern[str], text: str) -> Page:
    try:
        families = text_string_to_metric_families("\n".join(lines.findall(f"\n{text}")))
        return [sample for family in families for sample in family.samples]
    except (ValueError, LookupError):
        raise MeterError("its page is not in Prometheus's text format") from None


def _named(page: Page, address: Address) -> Found:
    labels = dict(address.options)
    column = "watts" if labels.get("watts") else "joules"
    metric, kind, summed = labels.pop(column), labels.pop("kind", "machine"), labels.pop("sum", "no") == "yes"
    scale = positive(labels, "scale", 1e9) or 1
    if kind not in get_args(Kind):
        raise MeterError(f"kind= takes one of {', '.join(get_args(Kind))}")
    count = len(values(page, metric, **labels))
    if count > 1 and not summed:
        telling = [name for name in page[0].labels if len({own.labels.get(name) for own in page}) > 1]
        raise MeterError(
            f"{metric} has {count} series, which may contain each other. "
            f"Choose one by a label, as in &{next(iter(telling), 'LABEL')}=VALUE, or add them up with &sum=yes"
        )

    def read(page: Page) -> float:
        if len(now := values(page, metric, **labels)) != count:
            raise MeterError(f"{metric} has {len(now)} series, and had {count}")
        return sum(now) * scale

    return Found("wall" if kind == "machine" else kind, cast(Kind, kind), metric, column, read, _LONGEST_STEP_SECONDS)
