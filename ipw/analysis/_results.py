"""A run's results, derived from its recorded files alone."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ipw.analysis._energy import energy_of
from ipw.analysis._journal import Recording, read_journal
from ipw.analysis._summary import summarize
from ipw.analysis._tables import tables
from ipw.store._folder import RunFolder


@dataclass(frozen=True, eq=False)
class Results:
    """One run: a row for each query and for each span, its summary.json, and its run.json as `record`."""

    path: Path
    queries: pd.DataFrame = field(repr=False)
    spans: pd.DataFrame = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    record: dict[str, Any] = field(repr=False)
    _recordings: list[Recording] = field(repr=False)


def load(folder: str | os.PathLike[str]) -> Results:
    """Read a run folder, finished or not. Nothing is written, and no model or sensor is needed."""
    run = RunFolder(folder)
    recordings = read_journal(run)
    energy = energy_of(run, recordings)
    queries, spans = tables(run, [attempt for recording in recordings for attempt in recording.attempts], energy)
    summary = summarize(run.record, recordings, queries, spans, energy)
    return Results(run.path, queries, spans, summary, run.record, recordings)
