"""Notice when this process stood still: under Ctrl-Z, in a paused container, or while the machine slept."""

import threading
import time
from typing import Self

from ipw.telemetry import now

_LOOK_SECONDS = 0.1
_LEAST_SECONDS = 0.8
# Of a core, that a busy thread gets even on a crowded machine.
_LEAST_SHARE = 1 / 8


class Pauses:
    """Watches during a `with` block."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._stretches: list[tuple[float, float]] = []
        self._lock, self._over = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        self._last = _clocks()
        threading.Thread(target=self._watch, name="ipw-pauses", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()

    def any_in(self, start_unix: float, end_unix: float) -> bool:
        """Whether a pause lies in this time, wholly or in part."""
        # After a pause, the caller may well wake before the watcher.
        self._look()
        return any(start < end_unix and start_unix < end for start, end in self._stretches)

    def _watch(self) -> None:
        while not self._over.wait(_LOOK_SECONDS):
            self._look()

    def _look(self) -> None:
        with self._lock:
            before, self._last = self._last, _clocks()
            steady, wall, busy = (new - old for new, old in zip(self._last, before, strict=True))
            # A tool that holds the GIL also stalls this thread, but spends CPU time on it.
            if max(steady, wall) > _LEAST_SECONDS + busy / _LEAST_SHARE:
                self._stretches.append((before[0], self._last[0]))
                self.seconds += max(steady, wall)


def _clocks() -> tuple[float, float, float]:
    """On most systems only the wall clock goes on during sleep."""
    return now(), time.time(), time.process_time()
