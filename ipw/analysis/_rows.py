"""The columns that the statistics need, as plain arrays."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd


def numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    """A column as floats, with NaN for null."""
    return frame[name].to_numpy(dtype=float, na_value=np.nan)


@dataclass(frozen=True, slots=True)
class Rows:
    """An entry for each query and repeat. NaN is unknown. `question` is the same number for a question's repeats."""

    question: np.ndarray
    repeat: np.ndarray
    correct: np.ndarray
    joules: np.ndarray
    dollars: np.ndarray
    seconds: np.ndarray
    output_tokens: np.ndarray

    @classmethod
    def of(cls, queries: pd.DataFrame) -> "Rows":
        """From the queries table."""
        return cls(
            pd.factorize(queries.query_id)[0],
            numbers(queries, "repeat"),
            numbers(queries, "correct"),
            numbers(queries, "joules"),
            billed(queries, "cost_usd"),
            numbers(queries, "seconds"),
            billed(queries, "output_tokens"),
        )

    def __len__(self) -> int:
        return len(self.question)

    def where(self, chosen: np.ndarray) -> "Rows":
        """The rows that a mask chooses."""
        return Rows(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def scored(self) -> "Rows":
        """The rows that have a verdict."""
        return self.where(~np.isnan(self.correct))

    def by_question(self, values: np.ndarray | None = None) -> np.ndarray:
        """`values` summed for each question; without them, its number of rows."""
        return np.bincount(self.question, values)[np.bincount(self.question) > 0]

    def whole_passes(self, values: np.ndarray) -> np.ndarray:
        """`values` as questions x passes, without any pass that is unfinished."""
        grid = np.full((self.question.max(initial=-1) + 1, int(self.repeat.max(initial=-1)) + 1), np.nan)
        grid[self.question, self.repeat.astype(int)] = values
        grid = grid[~np.isnan(grid).all(axis=1)]
        return grid[:, ~np.isnan(grid).any(axis=0) & bool(len(grid))]


def billed(queries: pd.DataFrame, name: str) -> np.ndarray:
    """A column of tokens or of what they cost. A query that failed before any reply has none to count."""
    values = numbers(queries, name)
    if np.isnan(values).all():
        return values
    unanswered = (queries.status != "ok").to_numpy() & np.isnan(numbers(queries, "input_tokens"))
    return np.where(unanswered & np.isnan(values), 0.0, values)
