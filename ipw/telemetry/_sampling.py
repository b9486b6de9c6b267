"""The sampler's process: finds the sensors, then appends their raw readings to a file."""

import dataclasses
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from ipw._child import Parent
from ipw._names import resolve
from ipw._settings.energy import EnergySettings
from ipw.errors import UsageError
from ipw.telemetry.sensors import _BUILT_IN
from ipw.telemetry.sensors._channel import Channel, UnavailableError

COLUMNS = ("joules", "watts", "utilization", "memory_bytes", "temperature_c")


def _channels(settings: EnergySettings, use_gpus: bool) -> tuple[list[Channel], dict[str, str]]:
    """The channels to read, and why each other family is left out."""
    automatic = settings.sensors == ("auto",)
    channels: list[Channel] = []
    unavailable = {}
    for name in _BUILT_IN if automatic else dict.fromkeys(settings.sensors):
        if name == "estimate" and any(channel.device.kind == "cpu" for channel in channels):
            continue
        try:
            found = resolve("sensor", name, _BUILT_IN)(settings)
        except UnavailableError as error:
            if not automatic:
                raise UsageError(f"{error}\nOr leave {name} out of --sensors.") from error
            unavailable[name] = str(error)
        else:
            channels += [c for c in found if use_gpus or not automatic or c.device.kind != "gpu"]
    if settings.gpus and not any(channel.device.kind == "gpu" for channel in channels):
        raise UsageError(f"--gpus names GPUs, but none is read. {unavailable.get('nvml', 'Check --sensors.')}")
    return channels, unavailable


def _cell(read: Callable[[], float] | None) -> str:
    try:
        return repr(read()) if read else ""
    except Exception:
        return ""


def _sample(channels: list[Channel], file: TextIO, anchor: float, started: Any, ended: threading.Event) -> None:
    due = dict.fromkeys(range(len(channels)), time.perf_counter())
    while due:
        index = min(due, key=due.__getitem__)
        channel = channels[index]
        time.sleep(max(0, due[index] - time.perf_counter()))
        is_last, unix = ended.is_set(), anchor + time.perf_counter()
        file.write(f"{unix:.6f},{channel.device.id},{','.join(_cell(channel.reads.get(c)) for c in COLUMNS)}\n")
        due[index] += channel.period_seconds
        if is_last:
            del due[index]
        if started and index == len(channels) - 1:
            started = started()


def _main() -> None:
    parent = Parent()
    request = parent.request()
    given: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in request["settings"].items()}
    settings = EnergySettings(**given)
    try:
        channels, unavailable = _channels(settings, request["use_gpus"])
    except UsageError as error:
        parent.reply({"refusal": str(error)})
        return
    parent.reply({"devices": [dataclasses.asdict(c.device) for c in channels], "unavailable": unavailable})
    request, ended = parent.request(), threading.Event()
    parent.when_gone(ended.set)
    with Path(request["path"]).open("a", buffering=1) as file:
        file.write(f"unix,device,{','.join(COLUMNS)}\n")
        _sample(channels, file, request["anchor_seconds"], lambda: parent.reply({}), ended)


if __name__ == "__main__":
    _main()
