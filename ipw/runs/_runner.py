"""Record: keep the right number of queries in flight, and append each one to the journal."""

import contextlib
import dataclasses
import itertools
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterator

from ipw.datasets._dataset import Question
from ipw.errors import IpwError
from ipw.report._progress import Progress
from ipw.runs._attempt import Attempt
from ipw.runs._setup import Setup
from ipw.store._folder import RunFolder
from ipw.telemetry._clock import ANCHOR_SECONDS, now

_MOST_UNREACHABLE = 5
_TICK_SECONDS = 1.0

OnProgress = Callable[[Progress], object] | None


class Runner:
    """One recording. Scoring, writing and progress happen in the calling thread, outside each query."""

    def __init__(self, setup: Setup, folder: RunFolder, on_progress: OnProgress) -> None:
        self._setup, self._folder, self._on_progress = setup, folder, on_progress
        self._running: set[Attempt] = set()
        self._ended: queue.SimpleQueue[Attempt] = queue.SimpleQueue()
        self._verdicts: Counter[bool | None] = Counter()
        self._unreachable = 0

    def record(self) -> None:
        """Ask every question. However this ends, the folder is valid."""
        with contextlib.ExitStack() as stack:
            self._journal = stack.enter_context(contextlib.closing(self._folder.appender("journal")))
            self._scores = stack.enter_context(contextlib.closing(self._folder.appender("scores")))
            self._journal.add(
                {
                    "type": "recording",
                    "recording": 0,
                    "unix": now(),
                    "anchor_seconds": ANCHOR_SECONDS,
                    "sensors": self._setup.sampler.facts,
                }
            )
            self._setup.sampler.start(self._folder.readings_path(0))
            stack.callback(self._stop)
            if seconds := self._setup.config.idle_seconds:
                start = now()
                time.sleep(seconds)
                self._journal.add({"type": "idle", "start_unix": start, "end_unix": now()})
            self._ask_all()

    def _waiting(self) -> Iterator[tuple[int, int, Question]]:
        for repeat in range(self._setup.config.repeats):
            for position, question in enumerate(self._setup.questions):
                yield repeat, position, question

    def _ask_all(self) -> None:
        config, numbers = self._setup.config, itertools.count()
        self._start_unix = self._last_tick = now()
        for repeat, position, question in self._waiting():
            # A pass starts only when the one before it is over.
            self._wait_until_at_most(config.concurrency - 1 if position else 0)
            attempt = Attempt(next(numbers), repeat, position, question, config)
            self._running.add(attempt)
            self._journal.add(attempt.start_line())
            attempt.start(self._setup.agent, self._ended.put)
        self._wait_until_at_most(0)
        self._tick()

    def _wait_until_at_most(self, running: int) -> None:
        while len(self._running) > running:
            with contextlib.suppress(queue.Empty):
                self._finish(self._ended.get(timeout=_TICK_SECONDS))
            if now() - self._last_tick >= _TICK_SECONDS:
                self._tick()

    def _finish(self, attempt: Attempt) -> None:
        attempt.close()
        line, scorer = attempt.end_line(), self._setup.scorer
        verdict = scorer.verdict(line["question"], line["reply"], line["expected"])
        # The verdict goes first, so that no crash leaves a finished query without one.
        place = {key: line[key] for key in ("attempt", "query_id", "repeat")}
        self._scores.add({**place, "scorer": scorer.name, **dataclasses.asdict(verdict)})
        self._journal.add(line)
        self._running.remove(attempt)
        self._verdicts[verdict.correct] += 1
        self._unreachable = self._unreachable + 1 if getattr(attempt.error, "unreachable", False) else 0
        if self._unreachable >= _MOST_UNREACHABLE:
            raise IpwError(f"{_MOST_UNREACHABLE} queries in a row could not reach the server. {attempt.error}")

    def _tick(self) -> None:
        self._last_tick = now()
        sampler, done = self._setup.sampler, self._verdicts.total()
        if failure := sampler.failure():
            raise IpwError(failure)
        if self._on_progress:
            planned = self._setup.questions.count * self._setup.config.repeats
            self._on_progress(
                Progress(
                    done=done,
                    planned=planned,
                    correct=self._verdicts[True],
                    scored=done - self._verdicts[None],
                    watts=sampler.watts(),
                    estimated=any(device.source == "estimate" for device in sampler.devices),
                    seconds_left=(now() - self._start_unix) * (planned - done) / done if done else None,
                )
            )

    def _stop(self) -> None:
        for attempt in self._running:
            attempt.close()
        self._journal.add({"type": "stop", "unix": now()})
        self._scores.sync()
        self._journal.sync()
