"""The columns that the statistics need, as plain arrays."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ipw.analysis._intervals import Crowd

# The standard deviation of a question's work, as a share of the mean, that is allowed for beside what its tokens
# show; and where they are unknown. These are assumptions.
_UNSEEN, _UNCOUNTED = 0.25, 2.0


def numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    """A column as floats, with NaN for null."""
    return frame[name].to_numpy(dtype=float, na_value=np.nan)


@dataclass(frozen=True)
class Rows:
    """An entry for each query and repeat. NaN is unknown. `question` is the same number for a question's repeats."""

    question: np.ndarray
    repeat: np.ndarray
    correct: np.ndarray
    joules: np.ndarray
    dollars: np.ndarray
    # Whether it used tokens that are unknown, and that its dollars lack.
    uncounted: np.ndarray
    seconds: np.ndarray
    start: np.ndarray
    # Rows x model calls, input tokens that were not cached, and output tokens.
    work: np.ndarray
    # Input, cached or not, and output.
    tokens: np.ndarray
    # The rows that these were chosen from, if they are not a whole run.
    run: "Rows | None" = None

    @classmethod
    def of(cls, queries: pd.DataFrame) -> "Rows":
        """From the queries table."""
        given = billed(queries, "input_tokens") - np.nan_to_num(numbers(queries, "cached_tokens"))
        written = billed(queries, "output_tokens")
        return cls(
            pd.factorize(queries.query_id)[0],
            numbers(queries, "repeat"),
            numbers(queries, "correct"),
            numbers(queries, "joules"),
            billed(queries, "cost_usd"),
            _uncounted(queries),
            numbers(queries, "seconds"),
            numbers(queries, "start_unix"),
            np.c_[numbers(queries, "lm_calls"), given.clip(0), written],
            billed(queries, "input_tokens") + written,
        )

    def __len__(self) -> int:
        return len(self.question)

    def where(self, chosen: np.ndarray) -> "Rows":
        """The rows that a mask chooses."""
        columns = {field.name: getattr(self, field.name)[chosen] for field in fields(self) if field.name != "run"}
        return replace(self, **columns, run=self.run or self)

    def scored(self) -> "Rows":
        """The rows that have a verdict."""
        return self.where(~np.isnan(self.correct))

    def by_question(self, values: np.ndarray | None = None) -> np.ndarray:
        """`values` summed for each question; without them, its number of rows."""
        return np.bincount(self.question, values)[np.bincount(self.question) > 0]

    def shared(self) -> tuple[np.ndarray, np.ndarray]:
        """The seconds, and the work, that fall to each query if those in flight share everything equally.

        With N(t) in flight: the integral of 1 / N(t) over its life, and the sum of work[j] / N(end[j]) over the
        queries j that ended in its life.
        """
        start = self.start - self.start.min()
        times = np.r_[start, start + self.seconds]
        order = np.argsort(times, kind="stable")
        first, last = np.argsort(order).reshape(2, -1)
        before = np.r_[1, np.cumsum(np.where(order < len(self), 1, -1))[:-1]].clip(1)
        gained = np.zeros((len(times), 1 + self.work.shape[1]))
        gained[1:, 0], gained[last, 1:] = np.diff(times[order]), np.nan_to_num(self.work)
        total = np.cumsum(gained / before[:, None], axis=0)
        own = total[last] - total[first]
        return own[:, 0], own[:, 1:]

    def busy_seconds(self) -> float:
        """Seconds in which at least one of these ran."""
        order = np.argsort(self.start, kind="stable")
        start = self.start[order] - self.start[order[:1]]
        reach = np.maximum.accumulate(start + self.seconds[order])
        return float((reach - np.maximum(start, np.r_[-np.inf, reach][:-1])).sum())

    @cached_property
    def in_flight(self) -> float:
        """The mean number of these that ran at once, while any did. Overlap of under 1% is taken as none."""
        if self.run and self.run.in_flight == 1:
            return 1.0
        total, busy = float(self.seconds.sum()), self.busy_seconds()
        return total / busy if total > 1.01 * busy > 0 else 1.0

    @cached_property
    def crowd(self) -> Crowd | None:
        """How their questions overlapped, if they did.

        A long query meets more neighbours, so window = 1 + (in_flight - 1) * mean(seconds^2) / mean(seconds)^2.
        Neighbours that are not among these rows bring unseen work, as varied as the whole run's.
        """
        if self.in_flight == 1:
            return None
        run, middle = self.run or self, self.by_question(self.start + self.seconds / 2) / self.by_question()
        window = 1 + (self.in_flight - 1) * np.mean(self.seconds**2) / self.seconds.mean() ** 2
        if run._work_spread is None:
            return Crowd(middle, window, np.zeros((len(middle), 1)), _UNCOUNTED)
        strangers = max(1 - (self.in_flight - 1) / (run.in_flight - 1), 0)
        work = np.column_stack([self.by_question(kind) for kind in self.work.T])
        return Crowd(middle, window, work, math.sqrt(_UNSEEN**2 + strangers * run._work_spread**2))

    @cached_property
    def _work_spread(self) -> float | None:
        """The largest standard deviation of a kind of work, as a share of its mean. None without all the tokens."""
        if np.isnan(self.work).any() or not self.work[:, 1:].any():
            return None
        return float((self.work.std(axis=0) / self.work.mean(axis=0).clip(1e-300)).max())

    def whole_passes(self, values: np.ndarray) -> np.ndarray:
        """`values` as questions x passes, without any pass that is unfinished."""
        grid = np.full((self.question.max(initial=-1) + 1, int(self.repeat.max(initial=-1)) + 1), np.nan)
        grid[self.question, self.repeat.astype(int)] = values
        grid = grid[~np.isnan(grid).all(axis=1)]
        return grid[:, ~np.isnan(grid).any(axis=0) & bool(len(grid))]


def in_flight(queries: pd.DataFrame) -> float:
    """The mean number of queries that ran at once."""
    return Rows.of(queries).in_flight


def billed(queries: pd.DataFrame, name: str) -> np.ndarray:
    """A column of tokens or of what they cost, for sums.

    A failed query whose calls were all refused adds none. Dollars are summed as far as they are known.
    """
    values, uncounted = numbers(queries, name), _uncounted(queries)
    if np.isnan(values).all():
        return values
    refused = (queries.status != "ok").to_numpy() & np.isnan(numbers(queries, "input_tokens")) & ~uncounted
    return np.where((refused | uncounted if name == "cost_usd" else refused) & np.isnan(values), 0.0, values)


def _uncounted(queries: pd.DataFrame) -> np.ndarray:
    return queries.token_note.notna().to_numpy() if "token_note" in queries else np.zeros(len(queries), bool)
