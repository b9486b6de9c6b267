"""Record: keep the right number of queries in flight, and append each one to the journal."""

import contextlib
import gc
import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator

from ipw._records.calls import is_cut_off, lacks_counts
from ipw._records.lines import EndLine, Interruption, JournalLine
from ipw._secrets import masked
from ipw.agents import ping
from ipw.datasets import Question
from ipw.errors import IpwError, ModelError, QueryTimeoutError
from ipw.report import Progress
from ipw.runs._attempt import Attempt, Key
from ipw.runs._counters import logging_counters
from ipw.runs._doubts import Doubts
from ipw.runs._drain import Drain
from ipw.runs._past import Past
from ipw.runs._pauses import Pauses
from ipw.runs._recorder import Recorder
from ipw.runs._scoring import verdict_line
from ipw.runs._setup import Setup, scope_of
from ipw.runs._waiting import PING_SECONDS
from ipw.store import Hider, RunFolder
from ipw.telemetry import now

_MOST_SUSPENSIONS = 2
_TICK_SECONDS = 1.0

OnProgress = Callable[[Progress], object] | None


class StoppedError(IpwError):
    """A run cannot go on for now. `flags` are those that `ipw resume` will need."""

    def __init__(self, message: str, flags: str = "") -> None:
        super().__init__(message)
        self.flags = flags


class OutageError(IpwError):
    """The server serves nothing. `error` is how it last failed."""

    def __init__(self, message: str, error: IpwError) -> None:
        super().__init__(message)
        self.error = error


class SuspendedError(IpwError):
    """The process stood still, so its clocks and its idle baseline are stale."""


