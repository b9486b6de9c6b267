"""The journal, read into recordings and attempts."""

from dataclasses import dataclass, field

from ipw._records.lines import EndLine, IdleLine, RecordingLine, StartLine, StopLine
from ipw.errors import UsageError
from ipw.store import RunFolder
from ipw.telemetry import Event, Span, pair_events


@dataclass(slots=True)
class Attempt:
    """One try at a query. `entry` is its end line, or its start line if it has none."""

    entry: StartLine | EndLine
    spans: list[Span] = field(default_factory=list)
    # Whether this is the try that the query's row shows.
    counts: bool = False

    @property
    def end(self) -> EndLine | None:
        """None for an attempt that never ended."""
        return self.entry if self.entry["type"] == "end" else None

    @property
    def is_loose(self) -> bool:
        """Whether these are calls of a recorded program that belong to no query."""
        return self.entry.get("interrupted") == "no_query"


@dataclass(slots=True)
class Recording:
    """One process's stretch of a run, with its own clock anchor and readings."""

    start: RecordingLine
    idle: IdleLine | None = None
    stop: StopLine | None = None
    attempts: list[Attempt] = field(default_factory=list)


def read_journal(folder: RunFolder) -> list[Recording]:
    """The run's recordings, in order."""
    recordings: list[Recording] = []
    started: dict[int, Attempt] = {}
    latest: dict[tuple[int, int], Attempt] = {}
    for number, entry in enumerate(folder.journal, 1):
        try:
            match entry["type"]:
                case "recording":
                    recordings.append(Recording(entry))
                case "idle":
                    recordings[-1].idle = entry
                case "stop":
                    recordings[-1].stop = entry
                case "start":
                    started[entry["attempt"]] = Attempt(entry)
                    recordings[-1].attempts.append(started[entry["attempt"]])
                case "end":
                    attempt = started.pop(entry["attempt"])
                    attempt.spans = pair_events(Event(*event) for event in entry["events"])
                    attempt.entry = entry
                    # The spans hold the same, and a long run has many.
                    entry["events"] = []
                    if "interrupted" not in entry:
                        latest[entry["repeat"], entry["position"]] = attempt
                case other:
                    raise KeyError(other)
        except (LookupError, TypeError) as error:
            raise UsageError(
                f"The journal of {folder.path} is damaged at line {number}: it does not fit the lines before it. "
                "Restore it from a copy, or delete that line."
            ) from error
    for attempt in latest.values():
        attempt.counts = True
    return recordings
