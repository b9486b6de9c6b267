"""How the model calls share the device that serves them.

A pool is one way to have a part in a slice: by waiting, by prefill, by decode, or by the length of a context. Call i
gets, from each pool p that it is in during slice s, joules[s] * part[p, s] * weight[p, i] / (the pool's total weight).
The parts of a slice add up to 1 wherever a call is open.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ipw.energy._arrays import running
from ipw.energy._phases import Phases
from ipw.energy._weights import Batch, Weights, fit_weights

# What any prefill costs beyond its tokens, in tokens.
_FIXED_TOKENS = 16
# How far off the joules that a call had beside others may be, as a part of them, by the source of its phases.
_SHARED_DOUBT = {"server": 0.07, "stream": 0.12, "fitted": 0.2}
# The mean batch is unknown if phases that fit as well change it by this part.
_UNSURE_BATCH = 0.25


@dataclass(frozen=True, slots=True)
class Pool:
    """Holder i is in it from slice first[i] to just before end[i], and gets weight[i] * unit[s] of slice s."""

    first: np.ndarray
    end: np.ndarray
    weight: np.ndarray
    unit: np.ndarray

    def give(self, slices: np.ndarray) -> np.ndarray:
        """What each holder gets of an amount for each slice."""
        sums = running(slices * self.unit)
        return self.weight * (sums[self.end] - sums[self.first])


class Service:
    """The calls that are open, in prefill and decoding in each slice between `borders`, which hold their phases'.

    `others` are phases that fit nearly as well.
    """

    def __init__(self, phases: Phases, borders: np.ndarray, others: Sequence[Phases] = ()) -> None:
        self.phases, self._seconds = phases, np.diff(borders)
        times = phases.start, phases.served, phases.first, phases.end
        start, served, first, end = (np.searchsorted(borders, own) for own in times)
        self._open, self._prefill, self._decode = (start, end), (served, first), (first, end)
        self.open_calls, self.reading, self.decoding = map(self._total, (self._open, self._prefill, self._decode))
        self.served = self.reading + self.decoding
        known = phases.context[~np.isnan(phases.context)]
        self._context = np.nan_to_num(phases.context, nan=np.median(known) if len(known) else 1).clip(1)
        self._batch = Batch(self.reading > 0, self.decoding, self._total(self._decode, self._context).clip(0))
        self._prefill_weight = self._prefill_weights()
        # The mean batch is their ratio: all the calls' seconds of service, and the seconds in which any had some.
        self.call_seconds = float((phases.end - phases.served).sum())
        self.busy_seconds = float(self._seconds[self.served > 0].sum())
        self._doubt_seconds = phases.doubt_seconds
        if self.open_calls.max(initial=0) > 1 and np.isinf(phases.doubt_seconds).mean() > 0.5:
            self.call_seconds = np.nan
        for other in (Service(own, np.unique([own.start, own.served, own.first, own.end])) for own in others):
            moved = np.abs(np.subtract(*(own._given(Weights(), own._seconds)[0] for own in (self, other))))
            self._doubt_seconds = np.maximum(self._doubt_seconds, phases.doubt_seconds + moved)
            if abs(other.call_seconds - self.call_seconds) > _UNSURE_BATCH * self.call_seconds:
                self.call_seconds = np.nan

    def pools(self, weights: Weights) -> dict[str, Pool]:
        """The pools `waiting`, `prefill`, `decode` and, if it counts, `context`."""
        decode = weights.decoders_part(self._batch)
        by_context = weights.per_token * self._batch.contexts / weights.step_joules(self._batch)
        equal = np.ones(len(self._context))
        pools = {
            "waiting": self._pool(self._open, equal, self.served == 0),
            "prefill": self._pool(self._prefill, self._prefill_weight, 1 - decode),
            "decode": self._pool(self._decode, equal, decode * (1 - by_context)),
        }
        if weights.per_token:
            pools["context"] = self._pool(self._decode, self._context, decode * by_context)
        return pools

    def fit(self, joules: np.ndarray) -> Weights:
        """The weights that the device's `joules` in each slice support."""
        return fit_weights(self._batch, joules, *self._decode, np.where(self.phases.divided, self.phases.decoded, 0))

    def doubt(self, joules: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """How many fewer, and how many more, joules each call may have caused than it gets.

        doubt = (seconds in doubt) * (the watts while it was open) + (a part of what it had while others were served),
        and in quadrature, what it would gain or lose by the doubt about the decoders' part beside a prefill.
        It caused what was drawn while it alone was open, and nothing that was drawn while it was not.
        """
        joules, count = np.nan_to_num(joules), len(self._context)
        drawn, alone = (
            Pool(*self._open, np.ones(count), own).give(joules) for own in (np.ones(1), self.open_calls == 1)
        )
        own, shared = self._given(weights, joules, joules * (self.served > 1))
        part = np.select([self.phases.source == name for name in _SHARED_DOUBT], list(_SHARED_DOUBT.values()))
        doubt = drawn * np.minimum(self._doubt_seconds / (self.phases.end - self.phases.start).clip(1e-9), 1)
        other = replace(weights, steps_per_prefill_joule=weights.steps_per_prefill_joule * (1 + weights.doubt))
        doubt = np.hypot(doubt + part * shared, self._given(other, joules)[0] - own)
        return np.minimum(doubt, own - alone).clip(0), np.minimum(doubt, drawn - own).clip(0)

    def tokens(self) -> list[np.ndarray]:
        """For each slice, at an even pace: the tokens read, the tokens decoded, and those times their contexts."""
        phases, (read, decoded) = self.phases, np.nan_to_num([self.phases.read, self.phases.decoded])
        pace = decoded / (phases.end - phases.first).clip(1e-3)
        # Where prefill is not known from decode, the prompt is read at some time during both.
        reading = self._prefill[0], np.where(phases.divided, self._prefill[1], self._decode[1])
        paces = [(reading, read / (np.where(phases.divided, phases.first, phases.end) - phases.served).clip(1e-3))]
        paces += [(self._decode, pace), (self._decode, pace * self._context)]
        return [self._total(*own).clip(0) * self._seconds for own in paces]

    def _given(self, weights: Weights, *amounts: np.ndarray) -> list[np.ndarray]:
        pools = self.pools(weights).values()
        return [np.sum([pool.give(slices) for pool in pools], axis=0) for slices in amounts]

    def _prefill_weights(self) -> np.ndarray:
        """Weights by which prefills that overlap get seconds in proportion to their tokens (Sinkhorn's iteration)."""
        due, weights = np.nan_to_num(self.phases.read) + _FIXED_TOKENS, np.ones(len(self._context))
        for _ in range(10 * (self.reading.max(initial=0) > 1)):
            got = self._pool(self._prefill, weights, 1.0).give(self._seconds)
            # Each is measured against the seconds for a token of those beside it, so that no weight runs away.
            beside = self._total(self._prefill, due), self._total(self._prefill, got)
            rate = Pool(*self._prefill, due, beside[1] / beside[0].clip(1)).give(self._seconds)
            fair = rate / (self.phases.first - self.phases.served).clip(1e-9)
            weights = (weights * (fair + 1e-9) / (got + 1e-9)).clip(1e-2, 1e2)
        return weights

    def _pool(self, held: tuple[np.ndarray, np.ndarray], weight: np.ndarray, part: np.ndarray | float) -> Pool:
        return Pool(*held, weight, part * (self._total(held) > 0) / self._total(held, weight).clip(1e-6))

    def _total(self, held: tuple[np.ndarray, np.ndarray], weight: np.ndarray | None = None) -> np.ndarray:
        """For each slice, the number of the holders, or their weight."""
        size = len(self._seconds) + 1
        return np.cumsum(np.bincount(held[0], weight, size) - np.bincount(held[1], weight, size))[:-1]
