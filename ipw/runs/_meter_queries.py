"""The queries that a `Meter`'s caller marks, each written to the run folder as it ends."""

import asyncio
import contextlib
import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from ipw._records.lines import Bill, EndLine, EventRecord, Interrupted, JournalLine, Place, Status
from ipw.errors import UsageError
from ipw.runs._meter_marks import Query
from ipw.store import Hider, RunFolder
from ipw.telemetry import QUERY, EventRecorder, as_a_query, events_since, new_span_id, now, total_tokens

SCORER = "caller"
_CALLS = ("lm_inference_start", "tool_call_start")
# A time limit reaches an asyncio task as a cancellation.
_TIMEOUTS = (TimeoutError, asyncio.CancelledError)


@dataclass(slots=True)
class _Attempt:
    place: Place
    category: str | None
    start_unix: float
    query: Query | None = None
    # None until it has a row.
    status: Status | None = None
    events: list[EventRecord] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)


class Queries:
    """A query is the parent of the outermost spans in its context, so that finding a span's query costs it nothing."""

    def __init__(self, folder: RunFolder, recorder: EventRecorder, settings: object) -> None:
        self._folder, self._recorder, self._hider = folder, recorder, Hider(settings)
        self._journal, self._lock, self._pid = folder.journal.appender(self._hider), threading.RLock(), os.getpid()
        self._positions: dict[str, int] = {}
        self._repeats: Counter[str] = Counter()
        # Each query has a span's id, as its key here and as the owner of its spans.
        self._open: dict[int, _Attempt] = {}
        self._owners: dict[int, int | None] = {}
        self._attempts = self._events_read = 0
        self._have_overlapped = self._has_verdicts = self._has_answers = False
        self._failed: list[_Attempt] = []
        self._withheld: list[_Attempt] = []
        # The names in the queries' model calls.
        self.models: set[str] = set()
        # Whether a verdict has been written since this was last set to False.
        self.changed = True

    def frame(self, line: JournalLine) -> None:
        """Take a line of the recording's own. The last one waits for `finish`."""
        if line["type"] == "stop":
            self._stop = line
        else:
            self._journal.add(line)

    @contextlib.contextmanager
    def marking(self, query_id: str, category: str | None) -> Iterator[Query]:
        """The block is one query. What it raises goes on to the caller."""
        if os.getpid() != self._pid:
            raise UsageError("This meter belongs to another process. Run queries in threads or asyncio tasks.")
        if QUERY.get() in self._open:
            raise UsageError("A query cannot hold another. Use meter.span(name) for a part of a query.")
        with self._lock:
            self._sort_events()
            attempt = self._begin(query_id, category, now())
            attempt.query = query = Query(query_id, attempt.place["repeat"], lambda: self._judged(attempt))
            self._have_overlapped |= bool(self._open)
            key = new_span_id()
            self._open[key], self._owners[key] = attempt, key
        error = None
        try:
            with as_a_query(key):
                attempt.start_unix = now()
                yield query
        except BaseException as raised:
            error = raised
            raise
        finally:
            end_unix = now()
            with self._lock:
                self._sort_events()
                if self._open.pop(key, None):
                    self._end(attempt, end_unix, error)

    def finish(self, start_unix: float, end_unix: float, error: BaseException | None) -> None:
        """The meter's block has ended. If it marked no query, it is one itself."""
        with self._lock:
            self._sort_events()
            if not self._attempts:
                whole = self._begin("block", None, start_unix)
                whole.events = [
                    event for event in events_since(self._recorder, 0)[0] if start_unix <= event[1] <= end_unix
                ]
                self._end(whole, end_unix, error)
            while self._open:
                self._end(self._open.popitem()[1], end_unix, GeneratorExit("The meter stopped first."))
            # If no answer is ever judged, the failures alone would make an accuracy of 0%.
            if self._has_answers and not self._has_verdicts:
                self._withheld = self._failed
                self._write_verdicts(self._withheld, None)
            # A run without this line is unfinished.
            if error is None or (isinstance(error, SystemExit) and not error.code):
                self._journal.add(self._stop)

    def close(self) -> None:
        """Make the journal outlast a power cut, and close it."""
        with contextlib.closing(self._journal):
            self._journal.sync()

    def _begin(self, query_id: str, category: str | None, start_unix: float) -> _Attempt:
        place: Place = {
            "attempt": self._attempts,
            "query_id": query_id,
            "repeat": self._repeats[query_id],
            "position": self._positions.setdefault(query_id, len(self._positions)),
        }
        self._attempts += 1
        self._repeats[query_id] += 1
        self._journal.add({"type": "start", **place, "start_unix": start_unix})
        return _Attempt(place, category, start_unix)

    def _sort_events(self) -> None:
        """Give each new event to its query. The same queries have been open since the last time."""
        events, self._events_read = events_since(self._recorder, self._events_read)
        # A new thread does not inherit its query. That leaves no doubt as long as queries run one at a time.
        only = None if self._have_overlapped else next(iter(self._open), None)
        for event in events:
            kind, _, facts = event
            owner = self._owners.get(facts.get("parent_id", 0), only)
            # Events that are recorded by hand name their query, since their ids may be anything.
            if "query_key" in facts:
                owner = facts["query_key"]
            elif "span_id" in facts:
                owner = self._owners.setdefault(facts["span_id"], owner)
            if owner in self._open:
                self._open[owner].events.append(event)
            elif kind in _CALLS:
                for attempt in self._open.values():
                    attempt.flags.add("beside_unmarked_call")

    def _end(self, attempt: _Attempt, end_unix: float, error: BaseException | None) -> None:
        events, attempt.events = _all_ended(attempt.events, end_unix), []
        calls = [facts for kind, _, facts in events if kind == "lm_inference_end"]
        self.models |= {str(call["model"]) for call in calls if "model" in call}
        status: Status = "ok" if error is None else "timeout" if isinstance(error, _TIMEOUTS) else "error"
        # Ctrl-C and sys.exit say nothing of the model.
        counts = error is None or isinstance(error, (Exception, *_TIMEOUTS))
        apart: Interrupted = {} if counts else {"interrupted": "stopped"}
        # All that is known of the question. Most datasets number theirs alike.
        question = self._folder.record["dataset"]["name"], attempt.place["query_id"]
        line: EndLine = {
            "type": "end",
            **attempt.place,
            **apart,
            "start_unix": attempt.start_unix,
            "end_unix": end_unix,
            "question": "",
            "question_hash": hashlib.sha256(ascii(question).encode()).hexdigest()[:16],
            "category": attempt.category,
            "expected": None,
            "status": status,
            "stop_reason": None,
            "error": None if error is None else f"{type(error).__name__}: {error}".removesuffix(": "),
            "reply": None,
            "flags": sorted(attempt.flags),
            **total_tokens(calls),
            **Bill(),
            "events": events,
            "trace": None,
        }
        if counts:
            # The verdict goes first, so that no crash leaves a finished query without one.
            attempt.status = status
            if status != "ok":
                self._failed.append(attempt)
                self._write_verdicts([attempt], False)
            elif attempt.query and attempt.query.correct is not None:
                self._judged(attempt)
            self._has_answers |= status == "ok"
        self._journal.add(line)

    def _judged(self, attempt: _Attempt) -> None:
        """A query that failed stays wrong, and one that is open is judged at its end."""
        with self._lock:
            if attempt.status == "ok" and attempt.query:
                self._write_verdicts([attempt], attempt.query.correct)
                if attempt.query.correct is not None:
                    self._write_verdicts(self._withheld, False)
                    self._has_verdicts, self._withheld = True, []

    def _write_verdicts(self, attempts: list[_Attempt], correct: bool | None) -> None:
        for place in (attempt.place for attempt in attempts):
            with contextlib.closing(self._folder.scores.appender(self._hider)) as scores:
                scores.add(
                    {
                        "attempt": place["attempt"],
                        "query_id": place["query_id"],
                        "repeat": place["repeat"],
                        "scorer": SCORER,
                        "answer": None,
                        "correct": correct,
                        "error": None,
                        "score": None if correct is None else float(correct),
                    }
                )
            self.changed = True


def _all_ended(events: list[EventRecord], end_unix: float) -> list[EventRecord]:
    """`events` in order, with an end for each span that outlasts its query."""
    ended = {facts.get("span_id") for kind, _, facts in events if kind.endswith("_end")}
    ends = [
        (f"{kind.removesuffix('_start')}_end", max(unix, end_unix), {**facts, "error": "stopped"})
        for kind, unix, facts in events
        if kind.endswith("_start") and facts.get("span_id") not in ended
    ]
    return sorted(events + ends, key=lambda event: event[1])
