"""Try a device before metering: how often its counter moves, and whether it agrees with the power it reports."""

import dataclasses
import itertools
import math
import random
import statistics
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ipw._records.meterless import NO_NUMBER
from ipw._records.note import Note
from ipw._records.sensors import Probe
from ipw.energy import MOST_MISMATCH
from ipw.telemetry._reader import HANGS, Reader

# Between reads: in the probe, at most for a counter that ticks, and for anything else.
_PROBE_SECONDS, _FAST_SECONDS, _SLOW_SECONDS = 0.01, 0.02, 0.05
_LEAST_SECONDS, _MOST_SECONDS, _QUIET_SECONDS = 0.4, 2.2, 1.2
# A counter may fall this short of power when read fast.
_MOST_LOSS = 0.03
_VERIFY = "Check its joules with ipw verify."
_MEND = "Mend the sensor, or leave it out of --sensors."


@dataclass(frozen=True, slots=True)
class _Move:
    """The counter became `joules` within `slack` seconds of `at`."""

    at: float
    slack: float
    joules: float


@dataclass(frozen=True, slots=True)
class _Choice:
    """How to read a device. With a `code`, the reason is also a warning."""

    reason: str
    code: str = ""
    remedy: str = ""
    power: bool = False
    tick: float | None = None
    kept_when_fast: float | None = None
    kept_when_slow: float | None = None


def probe_all(readers: Sequence[Reader]) -> tuple[dict[str, Probe], list[Note]]:
    """Settle each reader's source and rate. A sound counter takes about half a second, and no read is waited out."""
    choices: dict[Reader, _Choice] = {}
    threads = [
        threading.Thread(target=lambda own: choices.setdefault(own, _choose(own)), args=[reader], daemon=True)
        for reader in readers
    ]
    for thread in threads:
        thread.start()
    probes: dict[str, Probe] = {}
    notes = []
    for reader, thread in zip(readers, threads, strict=True):
        while thread.is_alive() and not reader.newly_hangs():
            thread.join(0.05)
        slow = _Choice(f"It is unchecked, since {HANGS}.", "sensor_slow", _MEND, power="joules" not in reader.reads)
        choice = choices.setdefault(reader, slow)
        probes[reader.device.id] = _settle(reader, choice)
        if choice.code:
            notes.append(Note(choice.code, f"{reader.device.id}: {choice.reason}", choice.remedy or _VERIFY))
    # The CPU estimate is costly to read, and is a small and rough part beside a GPU.
    if any(reader.device.kind == "gpu" and reader.device.source != "estimate" for reader in readers):
        for reader in (reader for reader in readers if reader.device.sensor == "estimate"):
            reader.poll_seconds = probes[reader.device.id]["poll_seconds"] = 0.25
    return probes, notes


def _settle(reader: Reader, choice: _Choice) -> Probe:
    device, tick = reader.device, choice.tick or reader.device.tick_seconds
    source = "power" if choice.power and device.source == "counter" else device.source
    # Fast reads serve to find the moment of each tick, so a counter that moves at every read needs none.
    poll = _SLOW_SECONDS
    if source != "power" and tick and tick > 1.5 * _PROBE_SECONDS:
        poll = min(tick / 2.5, _FAST_SECONDS)
    reader.device = dataclasses.replace(device, source=source, tick_seconds=tick)
    reader.poll_seconds = reader.poll_seconds or poll
    found: Probe = {
        "poll_seconds": reader.poll_seconds,
        "reason": f"{choice.reason} {choice.remedy}".strip(),
        "faulty": choice.code not in ("", "counter_unchecked"),
    }
    if "watts" in reader.last:
        found["watts"] = reader.last["watts"]
    if choice.kept_when_fast is not None:
        found["kept_when_fast"] = choice.kept_when_fast
    if choice.kept_when_slow is not None:
        found["kept_when_slow"] = choice.kept_when_slow
    return found


