"""Run the ledger over each recording, and lay its joules out as columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ipw.analysis._journal import Recording
from ipw.energy._curve import joules_between
from ipw.energy._device import Device
from ipw.energy._ledger import attribute
from ipw.energy._policy import Work
from ipw.store._folder import RunFolder
from ipw.telemetry._readings import read_readings


@dataclass(frozen=True, slots=True)
class Energy:
    """A row for each attempt and for each span, in the journal's order; and what the summary says of energy."""

    attempts: pd.DataFrame
    spans: pd.DataFrame
    facts: dict[str, Any]
    warnings: list[str]


def energy_of(folder: RunFolder, recordings: list[Recording]) -> Energy:
    """Attribute all that the run's meters saw."""
    devices = [Device(**device) for device in folder.record["sensors"]["devices"]]
    attempts, spans, books = [], [], []
    for recording in filter(lambda recording: recording.attempts, recordings):
        readings = read_readings(folder.readings_path(recording.start["recording"]), devices)
        last_reading = min(own.unix.max(initial=0) for own in readings.values())
        work = _work(recording, recording.stop["unix"] if recording.stop else last_reading)
        accounts = attribute(readings, work, work.query_start.min(), work.query_end.max())
        shares = {device: account.shares for device, account in accounts.items()}
        own_spans = _by_device({device: own.span for device, own in shares.items()})
        own_attempts = _by_device({device: own.query for device, own in shares.items()})
        for name, chosen in [("lm_joules", work.span_is_lm), ("tool_joules", ~work.span_is_lm)]:
            own_attempts[name] = np.bincount(work.span_query[chosen], own_spans.joules[chosen], len(own_attempts))
        own_attempts["overhead_joules"] = sum(own.overhead for own in shares.values())
        attempts.append(own_attempts)
        spans.append(own_spans)
        counts = np.array([attempt.counts for attempt in recording.attempts])
        books.append(
            {
                "seen_joules": sum(account.seen_joules for account in accounts.values()),
                "query_joules": own_attempts.joules[counts].sum(skipna=False),
                "interrupted_joules": own_attempts.joules[~counts].sum(skipna=False),
                "between_joules": sum(own.between for own in shares.values()),
            }
        )
    estimated = {device.source == "estimate" for device in devices}
    facts = {
        "energy_source": "mixed" if len(estimated) > 1 else "estimated" if True in estimated else "measured",
        "energy_basis": [{key: getattr(d, key) for key in ("id", "kind", "source", "name")} for d in devices],
        "books": pd.DataFrame(books).sum(skipna=False).to_dict(),
    }
    warnings = [
        "CPU energy is an estimate from busy time. It ranks runs on this machine, and may be off by a factor of two."
    ] * (True in estimated)
    attempt_rows, span_rows = (pd.concat(parts or [pd.DataFrame()], ignore_index=True) for parts in (attempts, spans))
    return Energy(attempt_rows, span_rows, facts, warnings)


def power_trace(folder: RunFolder, start: dict[str, Any], borders: np.ndarray) -> dict[str, np.ndarray]:
    """Each device's mean watts between `borders`, in the recording that `start` opens. NaN where unknown."""
    devices = [Device(**device) for device in start["sensors"]["devices"]]
    readings = read_readings(folder.readings_path(start["recording"]), devices)
    return {device.id: joules_between(device, own, borders) / np.diff(borders) for device, own in readings.items()}


def _by_device(joules: dict[Device, np.ndarray]) -> pd.DataFrame:
    columns = {"joules": sum(joules.values())}
    for kind in {device.kind for device in joules}:
        columns[f"{kind}_joules"] = sum(own for device, own in joules.items() if device.kind == kind)
    return pd.DataFrame(columns)


def _work(recording: Recording, end_unix: float) -> Work:
    """An interrupted attempt lasts until `end_unix`."""
    starts = np.array([attempt.entry["start_unix"] for attempt in recording.attempts])
    ends = np.maximum(starts, [attempt.entry.get("end_unix", end_unix) for attempt in recording.attempts])
    spans = [(query, span) for query, attempt in enumerate(recording.attempts) for span in attempt.spans]
    index = {(query, span.metadata.get("span_id", 0)): i for i, (query, span) in enumerate(spans)}
    query_of = np.array([query for query, _ in spans], int)
    return Work(
        query_start=starts,
        query_end=ends,
        span_start=np.clip([span.start_unix for _, span in spans], starts[query_of], ends[query_of]),
        span_end=np.clip([span.end_unix for _, span in spans], starts[query_of], ends[query_of]),
        span_query=query_of,
        span_is_lm=np.array([span.kind == "lm" for _, span in spans], bool),
        span_parent=np.array([index.get((query, span.metadata.get("parent_id")), -1) for query, span in spans], int),
    )
