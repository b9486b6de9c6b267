"""Wait on a recording's own readings: for power to settle after the warm-up, and for slow counters to move."""

import contextlib
import csv
import logging
import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ipw.energy import Device, is_above
from ipw.telemetry import HEADER, Sampler, now

MOST_SETTLING_SECONDS = 10.0
# The longest wait for a move: of a counter, of an estimate, which may be at 0 W, and in a baseline.
_COUNTER_SECONDS, _ESTIMATE_SECONDS, _BASELINE_SECONDS = 35.0, 2.5, 7.0
# The sampler itself waits for counters that tick faster than this.
_FAST_SECONDS = 0.4
_LOOK_SECONDS, _LEVEL_SECONDS, _NOTABLE_SECONDS = 0.1, 0.5, 3.0
_TAIL_BYTES = 8192

_log = logging.getLogger("ipw")


@dataclass(slots=True)
class _Seen:
    """What the rows of one device have shown so far."""

    joules: float | None = None
    failing: bool = False
    # When its counter was last seen to have moved, by this machine's clock.
    moved_unix: float = -math.inf
    watts: float | None = None
    # Without power readings: the time and the count from which its next watts are reckoned.
    mark: tuple[float, float] | None = None

    def add(self, row: Mapping[str, str]) -> None:
        if row["watts"]:
            self.watts, self.mark = float(row["watts"]), None
        if not row["joules"]:
            return
        unix, joules, before = float(row["unix"]), float(row["joules"]), self.joules
        self.joules, self.failing = joules, False
        if before is None or joules == before:
            return
        self.moved_unix = now()
        if row["watts"] or (self.mark and unix - self.mark[0] < _LEVEL_SECONDS):
            return
        if self.mark and joules > self.mark[1]:
            self.watts = (joules - self.mark[1]) / (unix - self.mark[0])
        self.mark = unix, joules


class Watch:
    """Follows the readings of a sampler that has started."""

    def __init__(self, sampler: Sampler, path: Path) -> None:
        self._sampler, self._path, self._place = sampler, path, 0
        self._seen = {device.id: _Seen() for device in sampler.devices}
        self._slow = [d for d in sampler.devices if d.source != "power" and (d.tick_seconds or 1) > _FAST_SECONDS]

    def first_moves(self) -> None:
        """A count is of unknown age until it moves. One that does not is not waited for again."""
        self._wait_for_moves(-math.inf, _COUNTER_SECONDS)
        self._slow = [device for device in self._slow if self._seen[device.id].moved_unix > -math.inf]

    def last_moves(self) -> None:
        """Until each slow counter has told of all that was drawn up to now."""
        self._look()
        self._wait_for_moves(now(), _COUNTER_SECONDS)

    def baseline(self, seconds: float) -> tuple[float, float]:
        """The ends of `seconds` at rest. They start anew while power is above the least known, and whenever it falls.

        A plateau looks like rest, and only the power before the warm-up, which the probe read, can tell them apart.
        """
        probes = self._sampler.facts["probe"]
        watched = [d.id for d in self._sampler.devices if d.kind in ("gpu", "machine") and d.source != "estimate"]
        least = dict.fromkeys(watched, math.inf) | {id: own["watts"] for id, own in probes.items() if own.get("watts")}
        first: dict[str, float] = {}
        began = start = now()
        while watched and now() - began < MOST_SETTLING_SECONDS:
            self._look()
            levels = {id: watts for id in watched if (watts := self._seen[id].watts) is not None}
            least |= {id: min(least[id], watts) for id, watts in levels.items()}
            first = levels | first
            if any(is_above(max(first[id], watts), least[id]) for id, watts in levels.items()):
                start, first = now(), levels
            elif now() - start >= seconds:
                break
            time.sleep(min(_LOOK_SECONDS, max(seconds, 0.01)))
        time.sleep(max(0, start + seconds - now()))
        # So that it holds a whole step of a counter that moves every few seconds.
        self._wait_for_moves(start, start + _BASELINE_SECONDS - now())
        return start, now()

    def _wait_for_moves(self, since_unix: float, most_seconds: float) -> None:
        began, told = now(), False

        def is_awaited(device: Device) -> bool:
            seen = self._seen[device.id]
            usual = _ESTIMATE_SECONDS + (device.tick_seconds or 0) if device.source == "estimate" else math.inf
            stated = 1.1 * (device.tick_seconds or 0) + 1 if most_seconds == _COUNTER_SECONDS else 0
            answers = seen.joules is not None and not seen.failing
            return answers and seen.moved_unix <= since_unix and now() - began < min(usual, max(most_seconds, stated))

        self._look()
        while (awaited := [d.id for d in self._slow if is_awaited(d)]) and not self._sampler.failure():
            if not told and (told := now() - began > _NOTABLE_SECONDS and most_seconds > _BASELINE_SECONDS):
                _log.info("Waiting up to %.0f s for the counter of %s to move.", most_seconds, ", ".join(awaited))
            time.sleep(_LOOK_SECONDS)
            self._look()

    def _look(self) -> None:
        with self._path.open("rb") as file:
            start = max(self._place, file.seek(0, os.SEEK_END) - _TAIL_BYTES * len(self._seen))
            file.seek(start)
            *lines, torn = file.read().split(b"\n")
            whole, self._place = lines[start > self._place :], file.tell() - len(torn)
        for row in csv.DictReader(
            (line.decode(errors="replace") for line in whole), HEADER.strip().split(","), restval=""
        ):
            id, _, failed = row["device"].partition(":no-")
            if seen := self._seen.get(id):
                seen.failing |= failed == "joules"
                with contextlib.suppress(ValueError):
                    seen.add(row)