class Runner:
    """One recording, which keeps `past` up to date.

    Scoring, writing and progress happen in the calling thread, outside each query.
    """

    def __init__(self, setup: Setup, folder: RunFolder, past: Past, passes: int, on_progress: OnProgress) -> None:
        self._setup, self._folder, self._past, self._passes = setup, folder, past, passes
        self._on_progress = on_progress
        self._running: set[Attempt] = set()
        self._begun: queue.SimpleQueue[Attempt | None] = queue.SimpleQueue()
        self._ended: queue.SimpleQueue[Attempt] = queue.SimpleQueue()
        self._verdicts: Counter[bool | None] = Counter()
        self._doubts, self._pauses = Doubts(past.failed_before), Pauses()
        # Attempts until the server has drained their calls, and until their start is written; queries to ask again.
        self._abandoned: list[Attempt] = []
        self._beginning: deque[Attempt] = deque()
        self._again: deque[tuple[Key, Question]] = deque()
        self._is_metered = scope_of(setup.config, setup.connection) == "full"
        self._has_budget = setup.config.max_cost is not None and bool(setup.prices.facts)

    def record(self) -> None:
        """Ask every question that is left. However this ends, the folder is valid."""
        config, connection, number = self._setup.config, self._setup.connection, self._past.recordings
        self._past.recordings += 1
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
            if not connection.engine and self._is_metered:
                files.enter_context(logging_counters(connection.model, self._folder, number))
            self._drain = Drain(self._setup, self._folder.record["server"]["software"])
            stack.enter_context(self._pauses)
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

    def _ask_all(self) -> None:
        self._start_unix = self._last_tick = now()
        # A pilot may have asked some questions in a pass that is still to come.
        self._done_ahead = sum(repeat >= self._passes for repeat, _ in self._past.done)
        # A pass starts only when the one before it is over.
        for repeat in range(self._passes):
            queries = (((repeat, position), question) for position, question in enumerate(self._setup.questions))
            self._ask_pass((key, question) for key, question in queries if key not in self._past.done)
        self._tick()

    def _ask_pass(self, fresh: Iterator[tuple[Key, Question]]) -> None:
        while True:
            self._wait_until_at_most(self._setup.config.concurrency - 1)
            if self._abandoned or self._doubts.call_for_a_look or self._pauses.seconds:
                self._look_around()
            if query := self._again.popleft() if self._again else next(fresh, None):
                self._begin(*query)
            elif self._running:
                self._wait_until_at_most(len(self._running) - 1)
            elif self._doubts.held:
                self._look_around()
            else:
                return

    def _begin(self, key: Key, question: Question) -> None:
        config, past = self._setup.config, self._past
        if config.max_cost is not None and past.spent_usd >= config.max_cost:
            self._look_around()
            spent = f"{'at least ' * past.spent_more}${past.spent_usd:.4f}"
            raise StoppedError(f"The run has cost {spent}, and --max-cost is {config.max_cost:g}.", "--max-cost MORE")
        attempt = Attempt(past.attempts, *key, question, config)
        past.attempts += 1
        if self._drain.still_overlaps():
            attempt.episode.flags.add("overlaps_stray_work")
        self._running.add(attempt)
        self._journal.hold(attempt.start_line())
        self._beginning.append(attempt)

    def _flush(self) -> None:
        """The verdicts go first, so that no crash leaves a finished query without one. Work starts last."""
        self._scores.flush()
        self._journal.flush()
        while self._beginning:
            self._begun.put(self._beginning.popleft())

    def _wait_until_at_most(self, running: int) -> None:
        while len(self._running) > running:
            self._flush()
            with contextlib.suppress(queue.Empty):
                ended = [self._ended.get(timeout=_TICK_SECONDS)]
                ended += [self._ended.get() for _ in range(self._ended.qsize())]
                # A query that lost its meter or its engine is asked again, like any other that was in flight.
                self._check_helpers()
                for attempt in ended:
                    self._finish(attempt)
            if now() - self._last_tick >= _TICK_SECONDS:
                self._tick()

    def _finish(self, attempt: Attempt) -> None:
        attempt.close()
        self._running.remove(attempt)
        if self._has_budget:
            # Now, since an attempt in doubt is written only after others have begun.
            self._past.spent_usd += attempt.bill(self._setup.prices).get("cost_usd", 0)
            self._past.spent_more |= any(map(lacks_counts, attempt.calls()))
        if self._pauses.any_in(attempt.episode.start_unix, attempt.end_unix):
            self._past.suspended[attempt.key] += 1
            if self._past.suspended[attempt.key] <= _MOST_SUSPENSIONS:
                self._write(attempt, "suspended")
                return
            attempt.episode.flags.add("stood_still")
        hung_up = attempt.error and attempt.left_a_call
        if attempt.find_blame(is_metered=self._is_metered) or (
            hung_up and not self._drain.is_needed(len(self._running))
        ):
            self._doubts.hold(attempt)
        elif hung_up:
            self._abandoned.append(attempt)
            for other in self._running:
                other.episode.flags.add("overlaps_stray_work")
        else:
            self._write(attempt)
            if attempt.result:
                self._settle(self._doubts.cleared_by(attempt))

    def _look_around(self) -> None:
        """With no query in flight, find out what became of the server and of this process."""
        self._wait_until_at_most(0)
        self._flush()
        held, abandoned = self._doubts.held, self._abandoned
        try:
            if abandoned and (drained_unix := self._drain.wait()):
                for attempt in abandoned:
                    attempt.lasts_until(drained_unix)
            elif held:
                all_answered = all(attempt.blame for attempt in held)
                ping(self._setup.connection, PING_SECONDS if all_answered else self._drain.limit_seconds)
        except (ModelError, QueryTimeoutError) as error:
            # A server that hangs at the same question twice may have been given an endless one.
            for attempt in [own for own in abandoned if own.key in self._past.failed_before]:
                abandoned.remove(attempt)
                self._write(attempt)
            if isinstance(error, QueryTimeoutError):
                error = ModelError("The model server takes calls, and does not answer them.")
            raise OutageError(f"The server no longer serves. {masked(str(error))}", error) from None
        if held and self._doubts.nothing_gets_through():
            cause = masked(held[-1].message)
            raise OutageError(f"The server fails every query. {cause}", ModelError(cause))
        while abandoned:
            attempt = abandoned.pop(0)
            is_stretched = self._pauses.any_in(attempt.episode.start_unix, attempt.end_unix)
            self._write(attempt, "suspended" if is_stretched and "stood_still" not in attempt.episode.flags else None)
        self._settle(self._doubts.cleared_by_a_ping())
        if self._pauses.seconds:
            raise SuspendedError(f"ipw stood still for {self._pauses.seconds:.0f} s, as under Ctrl-Z or in a sleep.")

    def _settle(self, decided: Iterator[tuple[Attempt, bool]]) -> None:
        for attempt, again in decided:
            self._write(attempt, "server" if again else None)
            if again:
                self._again.append((attempt.key, attempt.question))

    def _write(self, attempt: Attempt, interrupted: Interruption | None = None) -> None:
        line, scorer = attempt.end_line(self._setup.prices, interrupted), self._setup.scorer
        verdict = None if scorer.needs_judge or interrupted else verdict_line(scorer, line)
        if verdict:
            self._scores.hold(verdict, line)
        self._journal.hold(line)
        if not interrupted:
            self._past.done.add(attempt.key)
            self._verdicts[verdict["correct"] if verdict else None] += 1
        if self._has_budget:
            self._check_priced(attempt, line)

    def _check_priced(self, attempt: Attempt, line: EndLine) -> None:
        """A call that was cut off is a mishap; a reply without counts would recur."""
        uncounted = [call for call in attempt.calls() if lacks_counts(call)]
        if attempt.result and not attempt.blame and ("cost_usd" not in line or not all(map(is_cut_off, uncounted))):
            unpriced = "second_model" in line["flags"] or (attempt.calls() and not uncounted)
            lacks = "price for its second model" if unpriced else "token counts"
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
            done, planned = len(self._past.done) - self._done_ahead, self._setup.questions.count * self._passes
            self._on_progress(
                Progress(
                    done=done - self._past.passed_over,
                    planned=planned - self._past.passed_over,
                    correct=self._verdicts[True],
                    scored=asked - self._verdicts[None],
                    watts=sampler.watts(),
                    estimated=tuple(device.source == "estimate" for device in sampler.devices),
                    seconds_left=(now() - self._start_unix) * (planned - done) / asked if asked else None,
                )
            )

    def _sync(self) -> None:
        self._flush()
        self._scores.sync()
        self._journal.sync()

    def _add_for_good(self, line: JournalLine) -> None:
        self._journal.hold(line)
        self._sync()

    def _stop(self) -> None:
        self._beginning.clear()
        for attempt in self._running:
            attempt.close()
        for attempt in self._abandoned + self._doubts.held:
            self._write(attempt, "server")