def _choose(reader: Reader) -> _Choice:
    device = reader.device
    watts = reader.read("watts")
    if device.source == "power" or reader.read("joules") is None:
        if watts is None:
            reason = f"{NO_NUMBER} ({reader.why_it_fails()}), so its joules are unknown."
            remedy = "Leave it out with --gpus or --sensors."
            return _Choice(reason, "sensor_unreadable", remedy, power="watts" in reader.reads)
        return _Choice("It has no energy counter, so its power is integrated.", power=True)
    if device.source == "estimate":
        return _Choice(
            "Busy time is read, since no counter is." if device.sensor == "estimate" else "It is an estimate."
        )
    if reader.poll_seconds:
        return _Choice("The counter can be read at any rate.")
    if (device.tick_seconds or 0) > _MOST_SECONDS / 3:
        return _Choice("Its counter moves too seldom to be checked before a run.")

    moves, powers = _watch(reader)
    tick = _period(moves)
    if not any(powers):
        # Only power that was promised and is missing deserves a warning.
        code = "counter_unchecked" * ("watts" in reader.reads and not powers)
        why = f" that can be used ({reader.why_it_fails()})" * bool(code)
        return _Choice(f"It reports no power{why}, so its counter is unchecked.", code, tick=tick)
    fast, slow = _kept(moves[0], moves[-1], powers) if tick else 0.0, None
    found = partial(_Choice, tick=tick, kept_when_fast=fast)
    if abs(fast - 1) > _MOST_LOSS:
        slow = _kept_when_quiet(reader, moves[-1] if tick else None, tick)
        if fast < 1 and slow - fast > _MOST_LOSS and slow > 1 - MOST_MISMATCH:
            reason = f"Its counter keeps only {fast:.0%} of the energy when read fast, so its power is integrated."
            return found(reason, "counter_loses_energy", power=True, kept_when_slow=slow)
        if abs(fast - 1) > MOST_MISMATCH:
            reason = f"Its counter gains {fast:.0%} of what its power implies, so its power is integrated."
            return found(reason, "counter_disagrees", power=True, kept_when_slow=slow)
    return found("Its counter agrees with its power when read fast.", kept_when_slow=slow)


def _power(reader: Reader) -> list[float]:
    return [] if (watts := reader.read("watts")) is None else [watts]


def _watch(reader: Reader) -> tuple[list[_Move], list[float]]:
    """Read fast, until the counter is seen to be sound or time is up."""
    moves: list[_Move] = []
    watts: list[float] = []
    start = before = time.perf_counter()
    last = reader.read("joules")
    while before - start < _MOST_SECONDS:
        time.sleep(_PROBE_SECONDS * random.uniform(0.6, 1.2))
        began, joules, ended = time.perf_counter(), reader.read("joules"), time.perf_counter()
        watts += _power(reader)
        if joules is not None and joules != last:
            # A fall is a reset, so start again from it.
            moves = moves if last is not None and joules > last else []
            moves.append(_Move((before + ended) / 2, (ended - before) / 2, joules))
            last, seconds = joules, moves[-1].at - moves[0].at
            sharp = len(moves) > 3 and seconds > max(_LEAST_SECONDS, (moves[0].slack + moves[-1].slack) / _MOST_LOSS)
            if sharp and (not any(watts) or abs(_kept(moves[0], moves[-1], watts) - 1) < _MOST_LOSS / 3):
                break
        before = began
    return moves, watts


def _period(moves: list[_Move]) -> float | None:
    gaps = [later.at - earlier.at for earlier, later in itertools.pairwise(moves)]
    return sum(gaps) / sum(max(round(gap / statistics.median(gaps)), 1) for gap in gaps) if gaps else None


def _kept(first: _Move, last: _Move, watts: list[float]) -> float:
    """The counter's watts over the reported watts: as near to 1 as the timing and an unsteady load allow."""
    seconds, slack, joules = last.at - first.at, first.slack + last.slack, last.joules - first.joules
    most = joules / min(watts) / max(seconds - slack, 1e-6) if min(watts) else math.inf
    return min(max(1.0, joules / max(watts) / (seconds + slack)), most)


def _kept_when_quiet(reader: Reader, since: _Move | None, tick: float | None) -> float:
    """As `_kept`, over a stretch in which only power is read."""
    since = since or _Move(time.perf_counter(), 0, reader.read("joules") or 0)
    watts: list[float] = []
    end = time.perf_counter() + _QUIET_SECONDS
    while time.perf_counter() < end:
        time.sleep(_SLOW_SECONDS)
        watts += _power(reader)
    seconds, joules = time.perf_counter() - since.at, reader.read("joules") or 0
    last = _Move(since.at + (seconds // tick * tick if tick and tick < seconds else seconds), since.slack, joules)
    return _kept(since, last, watts) if any(watts) else 0.0
