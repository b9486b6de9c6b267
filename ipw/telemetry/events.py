"""Timestamped events around model calls and tool calls."""

from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from operator import itemgetter
from typing import Any

from ipw.telemetry._clock import now

__all__ = ["Event", "EventRecorder", "EventType"]

# The key of the `Meter`'s query that this thread or task is in.
QUERY: ContextVar[int | None] = ContextVar("marked_query", default=None)


class EventType(StrEnum):
    """The events that an agent records. Each equals and prints as its plain string."""

    LM_INFERENCE_START = "lm_inference_start"
    LM_INFERENCE_END = "lm_inference_end"
    TOOL_CALL_START = "tool_call_start"
    TOOL_CALL_END = "tool_call_end"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, slots=True)
class Event:
    """One moment. `timestamp` is in Unix seconds; a start and its end share `metadata["span_id"]`."""

    event_type: str
    timestamp: float
    metadata: dict[str, Any]


class EventRecorder:
    """A thread-safe list of events, in the order of their timestamps."""

    def __init__(self) -> None:
        # Plain tuples, and no lock, so that a span costs the work inside it as little as possible.
        self._events: list[tuple[str, float, dict[str, Any]]] = []
        self._cleared = 0

    def record(self, event_type: str, **metadata: Any) -> Event:
        """Add an event, stamped now."""
        if (key := QUERY.get()) is not None:
            metadata["query_key"] = key
        self._events.append(event := (str(event_type), now(), metadata))
        return Event(*event)

    def get_events(self) -> list[Event]:
        """A copy of the events so far."""
        return [Event(kind, unix, dict(metadata)) for kind, unix, metadata in sorted(self._events, key=itemgetter(1))]

    def clear(self) -> None:
        """Forget the events so far."""
        self._cleared += len(self._events)
        self._events.clear()
