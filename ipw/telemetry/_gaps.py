"""How a recording says that reads failed: marks among the readings, and their reasons in a file beside them.

The readings hold no words, so they can be shared as they are.
"""

import contextlib
import json
import random
import threading
from collections.abc import Callable
from pathlib import Path

from ipw.telemetry._reader import shown
from ipw.telemetry.sensors._channel import COLUMNS

# For each device. A message may hold a time or a count, and so be new at every read.
MOST_REASONS = 20


def mark_of(id: str, column: str) -> str:
    """What stands in the device column where a read of `column` failed."""
    return f"{id}:no-{column}"


def reasons_path(readings: Path) -> Path:
    """Each of its lines has a `number` and a `reason`."""
    return readings.with_suffix(".reasons.jsonl")


def append_reason(readings: Path, number: int, reason: str) -> None:
    """In one write, since the sampler and the followers of meters all append."""
    with reasons_path(readings).open("ab") as file:
        file.write(json.dumps({"number": number, "reason": reason}).encode() + b"\n")


def read_reasons(readings: Path) -> dict[float, str]:
    """By number. Damaged lines are left out."""
    reasons, path = {}, reasons_path(readings)
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError, TypeError, KeyError):
            entry = json.loads(line)
            reasons[float(entry["number"])] = shown(str(entry["reason"]))
    return reasons


class Marks:
    """Words the marks of one device, and hands each new reason to `keep`, with its number."""

    def __init__(self, id: str, keep: Callable[[int, str], object]) -> None:
        self._id, self._keep, self._numbers, self._lock = id, keep, dict[str, int](), threading.Lock()

    def row(self, unix: float, column: str, failure: str) -> str:
        """A line of the readings, whose `window_seconds` is the reason's number."""
        with self._lock:
            if len(self._numbers) < MOST_REASONS and failure not in self._numbers:
                # Random, so that it tells nothing of the words, and no other process has it.
                self._numbers[failure] = random.SystemRandom().randrange(10**12)
                self._keep(self._numbers[failure], shown(failure))
        return f"{unix:.5f},{mark_of(self._id, column)},{self._numbers.get(failure, '')}{',' * len(COLUMNS)}\n"
