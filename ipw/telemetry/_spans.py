"""Spans: write them as pairs of events, and read the pairs back."""

import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import Any, Self, cast

from ipw._records.calls import Tokens, Usage, is_cut_off
from ipw._records.lines import EventRecord
from ipw.errors import QueryTimeoutError
from ipw.telemetry._clock import ANCHOR_SECONDS
from ipw.telemetry.events import QUERY, Event, EventRecorder

_KIND_OF_EVENT = {"lm_inference": "lm", "tool_call": "tool", "span": "span"}
_STARTS, _ENDS = ({kind: f"{event}_{edge}" for event, kind in _KIND_OF_EVENT.items()} for edge in ("start", "end"))
TOKEN_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")

_ids = itertools.count(1)
_enclosing: ContextVar[int] = ContextVar("enclosing_span")
_OUTERMOST = Token.MISSING


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of work, with the metadata of both its events."""

    kind: str
    start_unix: float
    end_unix: float
    metadata: dict[str, Any]

    @property
    def name(self) -> str:
        """The tool, the model, or the name that the user gave."""
        return str(next((self.metadata[k] for k in ("tool", "model", "name") if k in self.metadata), self.kind))


class Cancels(dict[object, Callable[[], object]]):
    """What to call when a query is stopped, and whether it has been."""

    __slots__ = ("are_due",)

    def __init__(self) -> None:
        self.are_due = False


_NEVER = Cancels()


class OpenSpan:
    """A context manager that records a start event, and one end event however the block ends.

    It also ends when the `cancels` of its query are called. Its own time is charged to the work inside it, so it
    calls no function that it can do without.
    """

    __slots__ = ("_cancels", "_events", "_kind", "_metadata", "_start", "_token", "id", "results", "seconds")

    def __init__(self, recorder: EventRecorder, kind: str, metadata: dict[str, Any], cancels: Cancels = _NEVER) -> None:
        self.id = metadata["span_id"] = next(_ids)
        self.results: Usage = {}
        self.seconds = 0.0
        self._events = recorder._events
        self._kind = kind
        self._metadata = metadata
        self._cancels = cancels

    def __enter__(self) -> Self:
        if self._cancels.are_due:
            raise QueryTimeoutError("The query was stopped.")
        self._token = token = _enclosing.set(self.id)
        if token.old_value is not _OUTERMOST:
            self._metadata["parent_id"] = token.old_value
        self._start = start = ANCHOR_SECONDS + time.perf_counter()
        self._events.append((_STARTS[self._kind], start, self._metadata))
        self._cancels[self.id] = self
        if self._cancels.are_due:  # since the first look
            self()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(None if error is None else str(error) or type(error).__name__)
        _enclosing.reset(self._token)

    @property
    def has_ended(self) -> bool:
        """Whether its end event is recorded."""
        return hasattr(self, "_start") and self.id not in self._cancels

    def __call__(self) -> None:
        """End with the query."""
        self.end("stopped")

    def end(self, error: str | None = None) -> None:
        """Record the end event. Of two threads that try, the first succeeds."""
        end = ANCHOR_SECONDS + time.perf_counter()
        if self._cancels.pop(self.id, None) is not None:
            metadata = {**self._metadata, **self.results} if self.results else self._metadata
            self._events.append((_ENDS[self._kind], end, metadata if error is None else {**metadata, "error": error}))
            self.seconds = end - self._start

    def record(self, start_unix: float, end_unix: float, error: str | None = None) -> None:
        """Record both events of a span that is already over, in place of a `with` block."""
        ended = self._metadata if error is None else {**self._metadata, "error": error}
        self._events += (_STARTS[self._kind], start_unix, self._metadata), (_ENDS[self._kind], end_unix, ended)
        self.seconds = end_unix - start_unix


def new_span_id() -> int:
    """A number that no other span of this process has."""
    return next(_ids)


@contextlib.contextmanager
def as_a_query(key: int) -> Iterator[None]:
    """The outermost spans that start in the block have `key` as their parent."""
    query, enclosing = QUERY.set(key), _enclosing.set(key)
    try:
        yield
    finally:
        _enclosing.reset(enclosing)
        QUERY.reset(query)


def events_since(recorder: EventRecorder, count: int) -> tuple[list[EventRecord], int]:
    """The events after the first `count` that `recorder` ever had, as they were added; and the count after them."""
    first = max(count, recorder._cleared)
    events = recorder._events[first - recorder._cleared :]
    return events, first + len(events)


def pair_events(events: Iterable[Event]) -> list[Span]:
    """The finished spans among `events`, by start. Events without an id pair like brackets."""
    started: dict[tuple[str, Any], list[Event]] = defaultdict(list)
    spans = []
    for event in events:
        name, _, edge = event.event_type.rpartition("_")
        waiting = started[name, event.metadata.get("span_id")]
        if edge == "start":
            waiting.append(event)
        elif edge == "end" and waiting:
            start = waiting.pop()
            kind = _KIND_OF_EVENT.get(name, name)
            spans.append(Span(kind, start.timestamp, event.timestamp, start.metadata | event.metadata))
    return sorted(spans, key=lambda span: span.start_unix)


def total_tokens(calls: Iterable[Mapping[str, Any]]) -> Tokens:
    """Each token count, summed over the model calls that were not refused; None if it is unknown for any."""
    known = ({} if is_cut_off(call) else call for call in calls)
    replies = [call for call in known if "error" not in call or call.get("input_tokens") is not None]
    totals: dict[str, int | None] = {}
    for name in TOKEN_COUNTS:
        counts = [reply.get(name) for reply in replies]
        totals[name] = sum(filter(None, counts)) if counts and None not in counts else None
    return cast(Tokens, totals)
