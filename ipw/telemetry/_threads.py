"""The threads that poll. To wake costs more than to read a driver, so devices that answer at once share one."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Protocol

# A device gets a thread of its own when one poll holds the others up this long, or so many in a row take this long.
_HELD_SECONDS, _SLOW_POLLS, _SLOW_SECONDS = 0.1, 5, 0.002


class Polled(Protocol):
    """Its next poll is wanted between two times of the monotonic clock."""

    earliest: float
    due: float
    done: bool

    def poll(self) -> None: ...


class PollingThread:
    """Polls `members` until each is done. `failed` gets what one of them raises."""

    def __init__(self, members: Sequence[Polled], failed: Callable[[Exception], object]) -> None:
        self._members, self._failed = list(members), failed
        self._slow_polls = dict.fromkeys(members, 0)
        self._lock = threading.Lock()
        self._current: Polled | None = None
        self._since = math.inf
        threading.Thread(target=self._run, daemon=True).start()

    def relieved(self) -> "PollingThread":
        """The thread that goes on with the others, if one device holds this one up; else this one."""
        with self._lock:
            held = self._current
            if not held or len(self._members) == 1 or time.perf_counter() - self._since < _HELD_SECONDS:
                return self
            others, self._members = [own for own in self._members if own is not held], [held]
        return PollingThread(others, self._failed)

    def _run(self) -> None:
        try:
            while (due := self._round()) < math.inf:
                time.sleep(max(0, due - time.perf_counter()))
        except Exception as error:
            self._failed(error)

    def _round(self) -> float:
        """Poll those whose time has come, and say when the next is due."""
        members, due, now = self._members, math.inf, time.perf_counter()
        for member in members:
            if member.earliest <= now and not member.done:
                self._since, self._current = now, member
                member.poll()
                with self._lock:
                    self._current, now = None, time.perf_counter()
                    slow = now - self._since > _SLOW_SECONDS
                    self._slow_polls[member] = polls = (self._slow_polls[member] + 1) * slow
                    if polls >= _SLOW_POLLS and len(self._members) > 1:
                        self._members = [own for own in members if own is not member]
                        PollingThread([member], self._failed)
                    if self._members is not members:
                        return now
            if member.due < due and not member.done:
                due = member.due
        return due
