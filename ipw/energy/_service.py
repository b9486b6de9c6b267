"""How the model calls share the device that serves them.

A pool is one way to have a part in a slice: by waiting, by prefill, by decode, or by the length of a context. Call i
gets, from each pool p that it is in during slice s, joules[s] * part[p, s] * weight[p, i] / (the pool's total weight).
The parts of a slice add up to 1 wherever a call is open.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from ipw.energy._arrays import running
from ipw.energy._phases import Phases

# What any prefill costs beyond its tokens, in tokens.
_FIXED_TOKENS = 16
_LEAST_CALLS = 20
_MOST_CALLS_TO_LEARN_FROM = 3000
# Contexts count only if they lower the misfit by this part.
_BETTER = 0.1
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


@dataclass(frozen=True, slots=True)
class Weights:
    """A decode step's joules are fixed + per_call * calls + per_token * (their contexts' tokens).

    The defaults, for a run too short to tell, share equally and leave the decoders a twentieth beside a prefill.
    """

    # How many steps the decoders take while a prefill draws a joule: 0 if they stall.
    steps_per_prefill_joule: float = 0.05
    fixed: float = 1.0
    per_call: float = 0.0
    per_token: float = 0.0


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
        known = phases.context[~np.isnan(phases.context)]
        self._context = np.nan_to_num(phases.context, nan=np.median(known) if len(known) else 1).clip(1)
        self._contexts = self._total(self._decode, self._context).clip(0)
        self._prefill_weight = self._prefill_weights()
        # The mean batch is their ratio: all the calls' seconds of service, and the seconds in which any had some.
        self.call_seconds = float((phases.end - phases.served).sum())
        self.busy_seconds = float(self._seconds[self.reading + self.decoding > 0].sum())
        self._doubt_seconds = phases.doubt_seconds
        for other in (Service(own, np.unique([own.start, own.served, own.first, own.end])) for own in others):
            moved = np.abs(np.subtract(*(own._given(Weights(), own._seconds)[0] for own in (self, other))))
            self._doubt_seconds = np.maximum(self._doubt_seconds, phases.doubt_seconds + moved)
            if abs(other.call_seconds - self.call_seconds) > _UNSURE_BATCH * self.call_seconds:
                self.call_seconds = np.nan

    def pools(self, weights: Weights) -> dict[str, Pool]:
        """The pools `waiting`, `prefill`, `decode` and, if it counts, `context`."""
        decode, step = self._decoders(weights)
        by_context = weights.per_token * self._contexts / step
        equal = np.ones(len(self._context))
        pools = {
            "waiting": self._pool(self._open, equal, self.reading + self.decoding == 0),
            "prefill": self._pool(self._prefill, self._prefill_weight, 1 - decode),
            "decode": self._pool(self._decode, equal, decode * (1 - by_context)),
        }
        if weights.per_token:
            pools["context"] = self._pool(self._decode, self._context, decode * by_context)
        return pools

    def fit(self, joules: np.ndarray) -> Weights:
        """The weights that the device's `joules` in each slice support.

        A call decodes one token in each step, so over the slices s in which call i decodes,
        decoded[i] = sum of (the decoders' part of joules[s]) / (a step's joules in s).
        """
        first, last = self._decode
        lost, joules = running(np.isnan(joules)), np.nan_to_num(joules)
        rows = np.flatnonzero(self.phases.divided & (self.phases.decoded >= 3) & (lost[first] == lost[last]))
        rows = rows[np.argsort(first[rows], kind="stable")][:_MOST_CALLS_TO_LEARN_FROM]
        if len(rows) < _LEAST_CALLS or (self.reading + self.decoding).max() < 2:
            return Weights()
        first, last, tokens, some = first[rows], last[rows], self.phases.decoded[rows], slice(last[rows].max())
        drawn = running(joules)
        step = float(np.median((drawn[last] - drawn[first]) / tokens)) + 1e-9
        scale = step * np.array([step**-2, 1, 1 / self.decoding.max(), 1 / max(self._contexts.max(), 1)])

        def misfits(guess: np.ndarray) -> np.ndarray:
            part, each = self._decoders(Weights(*guess * scale[: len(guess)]), some)
            steps = running(joules[some] * part / each)
            return (steps[last] - steps[first] - tokens) / np.sqrt(tokens)

        plain, full = (
            least_squares(misfits, guess, bounds=(0, 100), loss="soft_l1", f_scale=0.3, ftol=1e-4, max_nfev=30)
            for guess in ([0.1, 0.5, 0.1], [0.1, 0.5, 0.1, 0.1])
        )
        found = full.x if full.cost < (1 - _BETTER) * plain.cost else plain.x
        return Weights(*found * scale[: len(found)])

    def _decoders(self, weights: Weights, some: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """For `some` slices, the decoders' part, and the joules of their part of a step."""
        step = 1e-12 + weights.fixed + weights.per_call * self.decoding[some] + weights.per_token * self._contexts[some]
        mixed = step * weights.steps_per_prefill_joule
        return (self.decoding[some] > 0) * np.where(self.reading[some] > 0, mixed / (1 + mixed), 1), step

    def doubt(self, joules: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """How many fewer, and how many more, joules each call may have caused than it gets.

        doubt = (seconds in doubt) * (the watts while it was open) + (a part of what it had while others were served).
        It caused what was drawn while it alone was open, and nothing that was drawn while it was not.
        """
        joules, count = np.nan_to_num(joules), len(self._context)
        drawn, alone = (
            Pool(*self._open, np.ones(count), own).give(joules) for own in (np.ones(1), self.open_calls == 1)
        )
        own, shared = self._given(weights, joules, joules * (self.reading + self.decoding > 1))
        part = np.select([self.phases.source == name for name in _SHARED_DOUBT], list(_SHARED_DOUBT.values()))
        doubt = drawn * np.minimum(self._doubt_seconds / (self.phases.end - self.phases.start).clip(1e-9), 1)
        doubt += part * shared
        return np.minimum(doubt, own - alone).clip(0), np.minimum(doubt, drawn - own).clip(0)

    def tokens(self) -> list[np.ndarray]:
        """For each slice, at an even pace: the tokens read, the tokens decoded, and those times their contexts."""
        phases, (read, decoded) = self.phases, np.nan_to_num([self.phases.read, self.phases.decoded])
        pace = decoded / (phases.end - phases.first).clip(1e-3)
        paces = [(self._prefill, read / (phases.first - phases.served).clip(1e-3))]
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
