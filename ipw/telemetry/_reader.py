"""Call a sensor's reads, which may raise, hang or give nonsense."""

import math
import re
import time
from collections.abc import Callable, Mapping

from ipw._records.note import Note
from ipw._secrets import HIDDEN, environment_keys, masked, scrub
from ipw._text import inert
from ipw.energy import Device

MOST_READ_SECONDS = 3.0
HANGS = f"a read took over {MOST_READ_SECONDS:g} s"
_KEY_IN_ADDRESS = re.compile(r"(?i)([?&][\w-]*(?:key|token|secret|password)=)[^&\s'\"]+")
_MOST_CHARACTERS = 300


class Reader:
    """A channel at work. The probe settles `device` and `poll_seconds`. Threads may share it."""

    def __init__(self, device: Device, reads: Mapping[str, Callable[[], float]], poll_seconds: float | None) -> None:
        self.device, self.reads, self.poll_seconds = device, dict(reads), poll_seconds
        if device.source == "estimate" and (watts := self.reads.pop("watts", None)):
            # The ledger takes recorded power for a measurement.
            self.reads.setdefault("joules", _integrating(watts, device))
        # For each run that reads it.
        self.note: Note | None = None
        # By column: why its last failed read failed, and when the read that is under way began.
        self.failures: dict[str, str] = {}
        self.pending: dict[str, float] = {}
        # By column: the last value that was read.
        self.last: dict[str, float] = {}
        self._suspected: set[float] = set()
        self._hung: set[float] = set()

    def read(self, column: str) -> float | None:
        """The value now, or None if the device does not give it. No column is read twice at once."""
        if column not in self.reads:
            return None
        if self.pending.setdefault(column, began := time.perf_counter()) is not began:
            self.failures[column] = HANGS
            return None
        try:
            self.last[column] = value = _number(column, self.reads[column](), self.device)
            return value
        except BaseException as error:
            # Each vendor's library has errors of its own, and none of them may end the recording.
            if isinstance(error, KeyboardInterrupt):
                raise
            self.failures[column] = str(error) if isinstance(error, _NonsenseError) else cause_of(error)
            return None
        finally:
            del self.pending[column]

    def why_it_fails(self) -> str:
        """The reasons of its failed reads, as part of a sentence."""
        return shown("; ".join(dict.fromkeys(self.failures.values())))

    def newly_hangs(self) -> bool:
        """True once for each read that takes too long. It must be seen twice, or the whole process may have stalled."""
        late = {began for began in list(self.pending.values()) if time.perf_counter() - began > MOST_READ_SECONDS}
        known, self._hung, self._suspected = self._hung, late & self._suspected, late
        return bool(self._hung - known)


class _NonsenseError(Exception):
    pass


def _number(column: str, given: float, device: Device) -> float:
    try:
        value = float(given)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value) or (value < 0 and column != "temperature_c"):
        raise _NonsenseError(f"the read gave {given!r:.80}")
    if column == "watts" and value > device.most_watts:
        raise _NonsenseError(f"the read gave {value:.6g} W, which no {device.kind} draws")
    return value


def _integrating(read_watts: Callable[[], float], device: Device) -> Callable[[], float]:
    total, last = 0.0, (0.0, math.inf)

    def joules() -> float:
        nonlocal total, last
        watts, now = _number("watts", read_watts(), device), time.perf_counter()
        total += (watts + last[0]) / 2 * max(now - last[1], 0)
        last = watts, now
        return total

    return joules


def cause_of(error: BaseException) -> str:
    """A sensor's error in words, which may still hold a key."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def shown(text: str) -> str:
    """A sensor's own words as part of a sentence: on one line, short, and without keys."""
    hidden = _KEY_IN_ADDRESS.sub(rf"\1{HIDDEN}", masked(scrub(text, environment_keys())))
    return inert(" ".join(hidden.split()))[:_MOST_CHARACTERS].rstrip(".")
