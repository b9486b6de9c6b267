"""A run or a table, as what routing needs to know of each question."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ipw._records.note import warned
from ipw._records.routing import RouteSource
from ipw.analysis._attempts import replaced_in_words
from ipw.analysis._intervals import queue_reach, rate
from ipw.analysis._likeness import basis_of
from ipw.analysis._metrics import JOULES_PER_KWH
from ipw.analysis._results import Results
from ipw.analysis._rows import Rows, numbers
from ipw.analysis._warnings import without_error_text

COSTS = ("joules", "dollars", "provider_joules_low", "provider_joules_high")


@dataclass(frozen=True, slots=True)
class Source:
    """`texts` has a row for each question, with its `query_id`, `question_hash` and `category`, null where unknown.

    `means` has each question's mean over its scored repeats, with NaN for unknown: `correct`, `failed`,
    `correct_and_ok`, `uncounted` (its bill lacks some calls), each of `COSTS`, and each of those `_if_correct`.
    """

    facts: RouteSource
    texts: pd.DataFrame
    means: dict[str, np.ndarray]
    notes: list[str] = field(default_factory=list)
    # What overlap between its queries adds to an interval of its joules, in logarithms.
    reach: float = 0.0

    def among(self, places: np.ndarray) -> "Source":
        """Only the questions at these indices."""
        return replace(self, texts=self.texts.iloc[places], means={k: own[places] for k, own in self.means.items()})

    def priced(self, usd_per_kwh: float | None) -> "Source":
        """With its joules as its dollars, if it has joules and no bill."""
        if usd_per_kwh is None or not self.facts["basis"]:
            return self
        if (self.means["dollars"] > 0).any():
            kept = f"{self.facts['label']} has dollars of its own, so --electricity-price is not used for it."
            return replace(self, notes=[*self.notes, kept])
        rate = usd_per_kwh / JOULES_PER_KWH
        dollars = {f"dollars{part}": self.means[f"joules{part}"] * rate for part in ("", "_if_correct")}
        means = self.means | dollars | {"uncounted": np.zeros(len(self.texts))}
        return replace(self, facts={**self.facts, "dollars": "electricity alone"}, means=means)


def by_question(question: np.ndarray, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """`Source.means`, from an entry for each query. `question` numbers the questions from 0."""
    correct, dollars = columns["correct"], columns["dollars"]
    # A bill with gaps is a lower bound, as it is in a run.
    gaps = np.isnan(dollars) & ~np.isnan(dollars).all()
    columns = columns | {"dollars": np.where(gaps, 0, dollars), "uncounted": columns["uncounted"] | gaps}
    columns |= {f"{name}_if_correct": columns[name] * correct for name in COSTS}
    columns["correct_and_ok"] = correct * (1 - columns["failed"])
    scored, count = ~np.isnan(correct), int(question.max(initial=-1)) + 1
    if count == len(question):
        return {name: own.astype(float, copy=False) for name, own in columns.items()}
    question = question[scored]
    tries = np.bincount(question, minlength=count)
    weights = np.divide(1, tries, out=np.full(count, math.nan), where=tries > 0)
    return {name: np.bincount(question, own[scored], count) * weights for name, own in columns.items()}


def source_of_run(run: Results, label: str) -> Source:
    """A client's joules are not its model's, so they are left out."""
    queries, summary, rows = run.queries, run.summary, Rows.of(run.queries)
    metered = summary["energy_scope"] != "client"
    columns = {name: numbers(queries, name) for name in COSTS[2:]} | {
        "correct": rows.correct,
        "failed": (queries.status != "ok").to_numpy(),
        "uncounted": rows.uncounted,
        "joules": rows.joules if metered else np.full(len(rows), math.nan),
        "dollars": rows.dollars,
    }
    # A call that the provider refused took none of its energy.
    refused = columns["failed"] & (rows.dollars == 0) & ~rows.uncounted
    columns |= {name: np.where(refused & ~np.isnan(columns[name]).all(), 0, columns[name]) for name in COSTS[2:]}
    texts = queries[["query_id", "question_hash", "category"]]
    texts = texts if summary["questions"] == len(texts) else texts.drop_duplicates("query_id")
    facts: RouteSource = {
        "label": label,
        "path": str(run.path),
        "questions": len(texts),
        "basis": basis_of(run) if metered else None,
        "dollars": None if np.isnan(rows.dollars).all() else "list price",
        **warned(without_error_text(summary)),
    }
    notes = [f"{label} is unfinished. Resume it, or record it again."] * (not summary["finished"])
    if replaced := summary["replaced"]:
        notes.append(f"In {label}, {replaced_in_words(replaced)}")
    reach = 0.0
    if metered and rows.joules.sum() > 0 and rows.crowd:
        joules = rows.by_question(rows.joules)
        reach = queue_reach(rate(joules, rows.by_question()).pull, [(joules, rows.crowd)])
    return Source(facts, texts, by_question(rows.question, columns), notes, reach)
