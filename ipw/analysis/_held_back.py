"""Whether ipw itself kept fewer calls at the server than the run asked for."""

import statistics
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ipw._records.lines import EndLine
from ipw._records.note import Note
from ipw._records.run import RunRecord, is_open_ended
from ipw.analysis._journal import Recording
from ipw.telemetry import Span

_FEWEST_TURNS = 30
_NOTABLE_SHARE = 0.15
_NOTABLE_SLOTS = 2

_Query = tuple[EndLine, list[Span]]


@dataclass(frozen=True, slots=True)
class _Turn:
    """A slot's time, from the end of one query to the end of the next."""

    empty_seconds: float
    query_seconds: float
    # Of the query's: how long a call was at the server, and how long ipw was at work or waited for a core.
    server_seconds: float
    harness_seconds: float


def held_back(record: RunRecord, recordings: list[Recording]) -> Iterator[Note]:
    """By Little's law, the calls at the server are the slots times the share of a slot's time that is spent there."""
    if is_open_ended(record):
        return
    slots, is_built_in = record["config"]["concurrency"], "kind" not in record["agent_facts"]
    turns = [turn for own in _passes(recordings) for turn in _turns(own, slots, is_built_in=is_built_in)]
    if len(turns) < _FEWEST_TURNS:
        return
    # The median passes over the pauses that a run makes on purpose, such as for a server's restart.
    empty = statistics.median(turn.empty_seconds for turn in turns) * len(turns)
    lost = empty + sum(turn.harness_seconds for turn in turns)
    whole = empty + sum(turn.query_seconds for turn in turns)
    if lost > whole * max(_NOTABLE_SHARE, _NOTABLE_SLOTS / slots):
        reached = slots * sum(turn.server_seconds for turn in turns) / whole
        yield Note(
            "concurrency_not_reached",
            f"--concurrency was {slots}, but ipw kept only about {reached:.{0 if reached >= 10 else 1}f} calls at the "
            f"server: its own work, or a wait for the CPU, took {lost / whole:.0%} of each slot's time. The joules and "
            "speeds are not those of a full batch.",
            "Run ipw on a free, fast core, ask for longer replies, or lower --concurrency.",
        )


def _passes(recordings: list[Recording]) -> Iterator[list[_Query]]:
    """Each has a ramp and a tail of its own."""
    for recording in recordings:
        passes: defaultdict[int, list[_Query]] = defaultdict(list)
        for attempt in recording.attempts:
            if end := attempt.end:
                passes[end["repeat"]].append((end, attempt.spans))
        yield from passes.values()


def _turns(queries: list[_Query], slots: int, *, is_built_in: bool) -> Iterator[_Turn]:
    """The first queries fill the slots, and each later one takes the slot that has been free longest."""
    queries = sorted(queries, key=lambda query: query[0]["start_unix"])
    ends = sorted(line["end_unix"] for line, _ in queries)
    timeouts = sorted(line["end_unix"] for line, _ in queries if line["status"] == "timeout")
    for (line, spans), (earlier, _), freed in zip(queries[slots:], queries, ends, strict=False):
        start, seconds = line["start_unix"], line["end_unix"] - line["start_unix"]
        # After a timeout, the slots stay empty while the server drains.
        if line["status"] != "ok" or bisect_left(timeouts, earlier["start_unix"]) < bisect_right(timeouts, start):
            continue
        calls = [(span.end_unix - span.start_unix, span.metadata) for span in spans if span.kind == "lm"]
        at_server = sum(min(facts.get("round_trip_seconds", own), own) for own, facts in calls)
        harness = sum(own for own, _ in calls) - at_server
        # Between its spans, a user's agent runs its own code, and a retry waits.
        if is_built_in and "retried" not in line["flags"]:
            harness += max(0, seconds - sum(span.end_unix - span.start_unix for span in spans))
        yield _Turn(max(0, start - freed), seconds, at_server, harness)
