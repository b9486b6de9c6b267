"""Wait until a server has finished the calls that ipw hung up on. Not every server stops when its client has gone."""

import logging
import time

from ipw.agents import ping
from ipw.models import calls_in_progress
from ipw.runs._setup import Setup
from ipw.telemetry import now

_LEAST_WAIT_SECONDS, _MOST_WAIT_SECONDS = 30.0, 600.0
_LOOK_SECONDS = 0.05
# Two pings of a free server may differ by this much, or by the second one's time.
_JITTER_SECONDS = 0.1
# The window for a device's power, and how far that must fall from its level at work towards its rest.
_WINDOW_SECONDS, _FALL = 0.4, 0.3
_STOP_AT_A_HANG_UP = ("llama.cpp", "vLLM", "SGLang", "Ollama")

_log = logging.getLogger("ipw")


class Drain:
    """The server of one recording. Make it while the server rests."""

    def __init__(self, setup: Setup, software: str | None) -> None:
        self._setup, self._software = setup, software
        limit = 10 * (setup.config.query_timeout or 0)
        self.limit_seconds = min(max(limit, _LEAST_WAIT_SECONDS), _MOST_WAIT_SECONDS)
        self._resting_watts = self._watts() if setup.config.idle_seconds >= _WINDOW_SECONDS else None
        self._busy_watts: float | None = None
        # Whether the server was still at work when the wait for it ended.
        self._given_up = False

    def is_needed(self, others: int) -> bool:
        """Just after a hang-up, with `others` queries in flight. To wait would empty their batch."""
        if self._setup.connection.hosted:
            return False
        if not others:
            self._busy_watts = self._watts()
            return True
        self._busy_watts = None
        if (calls := calls_in_progress(self._setup.connection.model)) is not None and calls <= others:
            return False
        return self._software not in _STOP_AT_A_HANG_UP

    def wait(self) -> float | None:
        """When the server finished, or None if it had by now. It raises as `ping` does."""
        start, ended = now(), None
        # On a server with one slot this waits its turn. The second tells how much of that was its own work.
        first = ping(self._setup.connection, self.limit_seconds)
        if first > _JITTER_SECONDS and first > 2 * (own := ping(self._setup.connection, self.limit_seconds)):
            ended = start + first - own if first - own > _JITTER_SECONDS else None
        elif not self._given_up:
            # The pings' own power would pass for the abandoned call's.
            time.sleep(2 * _WINDOW_SECONDS * self._goes_by_power())
            while (busy := self._is_busy()) and now() - start < self.limit_seconds:
                ended = now()
                time.sleep(_LOOK_SECONDS)
            if busy:
                _log.warning("The server is still at work after %.0f s. The run goes on.", self.limit_seconds)
            self._given_up = busy
        return ended

    def still_overlaps(self) -> bool:
        """Between two queries: whether the server is still at the work that was given up on."""
        self._given_up = self._given_up and calls_in_progress(self._setup.connection.model) != 0
        return self._given_up

    def _goes_by_power(self) -> bool:
        rest, busy = self._resting_watts, self._busy_watts
        return self._software not in _STOP_AT_A_HANG_UP and bool(rest and busy and busy > 1.5 * rest)

    def _is_busy(self) -> bool:
        if (calls := calls_in_progress(self._setup.connection.model)) is not None:
            return calls > 0
        rest, busy = self._resting_watts or 0, self._busy_watts or 0
        return self._goes_by_power() and (self._watts() or 0) > busy - _FALL * (busy - rest)

    def _watts(self) -> float | None:
        sampler = self._setup.sampler
        return sampler.watts(_WINDOW_SECONDS, [own for own in sampler.devices if own.kind == "gpu"]) or None
