"""A run's results, derived from its recorded files alone."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from ipw._records.run import RunRecord
from ipw._records.summary import Summary
from ipw.analysis._attempts import replaced_of
from ipw.analysis._energy import energy_of
from ipw.analysis._journal import Recording, read_journal
from ipw.analysis._summary import carbon, summarize
from ipw.analysis._tables import tables
from ipw.energy import Curve
from ipw.store import RunFolder, sound_verdicts


@dataclass(frozen=True, eq=False)
class Results:
    """One run: a row for each query and for each span, its summary.json, and its run.json as `record`."""

    path: Path
    queries: pd.DataFrame = field(repr=False)
    spans: pd.DataFrame = field(repr=False)
    summary: Summary = field(repr=False)
    record: RunRecord = field(repr=False)
    _recordings: list[Recording] = field(repr=False)
    _curves: dict[int, dict[str, Curve]] = field(repr=False)


def load(folder: str | os.PathLike[str]) -> Results:
    """Read a run folder, finished or not. Nothing is written, and no model or sensor is needed."""
    run = RunFolder(folder)
    recordings = read_journal(run)
    energy = energy_of(run, recordings)
    attempts = [attempt for recording in recordings for attempt in recording.attempts]
    verdicts = {line["attempt"]: line for line in sound_verdicts(run.scores, (a.end for a in attempts if a.end))}
    queries, spans = tables(run.record, attempts, verdicts, energy)
    scorers = sorted({verdict["scorer"] for verdict in verdicts.values()}) or [run.record["scorer"]]
    replaced = replaced_of(run.record, attempts, verdicts, energy)
    summary = summarize(run.record, recordings, queries, spans, energy, " and ".join(scorers), replaced)
    return Results(run.path, queries, spans, summary, run.record, recordings, energy.curves)


def with_carbon(results: Results, grams_per_kwh: float | None) -> Results:
    """`results` with grams of CO2e in its summary, if an intensity is given."""
    if grams_per_kwh is None:
        return results
    return replace(results, summary={**results.summary, **carbon(results.summary, grams_per_kwh)})
