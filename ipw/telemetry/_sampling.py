"""The sampler's process: finds and probes the sensors, then appends their raw readings to a file."""

import dataclasses
import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path
from typing import Any, TextIO

from ipw._child import Parent
from ipw._names import resolve
from ipw._settings.energy import EnergySettings
from ipw.errors import UsageError
from ipw.telemetry._poller import HEADER, Poller
from ipw.telemetry._probe import probe
from ipw.telemetry.sensors import _BUILT_IN
from ipw.telemetry.sensors._channel import Channel, UnavailableError

# Devices that are due this close together are read in one waking.
_TOGETHER_SECONDS = 0.002
_LAST_SECONDS = 1.5


def _channels(settings: EnergySettings, use_gpus: bool) -> tuple[list[Channel], dict[str, UnavailableError]]:
    """The channels to read, and why each other family is left out."""
    automatic = settings.sensors == ("auto",)
    channels: list[Channel] = []
    unavailable = {}
    for name in _BUILT_IN if automatic else sorted(dict.fromkeys(settings.sensors), key="estimate".__eq__):
        if name == "estimate" and any(channel.device.kind == "cpu" for channel in channels):
            continue
        try:
            found = resolve("sensor", name, _BUILT_IN)(settings)
        except UnavailableError as error:
            if not automatic:
                raise UsageError(f"{error}\nOr leave {name} out of --sensors.") from error
            unavailable[name] = error
        else:
            channels += [c for c in found if use_gpus or not automatic or c.device.kind != "gpu"]
    if settings.gpus and not any(channel.device.kind == "gpu" for channel in channels):
        raise UsageError(f"--gpus names GPUs, but none is read. {unavailable.get('nvml', 'Check --sensors.')}")
    if not channels:
        raise UsageError("--sensors names no sensor. See ipw list, or leave it out.")
    return channels, unavailable


def _sample(pollers: list[Poller], file: TextIO, parent: Parent) -> None:
    ended, started = math.inf, False

    def end() -> None:
        nonlocal ended
        ended = time.perf_counter()
        # A read that hangs in a driver must not keep the process alive.
        time.sleep(_LAST_SECONDS)
        os._exit(1)

    parent.when_gone(end)
    while (due := min(map(attrgetter("due"), pollers))) < math.inf:
        time.sleep(max(0, due - time.perf_counter()))
        if rows := "".join([poller.poll(ended) for poller in pollers if poller.due <= due + _TOGETHER_SECONDS]):
            file.write(rows)
        if not started and (started := all(poller.ready for poller in pollers)):
            parent.reply({})


def _main() -> None:
    parent = Parent()
    request = parent.request()
    given: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in request["settings"].items()}
    try:
        channels, unavailable = _channels(EnergySettings(**given), request["use_gpus"])
    except UsageError as error:
        parent.reply({"refusal": str(error)})
        return
    wanted = ("cpu", "gpu") if request["use_gpus"] else ("cpu",)
    with ThreadPoolExecutor(len(channels)) as pool:
        probed = list(pool.map(probe, channels))
    parent.reply(
        {
            "devices": [dataclasses.asdict(channel.device) for channel, _ in probed],
            "probe": {channel.device.id: found for channel, found in probed},
            "unavailable": {name: str(error) for name, error in unavailable.items()},
            "warnings": [str(error) for error in unavailable.values() if error.present in wanted]
            + [f"{channel.device.id}: {found['reason']}" for channel, found in probed if found.get("faulty")],
        }
    )
    request = parent.request()
    try:
        with Path(request["path"]).open("a", buffering=1) as file:
            file.write(HEADER)
            _sample([Poller(channel, request["anchor_seconds"]) for channel, _ in probed], file, parent)
    except OSError as error:
        sys.exit(f"cannot write {request['path']}: {error.strerror}")


if __name__ == "__main__":
    _main()
