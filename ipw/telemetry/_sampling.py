"""The sampler's process: finds and probes the sensors, then appends their raw readings to a file."""

import dataclasses
import math
import os
import sys
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path
from typing import Any, TextIO

from ipw._child import Parent
from ipw._parts import resolve
from ipw._settings.energy import EnergySettings
from ipw.errors import UsageError
from ipw.telemetry._poller import HEADER, Poller
from ipw.telemetry._probe import probe
from ipw.telemetry._remote.wire import claim_of, kernel
from ipw.telemetry.sensors import _BUILT_IN
from ipw.telemetry.sensors._channel import Channel, UnavailableError

# Devices that are due this close together are read in one waking.
_TOGETHER_SECONDS = 0.002
_LAST_SECONDS = 1.5


def open_sensors(
    settings: EnergySettings, use_gpus: bool, claimed: Collection[str] = ()
) -> tuple[list[Channel], dict[str, Any]]:
    """The probed channels, and what a run stores of them. Devices that a meter has `claimed` are left to it."""
    channels, unavailable = find_channels(settings, use_gpus)
    channels = [channel for channel in channels if not claimed or claim_of(kernel(), channel.device) not in claimed]
    wanted = ("cpu", "gpu") if use_gpus else ("cpu",)
    with ThreadPoolExecutor(len(channels) or 1) as pool:
        probed = list(pool.map(probe, channels))
    return [channel for channel, _ in probed], {
        "devices": [dataclasses.asdict(channel.device) for channel, _ in probed],
        "probe": {channel.device.id: found for channel, found in probed},
        "unavailable": {name: str(error) for name, error in unavailable.items()},
        "warnings": [str(error) for error in unavailable.values() if error.present in wanted]
        + [f"{channel.device.id}: {found['reason']}" for channel, found in probed if found.get("faulty")],
    }


def find_channels(settings: EnergySettings, use_gpus: bool) -> tuple[list[Channel], dict[str, UnavailableError]]:
    """The channels to read, and why each other family is left out."""
    automatic = settings.sensors == ("auto",)
    channels: list[Channel] = []
    unavailable = {}
    for name in _BUILT_IN if automatic else sorted(dict.fromkeys(settings.sensors), key="estimate".__eq__):
        kinds = {channel.device.kind for channel in channels}
        # Beside an NVIDIA card, an AMD GPU is most often the one inside the CPU.
        if (name == "estimate" and "cpu" in kinds) or (name == "amd" and automatic and "gpu" in kinds):
            continue
        try:
            found = resolve("sensor", name)(settings)
        except UnavailableError as error:
            if not automatic:
                raise UsageError(f"{error}\nOr leave {name} out of --sensors.") from error
            unavailable[name] = error
        else:
            channels += [c for c in found if use_gpus or not automatic or c.device.kind != "gpu"]
    if settings.gpus and not any(channel.device.kind == "gpu" for channel in channels):
        why = next((e for e in unavailable.values() if e.present == "gpu"), unavailable.get("nvml", "Check --sensors."))
        why = "For a meter's GPUs, give it to ipw meter serve." if settings.meter else why
        raise UsageError(f"--gpus names GPUs, but none is read. {why}")
    if not channels and not settings.meter:
        raise UsageError("--sensors names no sensor. See ipw list, or leave it out.")
    return channels, unavailable


def sample(
    pollers: list[Poller],
    write: Callable[[str], object],
    on_ready: Callable[[], object],
    ended: Callable[[], float] = lambda: math.inf,
) -> None:
    """Write rows until each device has its last one. `ended` gives the time at which the work did."""
    started = False
    while (due := min(map(attrgetter("due"), pollers))) < math.inf:
        time.sleep(max(0, due - time.perf_counter()))
        if rows := "".join([poller.poll(ended()) for poller in pollers if poller.due <= due + _TOGETHER_SECONDS]):
            write(rows)
        if not started and (started := all(poller.ready for poller in pollers)):
            on_ready()


def _record(pollers: list[Poller], file: TextIO, parent: Parent) -> None:
    ended = math.inf

    def end() -> None:
        nonlocal ended
        ended = time.perf_counter()
        # A read that hangs in a driver must not keep the process alive.
        time.sleep(_LAST_SECONDS)
        os._exit(1)

    if pollers:
        parent.when_gone(end)
        sample(pollers, file.write, lambda: parent.reply({}), lambda: ended)
    else:
        parent.reply({})
        parent.request()


def _main() -> None:
    parent = Parent()
    request = parent.request()
    given: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in request["settings"].items()}
    try:
        channels, facts = open_sensors(EnergySettings(**given), request["use_gpus"], request["claimed"])
    except UsageError as error:
        parent.reply({"refusal": str(error)})
        return
    parent.reply(facts)
    request = parent.request()
    try:
        with Path(request["path"]).open("a", buffering=1) as file:
            file.write(HEADER)
            _record([Poller(channel, request["anchor_seconds"]) for channel in channels], file, parent)
    except OSError as error:
        sys.exit(f"cannot write {request['path']}: {error.strerror}")


if __name__ == "__main__":
    _main()
