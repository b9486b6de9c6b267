"""Record: keep the right number of queries in flight, and append each one to the journal."""

import contextlib
import itertools
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator

import psutil

import ipw
from ipw.datasets._dataset import Question
from ipw.errors import IpwError
from ipw.report._progress import Progress
from ipw.runs._attempt import Attempt
from ipw.runs._counters import logging_counters
from ipw.runs._past import Past
from ipw.runs._scoring import verdict_line
from ipw.runs._setup import Setup, scope_of
from ipw.store._folder import RunFolder
from ipw.telemetry._clock import ANCHOR_SECONDS, now

_MOST_UNREACHABLE = 5
_TICK_SECONDS = 1.0

OnProgress = Callable[[Progress], object] | None


class StoppedError(IpwError):
    """A run cannot go on for now. `flags` are those that `ipw resume` will need."""

    def __init__(self, message: str, flags: str = "") -> None:
        super().__init__(message)
        self.flags = flags


class Runner:
    """One recording. Scoring, writing and progress happen in the calling thread, outside each query."""

    def __init__(self, setup: Setup, folder: RunFolder, past: Past, passes: int, on_progress: OnProgress) -> None:
        self._setup, self._folder, self._past, self._passes = setup, folder, past, passes
        self._on_progress = on_progress
        self._running: set[Attempt] = set()
        self._begun: queue.SimpleQueue[Attempt | None] = queue.SimpleQueue()
        self._ended: queue.SimpleQueue[Attempt] = queue.SimpleQueue()
        self._verdicts: Counter[bool | None] = Counter()
        self._unreachable = 0
        self._spent_usd = past.spent_usd

    def record(self) -> None:
        """Ask every question that is left. However this ends, the folder is valid."""
        sampler, number = self._setup.sampler, self._past.recordings
        with contextlib.ExitStack() as stack:
            self._journal = stack.enter_context(contextlib.closing(self._folder.journal.appender()))
            self._scores = stack.enter_context(contextlib.closing(self._folder.scores.appender()))
            self._journal.add(
                {
                    "type": "recording",
                    "recording": number,
                    "unix": now(),
                    "anchor_seconds": ANCHOR_SECONDS,
                    "sensors": sampler.facts,
                    "ipw": ipw.__version__,
                }
            )
            sampler.start(self._folder.readings_path(number))
            self._sync()
            if seconds := self._setup.config.idle_seconds:
                start = now()
                time.sleep(seconds)
                self._journal.add({"type": "idle", "start_unix": start, "end_unix": now()})
            connection = self._setup.connection
            # No other client has the embedded engine's key.
            if not connection.engine and scope_of(self._setup.config, connection) == "full":
                stack.enter_context(logging_counters(connection.model, self._folder, number))
            stack.callback(self._stop, *self._cpu_seconds())
            # Threads that last, since a new one for each query costs a quarter as much as the query itself.
            for _ in range(self._setup.config.concurrency):
                threading.Thread(target=self._work, name="ipw-worker", daemon=True).start()
                stack.callback(self._begun.put, None)
            self._ask_all()

    def _work(self) -> None:
        while attempt := self._begun.get():
            attempt.work(self._setup.agent)
            self._ended.put(attempt)

    def _waiting(self) -> Iterator[tuple[int, int, Question]]:
        for repeat in range(self._passes):
            for position, question in enumerate(self._setup.questions):
                if (repeat, position) not in self._past.done:
                    yield repeat, position, question
            # A pass starts only when the one before it is over.
            self._wait_until_at_most(0)

    def _ask_all(self) -> None:
        config, numbers = self._setup.config, itertools.count(self._past.attempts)
        self._start_unix = self._last_tick = now()
        for repeat, position, question in self._waiting():
            self._wait_until_at_most(config.concurrency - 1)
            if config.max_cost is not None and self._spent_usd >= config.max_cost:
                self._wait_until_at_most(0)
                spent = f"The run has cost ${self._spent_usd:.4f}, and --max-cost is {config.max_cost:g}."
                raise StoppedError(spent, "--max-cost MORE")
            attempt = Attempt(next(numbers), repeat, position, question, config)
            self._running.add(attempt)
            self._journal.add(attempt.start_line())
            self._begun.put(attempt)
        self._tick()

    def _wait_until_at_most(self, running: int) -> None:
        while len(self._running) > running:
            with contextlib.suppress(queue.Empty):
                self._finish(self._ended.get(timeout=_TICK_SECONDS))
            if now() - self._last_tick >= _TICK_SECONDS:
                self._tick()

    def _finish(self, attempt: Attempt) -> None:
        # A query that lost its meter or its engine is asked again, like any other that was in flight.
        self._check_helpers()
        attempt.close()
        line, scorer = attempt.end_line(self._setup.prices), self._setup.scorer
        verdict = None if scorer.needs_judge else verdict_line(scorer, line)
        # The verdict goes first, so that no crash leaves a finished query without one.
        if verdict:
            self._scores.add(verdict)
        self._journal.add(line)
        self._running.remove(attempt)
        self._verdicts[verdict["correct"] if verdict else None] += 1
        self._spent_usd += line.get("cost_usd", 0)
        is_limited = self._setup.config.max_cost is not None and self._setup.prices.facts
        if is_limited and attempt.result and "cost_usd" not in line:
            raise StoppedError("A query has no token counts, so --max-cost cannot be kept to. Start a run without it.")
        self._unreachable = self._unreachable + 1 if getattr(attempt.error, "unreachable", False) else 0
        if self._unreachable >= _MOST_UNREACHABLE:
            cause = f"{_MOST_UNREACHABLE} queries in a row could not reach the server. {attempt.error}"
            raise StoppedError(cause, "--retry-errors")

    def _check_helpers(self) -> None:
        engine = self._setup.connection.engine
        if failure := self._setup.sampler.failure() or (engine and engine.failure()):
            raise StoppedError(failure)

    def _tick(self) -> None:
        self._check_helpers()
        self._sync()
        self._last_tick = now()
        if self._on_progress:
            sampler, asked = self._setup.sampler, self._verdicts.total()
            done, planned = len(self._past.done) + asked, self._setup.questions.count * self._passes
            self._on_progress(
                Progress(
                    done=done,
                    planned=planned,
                    correct=self._verdicts[True],
                    scored=asked - self._verdicts[None],
                    watts=sampler.watts(),
                    estimated=tuple(device.source == "estimate" for device in sampler.devices),
                    seconds_left=(now() - self._start_unix) * (planned - done) / asked if asked else None,
                )
            )

    def _sync(self) -> None:
        self._scores.sync()
        self._journal.sync()

    def _cpu_seconds(self) -> tuple[float, float]:
        """CPU time so far: of this process and the sampler, and of the whole machine."""
        own, times = time.process_time(), psutil.cpu_times()
        with contextlib.suppress(psutil.Error):
            own += sum(psutil.Process(self._setup.sampler.pid).cpu_times()[:2])
        busy = sum(getattr(times, state, 0) for state in ("user", "nice", "system", "irq", "softirq"))
        return own, busy

    def _stop(self, own_at_start: float, busy_at_start: float) -> None:
        for attempt in self._running:
            attempt.close()
        own, busy = self._cpu_seconds()
        self._journal.add(
            {
                "type": "stop",
                "unix": now(),
                "harness_cpu_seconds": max(0, own - own_at_start),
                "machine_cpu_seconds": max(0, busy - busy_at_start),
            }
        )
        self._sync()
