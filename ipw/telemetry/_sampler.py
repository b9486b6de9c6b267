"""Start and stop the sampler. It is a process of its own, since a tool that holds the GIL would stall a thread."""

import contextlib
import csv
import dataclasses
import logging
import os
import sys
import threading
from pathlib import Path
from typing import Any

from ipw._child import Child
from ipw._keeper import Keeper
from ipw._records.sensors import SensorFacts
from ipw._settings.energy import EnergySettings
from ipw.energy import Device, counted
from ipw.errors import IpwError
from ipw.telemetry._clock import ANCHOR_SECONDS, now
from ipw.telemetry._poller import HEADER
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
    """

    def __init__(
        self,
        settings: EnergySettings,
        *,
        use_gpus: bool = True,
        model_here: bool = False,
        recorded: list[str] | None = None,
    ) -> None:
        model_here |= not settings.meter
        use_gpus &= model_here or settings.gpus is not None
        self._followers: list[Follower] = []
        self.devices: list[Device] = []
        claimed: set[str] = set()
        hosts: dict[str, str | None] = {kernel(): None}
        with contextlib.ExitStack() as stack:
            for number, url in enumerate(settings.meter or (), 1):
                # Only a remote meter needs pydantic, which scripts/check_gpu does without.
                from ipw.telemetry._remote.link import Link

                link = stack.enter_context(contextlib.closing(Link(url)))
                self._followers.append(follower := Follower(link, f"meter{number}", claimed))
                stack.callback(follower.wait)
                claimed |= {f"{follower.about.kernel} cpu" for own in follower.devices if own.includes_cpu}
                beside = not model_here or follower.about.kernel == kernel()
                host = hosts.setdefault(follower.about.kernel, follower.name)
                self.devices += [
                    dataclasses.replace(own, beside_model=beside, host_meter=host) for own in follower.devices
                ]
            self._start_process(stack, outside=not {"auto", *_BUILT_IN}.issuperset(settings.sensors))
            request: dict[str, object] = {
                "names": settings.sensors,
                "offered": offered_by(settings),
                "use_gpus": use_gpus,
            }
            request["recorded"] = recorded
            meters = {"remote": [device.record() for device in self.devices], "claimed": [*claimed]}
            self.facts: SensorFacts = self._ask(request | meters | {"search_path": [*map(str, sys.path)]})
            self._open = stack.pop_all()
        self.devices += [dataclasses.replace(Device(**own), beside_model=model_here) for own in self.facts["devices"]]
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

    def watts(self, seconds: float = 2, devices: list[Device] | None = None) -> float | None:
        """The power of `devices`, or of all, in the last `seconds` or so."""
        with self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8192 * len(self.devices)))
            rows = list(csv.DictReader(file.read().decode().split("\n")[1:-1], HEADER.strip().split(",")))
        total, since = 0.0, now() - seconds
        ahead: dict[str | None, float] = {follower.name: follower.ahead_seconds for follower in self._followers}
        for device in counted(self.devices) if devices is None else devices:
            column = "watts" if device.source == "power" else "joules"
            own = [(float(r["unix"]), float(r[column])) for r in rows if r["device"] == device.id and r[column]]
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
        self._open.close()
