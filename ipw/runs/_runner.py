"""Record: keep the right number of queries in flight, and append each one to the journal."""

import contextlib
import itertools
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import psutil

import ipw
from ipw.datasets._dataset import Question
from ipw.errors import IpwError
from ipw.report._progress import Progress
from ipw.runs._attempt import Attempt
from ipw.runs._past import Past
from ipw.runs._scoring import verdict_line
from ipw.runs._setup import Setup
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
    """One recording. Scoring and writing happen between queries, and the calling thread only watches."""

    def __init__(self, setup: Setup, folder: RunFolder, past: Past, passes: int, on_progress: OnProgress) -> None:
        self._setup, self._folder, self._past, self._passes = setup, folder, past, passes
        self._on_progress = on_progress
        self._running: set[Attempt] = set()
        self._numbers = itertools.count(past.attempts)
        # Held for all bookkeeping. Once the recording is stopped, nothing more is begun or written.
        self._turn = threading.Lock()
        self._stopped = self._over_budget = False
        self._verdicts: Counter[bool | None] = Counter()
        self._unreachable = 0
        self._spent_usd = past.spent_usd

    def record(self) -> None:
        """Ask every question that is left. However this ends, the folder is valid."""
        sampler, number = self._setup.sampler, self._past.recordings
        with contextlib.ExitStack() as stack:
            self._journal = stack.enter_context(contextlib.closing(self._folder.appender("journal")))
            self._scores = stack.enter_context(contextlib.closing(self._folder.appender("scores")))
            self._journal.add(
                {"type": "recording", "recording": number, "unix": now(), "anchor_seconds": ANCHOR_SECONDS}
                | {"sensors": sampler.facts, "ipw": ipw.__version__}
            )
            sampler.start(self._folder.readings_path(number))
            self._sync()
            if seconds := self._setup.config.idle_seconds:
                start = now()
                time.sleep(seconds)
                self._journal.add({"type": "idle", "start_unix": start, "end_unix": now()})
            stack.callback(self._stop, self._cpu_seconds())
            self._start_unix = now()
            for repeat in range(self._passes):
                self._ask_pass(repeat)
            self._tick()

    def _ask_pass(self, repeat: int) -> None:
        """Return when the whole pass is over, so that the next cannot feed on its prompt cache."""
        questions = enumerate(self._setup.questions)
        waiting = ((repeat, *numbered) for numbered in questions if (repeat, numbered[0]) not in self._past.done)
        workers = self._setup.config.concurrency
        ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        for _ in range(workers):
            threading.Thread(target=self._work, args=[waiting, ended], name="ipw-worker", daemon=True).start()
        while workers:
            try:
                if error := ended.get(timeout=_TICK_SECONDS):
                    raise error
                workers -= 1
            except queue.Empty:
                self._tick()
        if self._over_budget:
            spent = f"The run has cost ${self._spent_usd:.4f}, and --max-cost is {self._setup.config.max_cost:g}."
            raise StoppedError(spent, "--max-cost MORE")

    def _work(self, waiting: Iterator[tuple[int, int, Question]], ended: "queue.SimpleQueue[Any]") -> None:
        """A worker does its own bookkeeping, since handing each query over costs a sixth as much as asking it."""
        attempt = error = None
        while True:
            with self._turn:
                try:
                    if attempt and not self._stopped:
                        self._finish(attempt)
                    attempt = None if self._stopped else self._begin(waiting)
                except BaseException as raised:
                    attempt, error, self._stopped = None, raised, True
            if not attempt:
                return ended.put(error)
            attempt.work(self._setup.agent)

    def _begin(self, waiting: Iterator[tuple[int, int, Question]]) -> Attempt | None:
        config = self._setup.config
        if not (query := next(waiting, None)):
            return None
        if config.max_cost is not None and self._spent_usd >= config.max_cost:
            self._over_budget = True
            return None
        attempt = Attempt(next(self._numbers), *query, config)
        self._running.add(attempt)
        self._journal.add(attempt.start_line())
        return attempt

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
        if self._on_progress:
            sampler, verdicts = self._setup.sampler, self._verdicts.copy()
            asked = verdicts.total()
            done, planned = len(self._past.done) + asked, self._setup.questions.count * self._passes
            self._on_progress(
                Progress(
                    done=done,
                    planned=planned,
                    correct=verdicts[True],
                    scored=asked - verdicts[None],
                    watts=sampler.watts(),
                    estimated=tuple(device.source == "estimate" for device in sampler.devices),
                    seconds_left=(now() - self._start_unix) * (planned - done) / asked if asked else None,
                )
            )

    def _sync(self) -> None:
        self._scores.sync()
        self._journal.sync()

    def _cpu_seconds(self) -> dict[str, float]:
        """CPU time so far: of this process and the sampler, and of the whole machine."""
        own, times = time.process_time(), psutil.cpu_times()
        with contextlib.suppress(psutil.Error):
            own += sum(psutil.Process(self._setup.sampler.pid).cpu_times()[:2])
        busy = sum(getattr(times, state, 0) for state in ("user", "nice", "system", "irq", "softirq"))
        return {"harness_cpu_seconds": own, "machine_cpu_seconds": busy}

    def _stop(self, cpu_at_start: dict[str, float]) -> None:
        with self._turn:
            self._stopped = True
        for attempt in self._running:
            attempt.close()
        used = {name: max(0, seconds - cpu_at_start[name]) for name, seconds in self._cpu_seconds().items()}
        self._journal.add({"type": "stop", "unix": now(), **used})
        self._sync()
