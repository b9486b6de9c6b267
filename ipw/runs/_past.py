"""What a run has done so far, as far as going on with it is concerned."""

from dataclasses import dataclass, field

from ipw._records.calls import lacks_counts
from ipw.analysis import read_journal
from ipw.store import RunFolder


@dataclass(slots=True)
class Past:
    """The numbers that the next recording and attempt get, and the queries that need none."""

    recordings: int = 0
    attempts: int = 0
    # (repeat, position)
    done: set[tuple[int, int]] = field(default_factory=set)
    spent_usd: float = 0.0
    # Whether calls of unknown cost come on top of that.
    spent_more: bool = False

    def has_passes(self, folder: RunFolder, passes: int) -> bool:
        """Whether the first `passes` passes are whole."""
        return sum(repeat < passes for repeat, _ in self.done) == passes * folder.record["dataset"]["count"]


def past_of(folder: RunFolder, *, retry_errors: bool) -> Past:
    """Read the journal. With `retry_errors`, a query that failed is not done."""
    recordings = read_journal(folder)
    attempts = [attempt for recording in recordings for attempt in recording.attempts]
    kept = [a.end for a in attempts if a.end and a.counts and (a.end["status"] == "ok" or not retry_errors)]
    return Past(
        recordings=folder.next_recording(max((r.start["recording"] + 1 for r in recordings), default=0)),
        attempts=max((attempt.entry["attempt"] + 1 for attempt in attempts), default=0),
        done={(entry["repeat"], entry["position"]) for entry in kept},
        spent_usd=sum(attempt.end.get("cost_usd") or 0 for attempt in attempts if attempt.end),
        spent_more=any(not a.end or any(lacks_counts(s.metadata) for s in a.spans if s.kind == "lm") for a in attempts),
    )
