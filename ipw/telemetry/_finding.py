"""Turn the names in --sensors into devices that can be read, and refuse what would spoil a recording."""

import contextlib
import inspect
import re
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from typing import TypedDict, get_args

from ipw import _parts
from ipw._records.meterless import NO_NUMBER
from ipw._records.sensors import Kind
from ipw._text import inert
from ipw.energy import Device
from ipw.errors import UsageError
from ipw.telemetry._reader import Reader, cause_of, shown
from ipw.telemetry.sensors import _BUILT_IN
from ipw.telemetry.sensors._channel import Channel, NotedChannel, UnavailableError, UnreadError

# These, followed by `_joules`, are already columns or figures of the summary.
_TAKEN = re.compile(r"lm|tool|overhead|prefill|decode|measured|estimated|seen|query|interrupted|between|meter\d+_.*")
# What these find comes and goes, as a battery does, and older runs were made without them.
_OPTIONAL = ("hwmon", "battery")


class MeterlessError(UnavailableError):
    """A device of one of ipw's own sensors that gives no number."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(f"{NO_NUMBER} ({reader.why_it_fails()}).")
        self.reader = reader


class Offered(TypedDict):
    """The settings that a sensor's `find` may name."""

    gpus: Sequence[str] | None
    cpu_idle_watts: float | None
    cpu_busy_watts: float | None
    powercap_dir: str
    sys_dir: str


def find_readers(
    names: Sequence[str],
    offered: Offered,
    *,
    use_gpus: bool = True,
    remote: Sequence[Device] = (),
    recorded: Collection[str] | None = None,
) -> tuple[list[Reader], dict[str, UnavailableError]]:
    """What can be read here, and why each other sensor of `auto`, or device, cannot.

    `remote` is what meters read. `recorded` is the ids of the devices with which a resumed run began.
    """
    offered = offered | {"gpus": None if offered["gpus"] is None else tuple(offered["gpus"])}
    every = [*(_BUILT_IN if "auto" in names else ()), *(name for name in names if name != "auto")]
    readers: list[Reader] = []
    unavailable: dict[str, UnavailableError] = {}
    # The GPUs that are there, with a meter or without.
    listed: list[Device] = []
    # hwmon and the estimate read only what the others leave.
    for name in sorted(dict.fromkeys(every), key=lambda name: (name == "estimate", name in _OPTIONAL)):
        kinds, named = {reader.device.kind for reader in readers}, name in names
        # Beside an NVIDIA card, an AMD GPU is most often the one inside the CPU.
        if (name == "estimate" and "cpu" in kinds) or (name == "amd" and not named and listed):
            continue
        other_gpus = any(gpu.sensor != "amd" for gpu in listed) or getattr(unavailable.get("nvml"), "present", None)
        no_gpus = name == "hwmon" and not named and bool(other_gpus or "gpu" in kinds)
        try:
            found = _readers_of(name, offered | {"gpus": None} if no_gpus else offered)
        except UnavailableError as error:
            if named:
                said = error if name in _BUILT_IN else f"The sensor {name!r} cannot be read: {shown(str(error))}."
                raise UsageError(f"{said}\nOr leave {name} out of --sensors.") from error
            unavailable[name] = error
            continue
        found = [r for r in found if r.device.kind != "gpu" or ((use_gpus or named) and not no_gpus)]
        if name in _OPTIONAL and not named and recorded is not None:
            found = [reader for reader in found if reader.device.id in recorded]
        if name == "hwmon" and any(reader.device.sensor == "amd" for reader in readers):
            found = [reader for reader in found if not reader.device.id.startswith("amd")]
        listed += [reader.device for reader in found if reader.device.kind == "gpu"]
        meterless = _meterless(found) if name in _BUILT_IN else []
        unavailable |= {reader.device.id: MeterlessError(reader) for reader in meterless}
        readers += [reader for reader in found if reader not in meterless]
    if any(reader.device.sensor == "hwmon" and reader.device.id.startswith("amd") for reader in readers):
        for name in {"amd", *(gpu.id for gpu in listed if gpu.sensor == "amd")} & unavailable.keys():
            unavailable[name] = UnavailableError(f"hwmon reads the AMD GPUs instead. {unavailable[name].cause}")
    if not readers and not remote:
        # With nothing else to read, they stay, and the joules are null with their reason.
        unmetered = {id: error for id, error in unavailable.items() if isinstance(error, MeterlessError)}
        readers = [error.reader for error in unmetered.values()]
        unavailable = {name: error for name, error in unavailable.items() if name not in unmetered}
    if offered["gpus"] and not any(_takes_gpus(gpu.sensor) for gpu in listed):
        unread = [error for error in unavailable.values() if isinstance(error, UnreadError) and error.present == "gpu"]
        why = next(iter(unread), unavailable.get("nvml", "Check --sensors."))
        why = "For a meter's GPUs, give it to ipw meter serve." if remote else why
        raise UsageError(f"--gpus names GPUs, but none is read by a sensor that takes it. {why}")
    if not readers and not remote:
        raise UsageError("--sensors names no sensor. See ipw list, or leave it out.")
    return readers, unavailable


