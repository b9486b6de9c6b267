"""Read a table of outcomes. A run's own queries.csv is one."""

import math
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from ipw._records.note import warned
from ipw._records.routing import RouteSource
from ipw.analysis._route.source import COSTS, Source, by_question
from ipw.datasets import Row, amounts_of, key_of, read_rows, score_of
from ipw.errors import UsageError

_NEEDED = ("query_id", "correct")
_OF_A_RUN = ("repeat", "question_hash", "energy_scope", "energy_source", "token_note", *COSTS[2:])
_COLUMNS = (*_NEEDED, "status", "category", "joules", "cost_usd", *_OF_A_RUN)


def source_of_table(path: Path, label: str, encoding: str | None, sheet: str | None) -> Source:
    """A verdict stands whatever `status` says, and a failed query without one is wrong."""
    rows = list(read_rows(path, _COLUMNS, encoding, sheet))
    held = _columns(path, rows)

    def texts(name: str) -> np.ndarray:
        if name not in held:
            return np.full(len(rows), None)
        return np.array([_plain(row.optional(held[name]) or "") or None for row in rows], object)

    def amounts(name: str) -> np.ndarray:
        return np.array(amounts_of(rows, held[name])) if name in held else np.full(len(rows), math.nan)

    ids = np.array([_plain(row.text(held["query_id"])) for row in rows], object)
    _refuse_repeated(rows, ids, texts("repeat"))
    scores = np.array([score_of(row, held["correct"]) for row in rows], float)
    statuses = [status and status.casefold() for status in texts("status")]
    failed = np.array([status not in ("ok", None) for status in statuses])
    columns = {name: amounts(name) for name in COSTS[2:]} | {
        "correct": np.where(failed & np.isnan(scores), 0, np.floor(scores)),
        "failed": failed if any(statuses) else np.full(len(rows), math.nan),
        "uncounted": texts("token_note").astype(bool),
        "joules": np.where(texts("energy_scope") == "client", math.nan, amounts("joules")),
        "dollars": amounts("cost_usd"),
    }
    about = pd.DataFrame({"query_id": ids, **{key: texts(key) for key in ("question_hash", "category")}}, dtype="str")
    question, distinct = pd.factorize(ids)
    estimated = " and estimated" * bool({"estimated", "mixed"} & set(texts("energy_source")))
    facts: RouteSource = {
        "label": label,
        "path": str(path),
        "questions": len(distinct),
        "basis": None if np.isnan(columns["joules"]).all() else f"joules as in the table{estimated}",
        "dollars": None if np.isnan(columns["dollars"]).all() else "as in the table",
        **warned([]),
    }
    notes = []
    if partial := np.count_nonzero((scores > 0) & (scores < 1)):
        notes.append(f"{partial:,} verdicts of {label} lie between 0 and 1. Only 1 counts as correct.")
    if odd := Counter(status for status in statuses if status not in ("ok", "error", "timeout", None)):
        named = ", ".join(f"{status!r:.30} ({count:,})" for status, count in odd.most_common(3))
        notes.append(f"In {label}, every status but ok counts as a failure, and so these do: {named}.")
    if any(statuses) and (blank := statuses.count(None)):
        notes.append(f"{blank:,} rows of {label} have no status, and count as ok.")
    return Source(facts, about.drop_duplicates("query_id"), by_question(question, columns), notes)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _columns(path: Path, rows: list[Row]) -> dict[str, str]:
    """How the table spells each of the columns that it has."""
    if not rows:
        raise UsageError(f"{path} has no rows. Give a header with query_id and correct, and a row for each question.")
    found = list(dict.fromkeys(name for row in rows for name in row.cells))
    keys = list(map(key_of, found))
    if twice := next((name for name in _COLUMNS if keys.count(key_of(name)) > 1), None):
        raise UsageError(f"{path} has two columns that read as {twice}. Rename one.")
    held = {name: found[keys.index(key_of(name))] for name in _COLUMNS if key_of(name) in keys}
    if missing := [name for name in _NEEDED if name not in held]:
        raise UsageError(
            f"{path} has no column {' and no column '.join(missing)} (found: {', '.join(found):.200}).\n"
            "Name the columns query_id and correct, and any of status, category, joules and cost_usd."
        )
    return held


def _refuse_repeated(rows: list[Row], ids: np.ndarray, repeats: np.ndarray) -> None:
    seen: dict[tuple[str, str | None], Row] = {}
    for row, key in zip(rows, zip(ids, repeats, strict=True), strict=True):
        if (first := seen.setdefault(key, row)) is not row:
            raise UsageError(
                f"{row.place} repeats the query_id {key[0]!r:.60} of {first.place.rpartition(', ')[2]}.\n"
                "Keep one row for each question, or number a question's attempts in a column named repeat."
            )
