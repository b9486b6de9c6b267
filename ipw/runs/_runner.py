"""Record: keep the right number of queries in flight, and append each one to the journal."""

import contextlib
import gc
import itertools
import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterator

from ipw._records.calls import is_cut_off, lacks_counts
from ipw._records.lines import EndLine, JournalLine
from ipw._secrets import masked
from ipw.datasets import Question
from ipw.errors import IpwError
from ipw.report import Progress
from ipw.runs._attempt import Attempt
from ipw.runs._counters import logging_counters
from ipw.runs._past import Past
from ipw.runs._recorder import Recorder
from ipw.runs._scoring import verdict_line
from ipw.runs._setup import Setup, scope_of
from ipw.store import Hider, RunFolder
from ipw.telemetry import now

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
        self._spent_usd, self._spent_more = past.spent_usd, past.spent_more

    def record(self) -> None:
        """Ask every question that is left. However this ends, the folder is valid."""
        config, connection, number = self._setup.config, self._setup.connection, self._past.recordings
        hider = Hider(config, [tool["name"] for tool in self._setup.agent_facts.get("tools", [])])
        with contextlib.ExitStack() as files, contextlib.ExitStack() as stack:
            self._journal = files.enter_context(contextlib.closing(self._folder.journal.appender(hider)))
            self._scores = files.enter_context(contextlib.closing(self._folder.scores.appender(hider)))
            # Walking all that was imported would stall some query for a fifth of a second.
            if not gc.get_freeze_count():
                files.callback(gc.unfreeze)
            gc.freeze()
            readings, sampler = self._folder.readings_path(number), self._setup.sampler
            stack.enter_context(
                Recorder(sampler, readings, idle_seconds=config.idle_seconds, number=number, add=self._add_for_good)
            )
            # No other client has the embedded engine's key.
            if not connection.engine and scope_of(config, connection) == "full":
                files.enter_context(logging_counters(connection.model, self._folder, number))
            stack.callback(self._stop)
            # Threads that last, since a new one for each query costs a quarter as much as the query itself.
            for _ in range(config.concurrency):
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
                spent = f"{'at least ' * self._spent_more}${self._spent_usd:.4f}"
                cause = f"The run has cost {spent}, and --max-cost is {config.max_cost:g}."
                raise StoppedError(cause, "--max-cost MORE")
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
            self._scores.add(verdict, line)
        self._journal.add(line)
        self._running.remove(attempt)
        self._verdicts[verdict["correct"] if verdict else None] += 1
        if self._setup.config.max_cost is not None and self._setup.prices.facts:
            self._pay(attempt, line)
        self._unreachable = self._unreachable + 1 if getattr(attempt.error, "unreachable", False) else 0
        if self._unreachable >= _MOST_UNREACHABLE:
            cause = f"{_MOST_UNREACHABLE} queries in a row could not reach the server. {masked(line['error'])}"
            raise StoppedError(cause, "--retry-errors")

    def _pay(self, attempt: Attempt, line: EndLine) -> None:
        """Count a query against --max-cost. A call that was cut off is a mishap; a reply without counts would recur."""
        uncounted = [call for call in attempt.calls() if lacks_counts(call)]
        self._spent_usd += line.get("cost_usd", 0)
        self._spent_more |= bool(uncounted)
        if attempt.result and ("cost_usd" not in line or not all(map(is_cut_off, uncounted))):
            lacks = "price for its second model" if "second_model" in line["flags"] else "token counts"
            raise StoppedError(f"A query has no {lacks}, so --max-cost cannot be kept to. Start a run without it.")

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

    def _add_for_good(self, line: JournalLine) -> None:
        self._journal.add(line)
        self._sync()

    def _stop(self) -> None:
        for attempt in self._running:
            attempt.close()
