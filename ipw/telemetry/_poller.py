"""Poll each device, and write a row whenever there is something to say."""

import math
import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ipw.telemetry._gaps import Marks
from ipw.telemetry._reader import Reader
from ipw.telemetry._threads import PollingThread
from ipw.telemetry.sensors._channel import COLUMNS

HEADER = f"unix,device,window_seconds,{','.join(COLUMNS)}\n"
_SLOW_COLUMNS = COLUMNS[2:]
_NO_SLOW_CELLS = "," * (len(_SLOW_COLUMNS) - 1)
# A value that stands still is written this often; the columns that change slowly, and a lasting failure, this often.
_STILL_SECONDS, _SLOW_SECONDS = 0.25, 1.0
# How long after the work a late sensor is still read: a counter that ticks, and averaged power.
_COUNTER_LINGER_SECONDS, POWER_LINGER_SECONDS = 0.15, 0.6
# How long after the work a read is waited for.
LAST_SECONDS = 1.5
# How often the shared thread is checked for a read that holds it up.
_LOOK_SECONDS = 0.25
# These ask a driver or the kernel, so their devices share a thread.
_LOCAL_SENSORS = ("nvml", "amd", "rapl", "hwmon", "estimate")
# After so many ticks on time, a counter is left alone until the next is near. An early one costs this many.
_TRUSTED_TICKS, _DOUBTED_TICKS = 3, 10


@dataclass(slots=True)
class Recording:
    """Where the pollers' rows and reasons go, from any thread, and until when."""

    anchor_seconds: float
    write: Callable[[str], object]
    keep_reason: Callable[[int, str], object]
    ended: float = math.inf
    error: Exception | None = None
    over: threading.Event = field(default_factory=threading.Event)

    def end(self) -> None:
        """The work is over."""
        self.ended = min(self.ended, time.perf_counter())
        self.over.set()

    def fail(self, error: Exception) -> None:
        """A thread cannot go on."""
        self.error = error
        self.end()


def sample(readers: Sequence[Reader], recording: Recording, on_ready: Callable[[], object]) -> None:
    """Until the recording has ended, and each device has its last row or has had its time."""
    pollers = [_Poller(reader, Marks(reader.device.id, recording.keep_reason), recording) for reader in readers]
    local = [poller for poller in pollers if poller.reader.device.sensor in _LOCAL_SENSORS and not poller.is_seldom]
    shared, started = PollingThread(local, recording.fail), False
    for poller in pollers:
        if poller not in local:
            PollingThread([poller], recording.fail)
    looked = 0.0
    while not recording.over.wait(_LOOK_SECONDS if started else 0.005):
        shared = shared.relieved()
        if started and time.perf_counter() - looked < _SLOW_SECONDS:
            continue
        looked = time.perf_counter()
        pollers = [poller.successor() if poller.reader.newly_hangs() else poller for poller in pollers]
        if not started and (started := all(poller.ready for poller in pollers)):
            on_ready()
    while not all(poller.done for poller in pollers) and time.perf_counter() < recording.ended + LAST_SECONDS:
        if recording.error:
            break
        shared = shared.relieved()
        time.sleep(0.005)
    if recording.error:
        raise recording.error
    for poller in pollers:
        poller.finish()


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:.15g}"


