"""The journal, read into recordings and attempts."""

from dataclasses import dataclass, field
from typing import Any

from ipw.errors import UsageError
from ipw.store._folder import RunFolder
from ipw.telemetry._spans import Span, pair_events
from ipw.telemetry.events import Event


@dataclass(slots=True)
class Attempt:
    """One try at a query. `entry` is its start line, updated by its end line if it has one."""

    entry: dict[str, Any]
    spans: list[Span] = field(default_factory=list)
    # Whether this is the try that the query's row shows.
    counts: bool = False

    @property
    def ended(self) -> bool:
        """False for an attempt that was interrupted."""
        return "status" in self.entry


@dataclass(slots=True)
class Recording:
    """One process's stretch of a run, with its own clock anchor and readings."""

    start: dict[str, Any]
    idle: dict[str, Any] | None = None
    stop: dict[str, Any] | None = None
    attempts: list[Attempt] = field(default_factory=list)


def read_journal(folder: RunFolder) -> list[Recording]:
    """The run's recordings, in order."""
    recordings: list[Recording] = []
    started: dict[int, Attempt] = {}
    latest: dict[tuple[int, int], Attempt] = {}
    for number, entry in enumerate(folder.entries("journal"), 1):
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
                    attempt.spans = pair_events(Event(*event) for event in entry.pop("events"))
                    attempt.entry |= entry
                    latest[attempt.entry["repeat"], attempt.entry["position"]] = attempt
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
