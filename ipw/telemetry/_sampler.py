"""Start and stop the sampler. It is a process of its own, since a tool that holds the GIL would stall a thread."""

import contextlib
import dataclasses
import logging
import sys
import threading
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from ipw._child import Child
from ipw._keeper import Keeper
from ipw._records.sensors import SensorFacts
from ipw._settings.energy import EnergySettings
from ipw.energy import Device, counted, is_slow
from ipw.errors import IpwError, UsageError
from ipw.telemetry._clock import ANCHOR_SECONDS, now
from ipw.telemetry._meters.address import Address, address_of, hosts_of
from ipw.telemetry._meters.joining import Wanted
from ipw.telemetry._moves import latest, moves, wait_for_moves
from ipw.telemetry._remote.follower import Follower
from ipw.telemetry._remote.wire import kernel
from ipw.telemetry._sampling import offered_by
from ipw.telemetry.sensors import _BUILT_IN

# Only a `find` that hangs, or a read that hangs with the GIL held, takes this long.
MOST_WAIT_SECONDS = 120.0
_SLOW_SECONDS = 10.0


class Sampler:
    """Greets the meters and probes the sensors at once, and records from `start` until `close`.

    The model is taken to run on the meters' machines, if there are any, unless `model_here` says otherwise.
    `recorded` is the ids of the devices with which a resumed run began.
    Exporters and plugs see `this` machine or the model's `other` one, where `seen` tells; else their addresses do.
    """

    def __init__(
        self,
        settings: EnergySettings,
        *,
        use_gpus: bool = True,
        model_here: bool = False,
        recorded: list[str] | None = None,
        seen: Literal["this", "other"] | None = None,
    ) -> None:
        given = {f"meter{number}": meter for number, meter in enumerate(settings.meter or (), 1)}
        addresses = {name: address for name, meter in given.items() if (address := address_of(meter))}
        self._slow: list[Device] = []
        self._followers: list[Follower] = []
        self.devices: list[Device] = []
        claimed: set[str] = set()
        hosts: dict[str, str | None] = {kernel(): None}
        served: dict[str, str | None] = {}
        with contextlib.ExitStack() as stack:
            for name in (name for name in given if name not in addresses):
                # Only a remote meter needs pydantic, which scripts/check_gpu does without.
                from ipw.telemetry._remote.link import Link

                link = stack.enter_context(contextlib.closing(Link(given[name])))
                self._followers.append(follower := Follower(link, name, claimed))
                stack.callback(follower.wait)
                claimed |= {f"{follower.about.kernel} cpu" for own in follower.devices if own.includes_cpu}
                beside = not model_here or follower.about.kernel == kernel()
                host = hosts.setdefault(follower.about.kernel, follower.name)
                served[urlsplit(link.url).hostname or ""] = host
                self.devices += [
                    dataclasses.replace(own, beside_model=beside, host_meter=host) for own in follower.devices
                ]
            wanted = _placed(given, addresses, served, seen)
            model_here |= not served and not any(meter["host"] for meter in wanted)
            use_gpus &= model_here or settings.gpus is not None
            self._start_process(stack, outside=not {"auto", *_BUILT_IN}.issuperset(settings.sensors))
            request = {"names": settings.sensors, "offered": offered_by(settings), "use_gpus": use_gpus}
            meters = {"remote": [device.record() for device in self.devices], "claimed": [*claimed], "meters": wanted}
            self.facts: SensorFacts = self._ask(
                request | meters | {"recorded": recorded, "search_path": [*map(str, sys.path)]}
            )
            self._open = stack.pop_all()
        self.devices += [
            dataclasses.replace(own, beside_model=model_here == (own.host_meter is None))
            for own in (Device(**record) for record in self.facts["devices"])
        ]
        self.facts["devices"] = [device.record() for device in self.devices]
        for follower in self._followers:
            self.facts["probe"] |= follower.probe
            self.facts["warnings"] += map(str, follower.notes)
            self.facts["warning_records"] += [note.record() for note in follower.notes]

    def _start_process(self, stack: contextlib.ExitStack, *, outside: bool) -> None:
        # A sensor from outside may start programs, or hold the GIL so that its process cannot end by itself.
        keeper = stack.enter_context(contextlib.closing(Keeper())) if outside else None
        self._child = stack.enter_context(contextlib.closing(Child("The sampler", "ipw.telemetry._sampling")))
        self.pid = self._child.process.pid
        if keeper:
            keeper.watch(self.pid)

    def _ask(self, request: object) -> Any:
        limit = threading.Timer(MOST_WAIT_SECONDS, self._child.process.kill)
        slow = threading.Timer(_SLOW_SECONDS, logging.getLogger("ipw").info, ["Waiting for the sensors to answer."])
        limit.start()
        slow.start()
        began = now()
        try:
            return self._child.ask(request)
        except IpwError:
            if now() - began < MOST_WAIT_SECONDS - 0.1:
                raise
            raise IpwError(
                f"The sensors gave no answer in {MOST_WAIT_SECONDS:g} s. Leave the one that hangs out of --sensors."
            ) from None
        finally:
            limit.cancel()
            slow.cancel()

    def start(self, path: Path) -> None:
        """Append to `path`. Every device has a reading when this returns."""
        self._path = path
        self._ask({"path": str(path), "anchor_seconds": ANCHOR_SECONDS})
        for follower in self._followers:
            follower.start(path)
        self._slow = [own for own in self.devices if is_slow(own) and own.source == "power" and not own.meter]

    def watts(self, seconds: float = 2, devices: list[Device] | None = None) -> float | None:
        """The power of `devices`, or of all, in the last `seconds` or so."""
        total, since = 0.0, now() - seconds
        ahead: dict[str | None, float] = {follower.name: follower.ahead_seconds for follower in self._followers}
        wanted = counted(self.devices) if devices is None else devices
        for device, own in latest(self._path, wanted, len(self.devices)).items():
            column = "watts" if device.source == "power" else "joules"
            if column == "joules" and is_slow(device):
                own = moves(own)[-2:]
            else:
                own = [reading for reading in own if reading[0] - ahead.get(device.meter, 0) > since]
            if len(own) < 2 or (column == "joules" and own[-1][1] < own[0][1]):
                return None
            total += own[-1][1] if column == "watts" else (own[-1][1] - own[0][1]) / (own[-1][0] - own[0][0])
        return total

    def failure(self) -> str | None:
        """Why the sampler has ended or a meter is given up, or None while all is well."""
        return self._child.failure() or next(filter(None, (follower.failure for follower in self._followers)), None)

    def close(self) -> None:
        """Take a last reading of every device, and end the process. A meter that is away gets a little time."""
        for follower in self._followers:
            follower.end()
        slow, self._slow = self._slow, []
        with self._open:
            if slow:
                wait_for_moves(self._path, slow, len(self.devices), self._child.failure)


def _placed(
    given: dict[str, str], addresses: dict[str, Address], served: dict[str, str | None], seen: str | None
) -> list[Wanted]:
    """A plug's address does not tell which machine it feeds, so that is taken to be the model's."""
    if len({(own.kind, own.url.rstrip("/"), *own.options.items()) for own in addresses.values()}) < len(addresses):
        raise UsageError("--meter names one meter twice, so it would count twice. Leave one out.")
    hosts = dict.fromkeys(addresses) if seen == "this" else hosts_of(addresses, served)
    wall = next(filter(None, [*served.values(), *hosts.values()]), None) if seen != "this" else None
    if seen == "other" and not wall and not hosts and not served:
        wall = next(iter(addresses), None)
    return [
        {"name": name, "given": given[name], "host": hosts.get(name, wall), "wall_host": wall} for name in addresses
    ]
