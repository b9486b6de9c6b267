"""Spans: write them as pairs of events, and read the pairs back."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ipw.telemetry.events import Event, EventRecorder

_EVENT_OF_KIND = {"lm": "lm_inference", "tool": "tool_call"}
_KIND_OF_EVENT = {event: kind for kind, event in _EVENT_OF_KIND.items()}
TOKEN_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")

_ids = itertools.count(1)
_enclosing: ContextVar[int | None] = ContextVar("enclosing_span", default=None)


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


class OpenSpan:
    """A context manager that records a start event, and one end event however the block ends."""

    def __init__(self, recorder: EventRecorder, kind: str, metadata: dict[str, Any]) -> None:
        self.id = next(_ids)
        self.results: dict[str, Any] = {}
        self.seconds = 0.0
        self._recorder = recorder
        self._event = _EVENT_OF_KIND.get(kind, kind)
        self._metadata = metadata
        metadata["span_id"] = self.id
        self._unended: list[float] = []

    def __enter__(self) -> "OpenSpan":
        if (parent := _enclosing.get()) is not None:
            self._metadata["parent_id"] = parent
        self._token = _enclosing.set(self.id)
        self._unended.append(self._recorder._add(f"{self._event}_start", self._metadata))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(None if error is None else str(error) or type(error).__name__)
        _enclosing.reset(self._token)

    def end(self, error: str | None = None) -> None:
        """Record the end event. Of two threads that try, the first succeeds."""
        try:
            start = self._unended.pop()
        except IndexError:
            return
        outcome = self.results if error is None else {**self.results, "error": error}
        end = self._recorder._add(f"{self._event}_end", self._metadata | outcome)
        self.seconds = end - start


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


def total_tokens(calls: Iterable[dict[str, Any]]) -> dict[str, int | None]:
    """Each token count, summed over the model calls that got a reply; None if any reply lacked it."""
    replies = [call for call in calls if "error" not in call or call.get("input_tokens") is not None]
    totals: dict[str, int | None] = {}
    for name in TOKEN_COUNTS:
        counts = [reply.get(name) for reply in replies]
        totals[name] = sum(filter(None, counts)) if counts and None not in counts else None
    return totals
