"""What a run has done so far, as far as going on with it is concerned."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ipw._records.blame import blame_of
from ipw._records.calls import lacks_counts
from ipw._records.run import count_of
from ipw.analysis import load, read_journal
from ipw.store import RunFolder


@dataclass(slots=True)
class Past:
    """The numbers that the next recording and attempt get, and the queries that need none."""

    recordings: int = 0
    attempts: int = 0
    # (repeat, position)
    done: set[tuple[int, int]] = field(default_factory=set)
    # The queries that a server's fault had interrupted before this process began.
    failed_before: set[tuple[int, int]] = field(default_factory=set)
    # How often this process was suspended during each query.
    suspended: Counter[tuple[int, int]] = field(default_factory=Counter)
    spent_usd: float = 0.0
    # Whether calls of unknown cost come on top of that.
    spent_more: bool = False
    # How many of `done` a pilot only passes over.
    passed_over: int = 0

    def narrow_to(self, pilot: int | None, folder: RunFolder, passes: int) -> None:
        """Leave only the questions of a pilot of this size, if there is one, to be asked in the first `passes`."""
        if pilot:
            others = pilot_order(folder)[pilot:]
            unasked = {(repeat, position) for repeat in range(passes) for position in others} - self.done
            self.done |= unasked
            self.passed_over += len(unasked)

    def has_passes(self, folder: RunFolder, passes: int) -> bool:
        """Whether the first `passes` passes are whole."""
        return sum(repeat < passes for repeat, _ in self.done) == passes * count_of(folder.record)


def pilot_order(folder: RunFolder) -> list[int]:
    """The run's positions at random, since the first questions of a file are no fair sample of it."""
    chance = np.random.default_rng(folder.record["config"]["seed"] or 0)
    return list(chance.permutation(count_of(folder.record)).tolist())


def past_of(folder: RunFolder, *, retry_errors: bool) -> Past:
    """Read the journal. A query is not done if its server failed it or its meter missed it.

    With `retry_errors`, no query that failed is.
    """
    recordings = read_journal(folder)
    attempts = [attempt for recording in recordings for attempt in recording.attempts]
    ends, unmetered = [attempt.end for attempt in attempts if attempt.end], _unmetered(folder)
    kept = [
        end
        for end in (attempt.end for attempt in attempts if attempt.end and attempt.counts)
        if end["attempt"] not in unmetered
        and (end["status"] == "ok" or not (retry_errors or blame_of(end["error"]) == "server"))
    ]
    return Past(
        recordings=folder.next_recording(max((r.start["recording"] + 1 for r in recordings), default=0)),
        attempts=max((attempt.entry["attempt"] + 1 for attempt in attempts), default=0),
        done={(end["repeat"], end["position"]) for end in kept},
        failed_before={(end["repeat"], end["position"]) for end in ends if end.get("interrupted") == "server"},
        spent_usd=sum(end.get("cost_usd") or 0 for end in ends),
        spent_more=any(not a.end or any(lacks_counts(s.metadata) for s in a.spans if s.kind == "lm") for a in attempts),
    )


def _unmetered(folder: RunFolder) -> set[int]:
    """The attempts whose rows have no joules. A client's joules are not worth a second bill."""
    if folder.record["energy_scope"] == "client" or not folder.may_warn_of("readings_missing"):
        return set()
    rows = load(folder.path).queries
    return set(rows.attempt[rows.joules.isna()]) if len(rows) else set()