def _meterless(readers: list[Reader]) -> list[Reader]:
    """Those that give no number in three tries, since a driver may fail once as it wakes."""
    for seconds in (0, 0.1, 0.2):
        time.sleep(seconds * bool(readers))
        readers = [reader for reader in readers if reader.read("watts") is None and reader.read("joules") is None]
    return readers


def _takes_gpus(name: str) -> bool:
    return "gpus" in inspect.signature(_parts.resolve("sensor", name)).parameters


def _readers_of(name: str, offered: Offered) -> list[Reader]:
    if name.startswith("__main__:"):
        raise UsageError(f"The sensor {name!r} is read by another process, which must import it. Move it to a module.")
    with contextlib.redirect_stdout(sys.stderr):
        find = _parts.resolve("sensor", name)
        try:
            inspect.signature(find).bind(**(settings := _parts.named_by(find, offered)))
        except (TypeError, ValueError):
            raise UsageError(
                f"The sensor {_titled(name)} must be a function that gives Channels, and needs no arguments but any of "
                f"{', '.join(offered)}."
            ) from None
        try:
            given = find(**settings)
            found = list(given) if isinstance(given, Iterable) else [given]
        except (Exception, SystemExit) as error:
            if isinstance(error, UnavailableError) or (isinstance(error, UsageError) and name in _BUILT_IN):
                raise
            cause = shown(str(error) if isinstance(error, UsageError) else cause_of(error))
            raise UsageError(
                f"The sensor {_titled(name)} failed: {cause}.\nMend it, or leave it out of --sensors."
            ) from error
    wrong = [f"a {type(one).__name__}" for one in found if not isinstance(one, Channel)]
    if wrong or not (found or name in _BUILT_IN):
        raise UsageError(
            f"The sensor {_titled(name)} gave {wrong[0] if wrong and given is not None else 'nothing'}. "
            "It must give one Channel or more, or raise UnavailableError with the reason."
        )
    return [_reader(name, channel) for channel in found]


def _titled(name: str) -> str:
    part = _parts.find("sensor", name)
    return f"{name!r} of the package {part.package}" if part and part.package else repr(name)


def _reader(sensor: str, channel: Channel) -> Reader:
    given = channel.device
    # A sensor's numbers may be numpy's, which JSON does not take.
    wrap, tick, poll = (own and float(own) for own in (given.wrap_joules, given.tick_seconds, channel.poll_seconds))
    device = Device(
        given.id,
        given.kind,
        given.source,
        sensor,
        inert(given.name),
        given.uuid,
        wrap,
        tick,
        given.shared,
        includes_cpu=given.includes_cpu,
    )
    reader = Reader(device, channel.reads, poll)
    reader.note = channel.note if isinstance(channel, NotedChannel) else None
    return reader


def check_apart(own: Sequence[Device], remote: Sequence[Device]) -> None:
    """Refuse devices that would share a column of the tables, or be counted twice."""
    for place, device in enumerate(own):
        column, title = device.id.replace("-", "_"), f"The sensor {device.sensor!r} has a device {device.id!r}"
        # A kind's column is the sum of its devices.
        alone = [other for other in (*own, *remote) if other.kind == column] == [device]
        if device.sensor not in _BUILT_IN and (_TAKEN.fullmatch(column) or (column in get_args(Kind) and not alone)):
            raise UsageError(f"{title}, but the name {column}_joules is taken. Give it another id, such as npu0.")
        for other in own[:place]:
            if other.id.replace("-", "_") == column:
                raise UsageError(f"{title}, and {other.sensor!r} has {other.id!r}. Give each an id of its own.")
            if device.uuid and (other.uuid, other.kind) == (device.uuid, device.kind) and other.sensor != device.sensor:
                raise UsageError(f"{title} with the UUID of {other.id!r}, so it would count twice. Leave one out.")
