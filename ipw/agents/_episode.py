"""One query in progress: its spans, its steps and its deadline."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from dataclasses import dataclass, field
from typing import Any, Protocol

from ipw._records.calls import AgentFacts, Usage
from ipw.agents._result import AgentRunResult, Step
from ipw.agents._verbose import print_step
from ipw.errors import QueryTimeoutError
from ipw.telemetry import EventRecorder, OpenSpan, now, total_tokens
from ipw.tools import CURRENT, QueryContext, started

# How long cancelled work gets to unwind before it counts as unstoppable.
_GRACE_SECONDS = 0.25


@dataclass(kw_only=True)
class Episode(QueryContext):
    """Whoever starts a query holds this, so that a query that fails still shows what it did."""

    recorder: EventRecorder = field(default_factory=EventRecorder)
    seed: int | None = None
    verbose: bool = False
    on_step: Callable[[Step], object] | None = None
    on_token: Callable[[str], object] | None = None
    steps: list[Step] = field(default_factory=list)
    _calls: dict[int, Usage] = field(default_factory=dict, init=False)

    @property
    def calls(self) -> list[Usage]:
        """The usage of each call that the model worked on. It is empty for one that did not reach its end."""
        return list(self._calls.copy().values())

    @property
    def is_over(self) -> bool:
        """Whether the query was stopped, or its time is up."""
        return self.stopped.is_set() or self.seconds_left() == 0

    @contextlib.contextmanager
    def model_call(self, **metadata: Any) -> Iterator[OpenSpan]:
        """The span of a model call, whose tokens are unknown until it is booked."""
        with self.span("lm", **metadata) as span:
            self._calls[span.id] = {}
            try:
                yield span
            finally:
                if self.is_over and self._calls.get(span.id) == {}:
                    span.end("stopped")

    def book(self, span: OpenSpan, usage: Usage | None) -> None:
        """Count a call, unless its span has ended with the query. None is for one that the model never worked on."""
        if usage is None:
            del self._calls[span.id]
        elif not self.stopped.is_set():
            span.results |= usage
            self._calls[span.id] = span.results

    def span(self, kind: str, **metadata: Any) -> OpenSpan:
        """A span that ends when the query is stopped, even if its work goes on."""
        if self.timeout_seconds is not None:
            self.raise_if_stopped()
        return OpenSpan(self.recorder, kind, metadata, self.cancels)

    def add_step(self, step: Step) -> None:
        """Append to the trajectory."""
        self.raise_if_stopped()
        self.steps.append(step)
        if self.verbose:
            print_step(step, self.label)
        if self.on_step:
            self.on_step(step)

    def raise_if_stopped(self) -> None:
        """Unwind a query that is over."""
        if self.is_over:
            limit = f"ran past its limit of {self.timeout_seconds:g} s" if self.timeout_seconds else "was stopped"
            raise QueryTimeoutError(f"The query {limit}.")

    def carry_out(self, work: Callable[[], AgentRunResult]) -> AgentRunResult:
        """Do `work` as this query, within its deadline, and add the totals to the result."""
        context = contextvars.copy_context()
        context.run(CURRENT.set, self)
        try:
            result = context.run(work) if self.timeout_seconds is None else self._in_thread(context, work)
        finally:
            if any(ended is None or ended > self.start_unix for s, ended in _strays.copy().items() if s != id(self)):
                self.flags.add("overlaps_stray_work")
        totals = total_tokens(self.calls)
        return dataclasses.replace(result, trajectory=tuple(self.steps), flags=frozenset(self.flags), **totals)

    def _in_thread(self, context: contextvars.Context, work: Callable[[], AgentRunResult]) -> AgentRunResult:
        outcome = context.run(started, work, "ipw-query")
        try:
            while not outcome.done() and self.seconds_left():
                wait([outcome], self.seconds_left())
            if outcome.done():
                return outcome.result()
        finally:
            if not outcome.done():
                self.stop()
        wait([outcome], _GRACE_SECONDS)
        if not outcome.done():
            # No thread can be killed. It goes on drawing power, which later queries are charged for.
            self.flags.add("left_stray_work")
            _strays[id(self)] = None
            outcome.add_done_callback(lambda _: _strays.__setitem__(id(self), now()))
        self.raise_if_stopped()
        raise AssertionError


# Queries whose work outlived them, and when that work ended.
_strays: dict[int, float | None] = {}


class Solver(Protocol):
    """An agent, as the runner drives it."""

    def solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        """Answer one question. Called through `Episode.carry_out`, from several threads at once."""

    def warm_up(self) -> AgentFacts:
        """Get ready without recording anything, and return what `run.json` says of the agent."""

    def close(self) -> None:
        """Release the tools."""
