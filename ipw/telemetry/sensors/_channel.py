"""The one shape that every sensor gives its devices."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import get_args

from ipw._names import suggestion
from ipw._records.note import Note
from ipw._records.sensors import Kind, Source
from ipw.errors import UsageError

# What a device can tell, as columns of the readings file. `joules` is a counter, and `utilization` runs from 0 to 1.
COLUMNS = ("joules", "watts", "utilization", "memory_bytes", "temperature_c", "processes", "throttled")


class UnavailableError(Exception):
    """A sensor cannot be read on this machine. `cause` and `remedy` are whole sentences."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause, self.remedy = cause, remedy


class UnreadError(UnavailableError):
    """For `auto`: a device of the kind `present` is there all the same, so a run without it deserves a warning."""

    def __init__(self, cause: str, remedy: str, present: Kind | None) -> None:
        super().__init__(cause, remedy)
        self.present = present


@dataclass(frozen=True, slots=True, kw_only=True)
class Device:
    """One thing that draws power, as a sensor sees it."""

    # It names the column `<id>_joules`.
    id: str
    # Any accelerator is a `gpu`. A `machine` contains the other devices.
    kind: Kind
    source: Source
    name: str
    # What tells it from a like device on any machine.
    uuid: str | None = None
    # Where the counter starts again from zero, if it does.
    wrap_joules: float | None = None
    # How often the counter moves, where that is known beforehand.
    tick_seconds: float | None = None
    # Whether others can use the device unseen, as with one MIG slice of a board.
    shared: bool = False
    # Whether its figure holds the CPU's too, as an APU's does. ipw then adds no figure for the CPU.
    includes_cpu: bool = False

    def __post_init__(self) -> None:
        fits = isinstance(self.id, str) and re.fullmatch(r"(?a)\w[\w-]{0,63}", self.id)
        for field, sound, wanted in [
            ("id", fits, "up to 64 ASCII letters, digits, _ and -, such as npu0"),
            ("kind", self.kind in get_args(Kind), "gpu (for any accelerator), cpu, dram or machine"),
            ("source", self.source in get_args(Source), "counter, power or estimate"),
            ("name", isinstance(self.name, str) and self.name.strip(), "some text"),
            ("uuid", isinstance(self.uuid, str | None), "text, or None"),
            ("wrap_joules", _none_or_between(self.wrap_joules, 0, math.inf), "a number above 0, or None"),
            ("tick_seconds", _none_or_between(self.tick_seconds, 0, math.inf), "a number above 0, or None"),
            ("shared", isinstance(self.shared, bool), "True or False"),
            ("includes_cpu", isinstance(self.includes_cpu, bool), "True or False"),
        ]:
            if not sound:
                raise UsageError(f"A device's {field} cannot be {getattr(self, field)!r}. Give {wanted}.")


@dataclass(frozen=True, slots=True)
class Channel:
    """A device, and by column the functions that read it. Any of them may raise, or be slow.

    Without `poll_seconds`, a probe chooses the rate, and checks a counter against the device's power.
    """

    device: Device
    reads: Mapping[str, Callable[[], float]]
    _: KW_ONLY
    poll_seconds: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.device, Device) or not isinstance(self.reads, Mapping):
            raise UsageError('A Channel takes a Device and its reads. Write Channel(Device(...), {"watts": function}).')
        for column, read in self.reads.items():
            if column not in COLUMNS:
                raise UsageError(
                    f"{self.device.id} has the unknown read {column!r}. {suggestion(str(column), COLUMNS)}"
                )
            if not callable(read):
                raise UsageError(f"The read {column!r} of {self.device.id} is no function. Give one, not its result.")
        needed = ["watts"] if self.device.source == "power" else ["joules", "watts"]
        if self.reads.keys().isdisjoint(needed):
            raise UsageError(f"{self.device.id} has no read for its source. Give it {' or '.join(map(repr, needed))}.")
        # Power that is read more seldom counts as not read.
        if not _none_or_between(self.poll_seconds, 0.001, 4):
            raise UsageError(f"poll_seconds cannot be {self.poll_seconds!r}. Give more than 0.001 and less than 4.")


@dataclass(frozen=True, slots=True)
class NotedChannel(Channel):
    """One of ipw's own, with a warning for each run that reads it."""

    note: Note


def _none_or_between(value: object, low: float, high: float) -> bool:
    return value is None or (isinstance(value, Real) and low < float(value) < high)
