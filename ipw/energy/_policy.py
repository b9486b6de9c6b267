"""Who gets each slice of a device's energy. This is a stated policy, not a measurement."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ipw.energy._work import Work

_MOST_LABELS = 12


@dataclass(frozen=True, slots=True)
class Shares:
    """One amount, given away. A query's is its spans' plus its overhead."""

    query: np.ndarray
    span: np.ndarray
    overhead: np.ndarray
    between: float


class Policy:
    """Cuts the timeline at every border, once, and then shares out any amount for each slice."""

    def __init__(self, work: Work, start_unix: float, end_unix: float) -> None:
        self._work = work
        self.borders = np.unique(
            np.r_[start_unix, end_unix, work.query_start, work.query_end, work.span_start, work.span_end]
        )
        lm_start, lm_end = work.span_start[work.span_is_lm], work.span_end[work.span_is_lm]
        self._open_queries = self._count_open(work.query_start, work.query_end)
        self._open_calls = self._count_open(lm_start, lm_end)

        # Each query's own timeline, end to end: its borders, with what opens or closes at each.
        start, end, self._owner = _innermost_pieces(work)
        queries, calls = np.arange(len(work.query_start)), work.span_query[work.span_is_lm]
        query = np.r_[np.tile(work.span_query[self._owner], 2), calls, calls, queries, queries].astype(int)
        unix = np.r_[start, end, lm_start, lm_end, work.query_start, work.query_end]
        sizes = [len(start), len(start), len(calls), len(calls), 2 * len(queries)]
        order = np.lexsort((unix, query))
        self._query, self._border = query[order], np.searchsorted(self.borders, unix[order])
        self._innermost = np.cumsum(np.repeat([1, -1, 0, 0, 0], sizes)[order])[:-1]
        self._own_calls = np.cumsum(np.repeat([0, 0, 1, -1, 0], sizes)[order])[:-1]
        self._piece_start, self._piece_end = np.argsort(order)[: 2 * len(start)].reshape(2, -1)
        self._in_query = np.diff(self._query) == 0

        # What goes on in each slice. Slices in one state are expected to draw alike; model calls are negative.
        self.states = np.minimum(self._open_queries, 1)
        labels = work.span_label[self._owner]
        commonest = np.argsort(-np.bincount(labels), kind="stable")[:_MOST_LABELS]
        self.states[self._count_open(start, end) > 0] = 2
        for state, label in enumerate(commonest, 3):
            self.states[self._count_open(start[labels == label], end[labels == label]) > 0] = state
        self.states = np.where(self._open_calls > 0, -np.ceil(np.log2(2 * self._open_calls.clip(1))), self.states)

    def share(self, slices: np.ndarray, *, runs_model: bool) -> Shares:
        """Give each slice away once. Whoever has a part in a NaN slice gets NaN."""
        known = self._share(np.nan_to_num(slices), runs_model)
        if not np.isnan(slices).any():
            return known
        unknown = self._share(np.isnan(slices).astype(float), runs_model)
        return Shares(
            np.where(unknown.query > 0, np.nan, known.query),
            np.where(unknown.span > 0, np.nan, known.span),
            np.where(unknown.overhead > 0, np.nan, known.overhead),
            np.nan if unknown.between else known.between,
        )

    def spread(self, errors: np.ndarray, *, runs_model: bool) -> tuple[np.ndarray, np.ndarray]:
        """How far each query and each span can be off, if up to `errors` joules lie on the wrong side of each border.

        A border counts only as far as the owner's share changes there, so one inside a lone query costs it nothing.
        """
        each_call, each_query = self._weights(runs_model)
        parts = np.flatnonzero(self._in_query & (np.diff(self._border) > 0))
        first, last, calls = self._border[parts], self._border[parts + 1] - 1, self._own_calls[parts]

        def within(weights: np.ndarray) -> np.ndarray:
            running = _running(np.abs(np.diff(weights)) * errors[1:-1])
            return running[last] - running[first]

        inner = np.where((calls > 0) & runs_model, calls * within(each_call), within(each_query))
        opening, closing = (calls * each_call[at] + each_query[at] for at in (first, last))
        alone = np.zeros(len(self._in_query))
        alone[parts] = inner + opening * errors[first] + closing * errors[last + 1]
        query = self._query[parts]
        cancelled = 2 * np.minimum(closing[:-1], opening[1:]) * errors[first[1:]] * (np.diff(query) == 0)
        count = len(self._work.query_start)
        whole = np.bincount(query, alone[parts], count) - np.bincount(query[1:], cancelled, count)
        return np.maximum(whole, 0), self._to_spans(alone)

    def overlapped(self) -> np.ndarray:
        """Whether each span ran beside another query, or beside another span of its own query."""
        crowded = np.diff(_running(self._open_queries > 1)[self._border]) > 0
        return self._to_spans((crowded | (self._innermost > 1)) * (np.diff(self._border) > 0) * 1.0) > 0

    def _weights(self, runs_model: bool) -> tuple[np.ndarray, np.ndarray]:
        """The part of each slice that goes to each open model call, and to each open query."""
        to_calls = (self._open_calls > 0) & runs_model
        return to_calls / np.maximum(self._open_calls, 1), ~to_calls / np.maximum(self._open_queries, 1)

    def _share(self, slices: np.ndarray, runs_model: bool) -> Shares:
        each_call, each_query = (np.diff(_running(slices * w)[self._border]) for w in self._weights(runs_model))
        parts = np.where(self._in_query, self._own_calls * each_call + each_query, 0)
        count, span = len(self._work.query_start), self._to_spans(parts)
        overhead = np.bincount(self._query[:-1], np.where(self._innermost > 0, 0, parts), count).astype(float)
        query = overhead + np.bincount(self._work.span_query, span, count)
        return Shares(query, span, overhead, float(slices[self._open_queries == 0].sum()))

    def _to_spans(self, parts: np.ndarray) -> np.ndarray:
        each_span = _running(np.where(self._innermost > 0, parts / np.maximum(self._innermost, 1), 0))
        pieces = each_span[self._piece_end] - each_span[self._piece_start]
        return np.bincount(self._owner, pieces, len(self._work.span_start)).astype(float)

    def _count_open(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        at = self.borders[:-1]
        return np.searchsorted(np.sort(start), at, "right") - np.searchsorted(np.sort(end), at, "right")


def _running(amounts: np.ndarray) -> np.ndarray:
    return np.r_[0.0, np.cumsum(amounts)]


def _innermost_pieces(work: Work) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Start, end and span of each stretch in which a span has no open child."""
    children = defaultdict(list)
    for child in np.flatnonzero(work.span_parent >= 0):
        children[work.span_parent[child]].append((work.span_start[child], work.span_end[child]))
    pieces = []
    for parent, intervals in children.items():
        start, end = work.span_start[parent], work.span_end[parent]
        for child_start, child_end in [*sorted(intervals), (end, end)]:
            if min(child_start, end) > start:
                pieces.append((start, min(child_start, end), parent))
            start = max(start, child_end)
    whole = np.setdiff1d(np.arange(len(work.span_start)), list(children))
    starts, ends, owners = np.reshape(pieces, (-1, 3)).T
    return (
        np.r_[work.span_start[whole], starts],
        np.r_[work.span_end[whole], ends],
        np.r_[whole, owners].astype(int),
    )
