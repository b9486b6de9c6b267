"""Poll one device, and word a row whenever there is something to say."""

import math
import random
import time

from ipw.telemetry.sensors._channel import COLUMNS, Channel

HEADER = f"unix,device,window_seconds,{','.join(COLUMNS)}\n"
# A value that stands still is written this often, and the columns that change slowly this often.
_STILL_SECONDS, _SLOW_SECONDS = 0.25, 1.0
# How long after the work a late sensor is still read: a counter that ticks, and averaged power.
_COUNTER_LINGER_SECONDS, POWER_LINGER_SECONDS = 0.15, 0.6


class Poller:
    """`due` is when to call `poll` next. It is infinite once the last row has been given."""

    def __init__(self, channel: Channel, anchor_seconds: float) -> None:
        assert channel.poll_seconds
        self._channel, self._anchor, self._period = channel, anchor_seconds, channel.poll_seconds
        self._by_power = channel.device.source == "power"
        self._column = "watts" if self._by_power else "joules"
        tick = channel.device.tick_seconds or 0
        self._tick = tick if tick > self._period and not self._by_power else 0
        self._linger = POWER_LINGER_SECONDS if self._by_power else _COUNTER_LINGER_SECONDS if self._tick else 0
        self._value: float | None = None
        self._seen = self._written = self._slow = -math.inf
        self._start = self.due = time.perf_counter()
        # Whether a reading of known age has been written, or waiting longer for one is no use.
        self.ready = False

    def poll(self, ended: float) -> str:
        """Read the device; give a row, or nothing. `ended` is when the work ended, and infinite until then."""
        began, value, now = time.perf_counter(), self._channel.read(self._column), time.perf_counter()
        if self._tick and now - began > self._period:
            # The process was held up, so the value may be older than the time says.
            began, value, now = time.perf_counter(), self._channel.read(self._column), time.perf_counter()
        moved = value is not None and value != self._value
        settled = moved and self._value is not None
        last = now - ended >= self._linger + (0 if settled else min(self._tick * 1.2, 0.5))
        self.ready |= settled or not self._tick or now - self._start > min(self._tick * 3, 1)
        # Uneven polls fall at every phase of the tick, which lets the ledger place it far more finely than one poll.
        self.due = math.inf if last else began + self._period * random.uniform(0.8, 1.2)
        window = now - self._seen
        if value is not None:
            self._value, self._seen = value, began
        if not (moved or last or now - self._written >= max(_STILL_SECONDS, min(2 * self._tick, 1))):
            return ""
        self._written, slow = now, now - self._slow >= _SLOW_SECONDS
        self._slow = now if slow else self._slow
        wanted = COLUMNS if slow else ("watts",)
        cells = (value if c == self._column else self._channel.read(c) if c in wanted else None for c in COLUMNS)
        text = ",".join("" if cell is None else f"{round(cell, 6):.15g}" for cell in cells)
        since = f"{window:.4f}" if (self._tick or self._by_power) and window < math.inf else ""
        return f"{self._anchor + now:.5f},{self._channel.device.id},{since},{text}\n"