class _Poller:
    def __init__(self, reader: Reader, marks: Marks, recording: Recording) -> None:
        assert reader.poll_seconds
        self.reader, self._marks, self._recording, self._period = reader, marks, recording, reader.poll_seconds
        # Then it waits for its next poll itself, so that the end of the work can wake it.
        self.is_seldom = self._period > _STILL_SECONDS
        self._by_power = reader.device.source == "power"
        self._column = "watts" if self._by_power else "joules"
        tick = reader.device.tick_seconds or 0
        self._tick = tick if tick > self._period and not self._by_power else 0
        self._linger = POWER_LINGER_SECONDS if self._by_power else _COUNTER_LINGER_SECONDS if self._tick else 0
        self._longest_linger = self._linger + min(self._tick * 1.2, 0.5)
        self._still_seconds = max(_STILL_SECONDS, min(2 * self._tick, 1))
        self._value: float | None = None
        self._seen = self._written = self._slow = -math.inf
        self._start = time.perf_counter()
        # By column: a slow one's value that no row has yet, and when one that still fails was last marked.
        self._unwritten: dict[str, float | None] = {}
        self._marked: dict[str, float] = {}
        # Whether a reading of known age has been written, or waiting longer for one is no use.
        self.ready = self.done = False
        self.earliest = self.due = self._start
        # When the value before the last move was last seen, and how many ticks in a row have come on time.
        self._before_move, self._on_time = -math.inf, 0
        threading.Thread(target=self._read_slow_columns, daemon=True).start()

    def successor(self) -> "_Poller":
        """A thread cannot be taken out of a read that hangs, so new ones go on without that column."""
        self.done = True
        successor = _Poller(self.reader, self._marks, self._recording)
        PollingThread([successor], self._recording.fail)
        return successor

    def finish(self) -> None:
        unfinished, self.done = not self.done, True
        if unfinished and self.reader.pending.get(self._column, math.inf) < self._recording.ended:
            unix = self._recording.anchor_seconds + time.perf_counter()
            self._recording.write(self._marks.row(unix, self._column, "the last read did not return"))

    def _read_slow_columns(self) -> None:
        while (columns := self.reader.reads.keys() - {"joules", "watts"}) and not self.done:
            for column in columns:
                self._unwritten[column] = self.reader.read(column)
            time.sleep(_SLOW_SECONDS)

    def poll(self) -> None:
        began, seen = time.perf_counter(), self._seen
        moved = self._read()
        # Uneven polls fall at every phase of the tick, so the ledger places it far more finely than one poll.
        self.due = began + self._period * (0.8 + 0.4 * random.random() if self._tick or self._by_power else 1)
        if moved and self._tick:
            self._skip_to_next_tick(seen, began)
        # A poll that comes early, with another device's, saves a waking.
        self.earliest = self.due - self._period * (0.6 if self._tick else 0.35)
        if self.is_seldom and not self.done and self._recording.over.wait(self.due - time.perf_counter()):
            self.earliest = self.due = min(self.due, began + _STILL_SECONDS)

    def _skip_to_next_tick(self, after: float, by: float) -> None:
        """The counter moved between these times."""
        if by - after > 2.5 * self._period:
            self._on_time = min(
                self._on_time, _TRUSTED_TICKS - _DOUBTED_TICKS * (after < self._before_move + self._tick / 2)
            )
        elif abs(after - self._before_move - self._tick) < 1.5 * self._period:
            self._on_time += 1
        else:
            self._on_time = min(self._on_time, 0)
        if self._on_time >= _TRUSTED_TICKS and self._tick <= _STILL_SECONDS:
            self.due = max(self.due, after + self._tick - self._period * (0.1 + 0.3 * random.random()))
        self._before_move = after

    def _read(self) -> bool:
        """Whether the value has moved."""
        read, column = self.reader.read, self._column
        began, value, now = time.perf_counter(), read(column), time.perf_counter()
        if self._tick and now - began > self._period:
            # The process was held up, so the value may be older than the time says.
            began, value, now = time.perf_counter(), read(column), time.perf_counter()
        moved = value is not None and value != self._value
        settled = moved and self._value is not None
        last = now - self._recording.ended >= (self._linger if settled else self._longest_linger)
        recovered = value is not None and column in self._marked
        seen, rows = self._seen, self._mark(column, value, now) if value is None or recovered else ""
        if value is not None:
            self._value, self._seen = value, began
        elif self._by_power and seen > self._written:
            # Or the gap would reach back to the last row.
            rows = self._rows(self._value, seen, "") + rows
        if moved or last or recovered or now - self._written >= self._still_seconds:
            timed = (self._tick or self._by_power or recovered or seen > self._written) and seen > -math.inf
            rows += self._rows(value, now, f"{now - seen:.4f}" if timed else "")
        if rows and not self.done:
            self._recording.write(rows)
        self.done |= last
        self.ready = self.ready or settled or not self._tick or now - self._start > min(self._tick * 3, 1)
        return moved

    def _rows(self, value: float | None, now: float, window: str) -> str:
        """The row of a reading, after the mark of any other read that fails."""
        self._written, mark = now, ""
        joules, watts = (None, value) if self._by_power else (value, None)
        if not self._by_power and "watts" in self.reader.reads:
            mark = self._mark("watts", watts := self.reader.read("watts"), now)
        elif self._by_power and now - self._slow >= _SLOW_SECONDS:
            self._slow, joules = now, self.reader.read("joules")
        slow = _NO_SLOW_CELLS
        if self._unwritten:
            slow = ",".join([_cell(self._unwritten.pop(column, None)) for column in _SLOW_COLUMNS])
        unix = self._recording.anchor_seconds + now
        return f"{mark}{unix:.5f},{self.reader.device.id},{window},{_cell(joules)},{_cell(watts)},{slow}\n"

    def _mark(self, column: str, value: float | None, now: float) -> str:
        if value is not None:
            self._marked.pop(column, None)
        elif now - self._marked.get(column, -math.inf) >= _SLOW_SECONDS:
            self._marked[column] = now
            return self._marks.row(self._recording.anchor_seconds + now, column, self.reader.failures[column])
        return ""
