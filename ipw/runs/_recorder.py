"""One recording, whoever makes it: the sampler's start, the idle baseline, the work, and the last reading."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import psutil

import ipw
from ipw._records.lines import JournalLine
from ipw.analysis import Sensed
from ipw.runs._settling import Watch
from ipw.telemetry import ANCHOR_SECONDS, Sampler, now


class Recorder:
    """The work is the block of a `with` statement. `add` gets the lines of the journal that frame it."""

    def __init__(
        self,
        sampler: Sampler,
        readings: Path,
        *,
        idle_seconds: float = 0,
        number: int = 0,
        add: Callable[[JournalLine], object] = lambda line: None,
    ) -> None:
        self.sampler = sampler
        # Why the sampler had stopped before the work did, if it had.
        self.failure: str | None = None
        self._readings, self._idle_seconds, self._number, self._add = readings, idle_seconds, number, add
        self._idle: tuple[float, float] | None = None

    def __enter__(self) -> Self:
        self._add(
            {
                "type": "recording",
                "recording": self._number,
                "unix": now(),
                "anchor_seconds": ANCHOR_SECONDS,
                "sensors": self.sampler.facts,
                "ipw": ipw.__version__,
            }
        )
        self.sampler.start(self._readings)
        self._watch = Watch(self.sampler, self._readings)
        self._watch.first_moves()
        if self._idle_seconds:
            self._idle = self._watch.baseline(self._idle_seconds)
            self._add({"type": "idle", "start_unix": self._idle[0], "end_unix": self._idle[1]})
        self._cpu_at_start = self._cpu_seconds()
        self.start_unix = now()
        return self

    def __exit__(self, *error: object) -> None:
        self.end_unix, self.failure = now(), self.sampler.failure()
        own, busy = (max(0, end - start) for start, end in zip(self._cpu_at_start, self._cpu_seconds(), strict=True))
        with contextlib.closing(self.sampler):
            self._add({"type": "stop", "unix": self.end_unix, "harness_cpu_seconds": own, "machine_cpu_seconds": busy})
            if not any(error):
                self._watch.last_moves()

    def sensed(self) -> Sensed:
        """What the sensors saw, once the block has ended."""
        return Sensed(self._readings, self.sampler.facts, self._idle)

    def _cpu_seconds(self) -> tuple[float, float]:
        """CPU time so far: of this process and the sampler, and of the whole machine."""
        own, times = time.process_time(), psutil.cpu_times()
        with contextlib.suppress(psutil.Error):
            own += sum(psutil.Process(self.sampler.pid).cpu_times()[:2])
        return own, sum(getattr(times, state, 0) for state in ("user", "nice", "system", "irq", "softirq"))


@contextlib.contextmanager
def without_a_folder(sampler: Sampler, idle_seconds: float = 0) -> Iterator[Recorder]:
    """A recorder that has not started, and whose sampler and readings last as long as the block."""
    with tempfile.TemporaryDirectory(prefix="ipw-") as folder, contextlib.closing(sampler):
        yield Recorder(sampler, Path(folder) / "readings.csv", idle_seconds=idle_seconds)
