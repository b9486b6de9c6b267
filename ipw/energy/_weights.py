"""What a decode step costs, and how much of a slice it takes beside a prefill, fitted to a device's joules."""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.optimize import least_squares

from ipw.energy._arrays import count_open, running

_LEAST_CALLS = 20
# From each end of a long run. Its last calls show best what a step costs without a prefill.
_MOST_CALLS_TO_LEARN_FROM = 1000
# Contexts count only if they lower the misfit by this part.
_BETTER = 0.1
# Before any reading, the decoders' part beside a prefill is thought to be this, give or take as much.
_USUAL_PART = 0.1
# How far a call's steps are off by chance, over the square root of their number.
_NOISE = 0.3


@dataclass(frozen=True, slots=True)
class Batch:
    """For each slice: whether a prefill runs, how many calls decode, and the tokens of their contexts."""

    reading: np.ndarray
    decoding: np.ndarray
    contexts: np.ndarray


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
    # The first may also be (1 + doubt) times as large.
    doubt: float = 2.0

    def step_joules(self, batch: Batch) -> np.ndarray:
        """In each slice."""
        return 1e-12 + self.fixed + self.per_call * batch.decoding + self.per_token * batch.contexts

    def decoders_part(self, batch: Batch) -> np.ndarray:
        """Of each slice. Beside a prefill it is x / (1 + x), with x = step_joules * steps_per_prefill_joule."""
        mixed = self.step_joules(batch) * self.steps_per_prefill_joule
        return (batch.decoding > 0) * np.where(batch.reading, mixed / (1 + mixed), 1)


def fit_weights(batch: Batch, joules: np.ndarray, first: np.ndarray, end: np.ndarray, tokens: np.ndarray) -> Weights:
    """Call i decoded tokens[i] from slice first[i] to just before end[i], one in each step. So, over those slices,

    tokens[i] = sum over s of joules[s] * decoders_part[s] / step_joules[s].
    """
    lost = running(np.isnan(joules))
    rows = np.flatnonzero((tokens >= 3) & (lost[first] == lost[end]) & (first < end))
    if len(rows) < _LEAST_CALLS or (batch.reading + batch.decoding).max() < 2:
        return Weights()
    rows = rows[np.argsort(end[rows], kind="stable")]
    rows = np.union1d(rows[:_MOST_CALLS_TO_LEARN_FROM], rows[-_MOST_CALLS_TO_LEARN_FROM:])
    used = np.flatnonzero(count_open(first[rows], end[rows], np.arange(len(joules))))
    batch, joules = Batch(*(getattr(batch, field.name)[used] for field in fields(Batch))), joules[used]
    first, end, tokens = np.searchsorted(used, first[rows]), np.searchsorted(used, end[rows]), tokens[rows]

    def during(amounts: np.ndarray) -> np.ndarray:
        sums = running(amounts)
        return sums[end] - sums[first]

    step = float(np.median(during(joules * np.where(batch.reading, _USUAL_PART, 1)) / tokens)) + 1e-9
    scale = step * np.array([step**-2, 1, 1 / batch.decoding.max(), 1 / max(batch.contexts.max(), 1)])
    mixed = joules * batch.reading / max(joules @ batch.reading, 1e-9)
    # Only steps without a prefill tell a step's joules from a prefill's. This goes from 0 to 1 as they become few.
    decoded = joules * batch.decoding
    unsure = np.exp(-20 * (decoded @ ~batch.reading) / max(decoded.sum(), 1e-9))

    def misfits(guess: np.ndarray) -> np.ndarray:
        """The last is the prior, which decides where prefill never pauses."""
        weights = Weights(*guess * scale[: len(guess)])
        part = weights.decoders_part(batch)
        steps = during(joules * part / weights.step_joules(batch))
        return np.r_[(steps - tokens) / np.sqrt(tokens) / _NOISE, (1 + 8 * unsure) * (mixed @ part / _USUAL_PART - 1)]

    plain, full = (
        least_squares(misfits, guess, bounds=(0, 100), loss="soft_l1", ftol=1e-4, max_nfev=30)
        for guess in ([_USUAL_PART, 0.7, 0.3], [_USUAL_PART, 0.6, 0.2, 0.2])
    )
    best = full if full.cost < (1 - _BETTER) * plain.cost else plain
    weights = Weights(*best.x * scale[: len(best.x)])
    part = float(mixed @ weights.decoders_part(batch))
    # It may then be 60% more, or else as little as half of the usual part.
    least = min(_USUAL_PART / 2 * (1 - part) / max(part, 1e-9), 1)
    # A large part is no server that takes steps, but one whose calls run side by side, for which the rule is rough.
    more = 0.6 * unsure + 3 * part**2 + 8 / len(rows)
    return replace(weights, doubt=max(more, least**unsure - 1, key=abs))
