"""Who gets each slice of a device's energy. This is a stated policy, not a measurement."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ipw.energy._arrays import count_open, running
from ipw.energy._phases import phases_of
from ipw.energy._service import Pool, Service
from ipw.energy._spread import Holdings
from ipw.energy._weights import Weights
from ipw.energy._work import Work

_MOST_LABELS = 12
_PREFILL_STATE = -100


@dataclass(frozen=True, slots=True)
class Shares:
    """One amount, given away. A query's is its spans' plus its overhead. Prefill and decode are parts of a span's."""

    query: np.ndarray
    span: np.ndarray
    overhead: np.ndarray
    between: np.ndarray
    prefill: np.ndarray
    decode: np.ndarray


class Policy:
    """Cuts the timeline at every border, once, and then shares out any amount for each slice.

    A slice of the device that runs the model goes to the open calls, as `service` says. Any other slice goes equally
    to the open queries, and inside each equally to its open innermost spans.
    """

    def __init__(self, work: Work, start_unix: float, end_unix: float) -> None:
        self._work = work
        start, end, self._owner = _innermost_pieces(work)
        is_call = work.span_is_lm[self._owner]
        # The span of each call. One that encloses others is a call only between them, and its usage fits no piece.
        self.call_span = self._owner[is_call]
        usage = work.usage.where(self.call_span, known=~np.isin(self.call_span, work.span_parent))
        phases, *others = phases_of(start[is_call], end[is_call], work.span_query[self.call_span], usage, work.slots)
        times = [work.query_start, work.query_end, work.span_start, work.span_end]
        self.borders = np.unique(np.concatenate([[start_unix, end_unix], *times, phases.served, phases.first]))
        self.service = Service(phases, self.borders, others)
        self._open_queries = count_open(work.query_start, work.query_end, self.borders[:-1])
        self._pieces, self._queries = (
            np.searchsorted(self.borders, [start, end]),
            np.searchsorted(self.borders, times[:2]),
        )

        # Each query's own timeline, end to end: its borders, with what opens or closes at each.
        queries = np.arange(len(work.query_start))
        query = np.r_[np.tile(work.span_query[self._owner], 2), queries, queries].astype(int)
        border = np.r_[self._pieces.ravel(), self._queries.ravel()]
        order = np.lexsort((border, query))
        self._query, self._border = query[order], border[order]
        self._innermost = np.cumsum(np.repeat([1, -1, 0], [len(start), len(start), 2 * len(queries)])[order])[:-1]
        self._piece_start, self._piece_end = np.argsort(order)[: 2 * len(start)].reshape(2, -1)
        self._in_query = np.diff(self._query) == 0

        self.outside_calls = self._open_queries > self.service.open_calls
        self.states = self._states(start[~is_call], end[~is_call], work.span_label[self._owner[~is_call]])
        # What the model's device draws while no known call is served is taken to be for the calls that were lost.
        lost = np.isin(queries, work.unseen)
        unseen = count_open(work.query_start[lost], work.query_end[lost], self.borders[:-1])
        self.beside_unseen = unseen > 0
        self._taken = self.beside_unseen & (self.service.served == 0)
        self._unseen = Pool(self._queries[0], self._queries[1], lost * 1.0, self._taken / unseen.clip(1))
        self.weigh(Weights())

    def weigh(self, weights: Weights) -> None:
        """From now on, calls that are served together share by these weights."""
        self._weights, self._pools = weights, self.service.pools(weights)
        self._holdings: dict[bool, tuple[Holdings, Holdings]] = {}

    def share(self, slices: np.ndarray, *, runs_model: bool) -> Shares:
        """Give each slice away once. Whoever has a part in a NaN slice gets NaN."""
        if not np.isnan(slices).any():
            return self._share(slices, runs_model)
        known, unknown = (self._share(own, runs_model) for own in (np.nan_to_num(slices), np.isnan(slices) * 1.0))
        lost = {name: getattr(unknown, name) > 0 for name in Shares.__slots__}
        return replace(known, **{name: np.where(lost[name], np.nan, getattr(known, name)) for name in lost})

    def spread(self, errors: np.ndarray, *, runs_model: bool) -> tuple[np.ndarray, np.ndarray]:
        """How far each query and span can be off, if up to `errors` joules lie on the wrong side of each border."""
        if runs_model not in self._holdings:
            unit, queries = self._each_query(runs_model), np.arange(len(self._work.query_start))
            calls = list(self._pools.values()) * runs_model
            by_query = [(self._work.span_query[self.call_span], pool) for pool in calls]
            by_query.append((queries, Pool(self._queries[0], self._queries[1], np.ones(len(queries)), unit)))
            by_span = [(self.call_span, pool) for pool in calls]
            by_span.append((self._owner, Pool(self._pieces[0], self._pieces[1], np.ones(len(self._owner)), unit)))
            self._holdings[runs_model] = Holdings(by_query, len(queries)), Holdings(by_span, len(self._work.span_start))
        query, span = self._holdings[runs_model]
        return query.spread(errors), span.spread(errors)

    def doubt(self, joules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many fewer, and how many more, of the model's device's joules each query and span may have caused."""
        count = len(self._work.span_start)
        spans = np.array(
            [
                np.bincount(self.call_span, own, count)
                for own in self.service.doubt(joules * ~self._taken, self._weights)
            ]
        )
        return np.array([np.bincount(self._work.span_query, own, len(self._work.query_start)) for own in spans]), spans

    def overlapped(self) -> np.ndarray:
        """Whether each span ran beside another query, or beside another span of its own query."""
        crowded = np.diff(running(self._open_queries > 1)[self._border]) > 0
        return self._to_spans((crowded | (self._innermost > 1)) * (np.diff(self._border) > 0) * 1.0) > 0

    def _states(self, start: np.ndarray, end: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """What goes on in each slice, given the tools' pieces. Slices in one state are expected to draw alike.

        0 is nothing, 1 a query, and above that a tool. A model at work is negative: by its batch, or in prefill.
        """
        at, states = self.borders[:-1], np.minimum(self._open_queries, 1)
        states[count_open(start, end, at) > 0] = 2
        for state, label in enumerate(np.argsort(-np.bincount(labels), kind="stable")[:_MOST_LABELS], 3):
            states[count_open(start[labels == label], end[labels == label], at) > 0] = state
        decoding = self.service.decoding
        states = np.where(decoding > 0, -np.ceil(np.log2(2 * decoding.clip(1))), states)
        return np.where(self.service.reading > 0, _PREFILL_STATE - (decoding > 0), states)

    def _each_query(self, runs_model: bool) -> np.ndarray:
        """The part of each slice that goes to each open query."""
        return ((self.service.open_calls == 0) | (not runs_model)) / np.maximum(self._open_queries, 1)

    def _share(self, slices: np.ndarray, runs_model: bool) -> Shares:
        unseen, slices = self._unseen.give(slices) * runs_model, slices * ~(self._taken & runs_model)
        parts = np.where(self._in_query, np.diff(running(slices * self._each_query(runs_model))[self._border]), 0)
        count, span = len(self._work.query_start), self._to_spans(parts)
        overhead = np.bincount(self._query[:-1], np.where(self._innermost > 0, 0, parts), count) + unseen
        pools = self._pools if runs_model else {}
        paid = {name: np.bincount(self.call_span, pool.give(slices), len(span)) for name, pool in pools.items()}
        span, none = sum(paid.values(), span), np.zeros(len(span))
        query = overhead + np.bincount(self._work.span_query, span, count)
        decode = paid.get("decode", none) + paid.get("context", none)
        return Shares(query, span, overhead, slices[self._open_queries == 0].sum(), paid.get("prefill", none), decode)

    def _to_spans(self, parts: np.ndarray) -> np.ndarray:
        each_span = running(np.where(self._innermost > 0, parts / np.maximum(self._innermost, 1), 0))
        pieces = each_span[self._piece_end] - each_span[self._piece_start]
        return np.bincount(self._owner, pieces, len(self._work.span_start)).astype(float)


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
