"""A run's power and calls, thinned to what a plot can show without losing a peak."""

import numpy as np
import pandas as pd

from ipw.analysis import numbers

PHASES = {"Waiting": "grey", "Prefill": "pink", "Decode": "teal", "Model call": "blue", "Tool call": "amber"}
_MOST_POINTS, _MOST_BANDS = 600, 200


def phases_of(spans: pd.DataFrame) -> np.ndarray:
    """spans x 6: in seconds from a span's start, the borders of the five `PHASES`. Those that it lacks take no time.

    A model call that the server's timings or a stream do not divide stays a `Model call`, after any wait.
    """
    seconds, is_lm = numbers(spans, "seconds"), (spans.kind == "lm").to_numpy(bool)
    served = np.nan_to_num(numbers(spans, "queue_seconds")).clip(0, seconds)
    first = np.select(
        [(spans.phase_source == source).to_numpy(bool) for source in ("server", "stream")],
        [seconds - numbers(spans, "decode_seconds"), numbers(spans, "first_token_seconds")],
        np.nan,
    ).clip(served, seconds)
    decoded = np.where(np.isnan(first), served, seconds)
    return np.c_[0 * seconds, served, np.fmax(first, served), decoded, seconds * is_lm, seconds]


def shares_of(phases: np.ndarray, end: float, *, exact: bool) -> tuple[np.ndarray, np.ndarray]:
    """Borders of slices up to `end`, and phases x slices: each phase's share of the calls that were open.

    share = the phase's seconds in the slice / max(all phases' seconds in it, its length)
    """
    borders = np.unique(np.r_[0, phases.ravel(), end].clip(0, end)) if exact else np.linspace(0, end, _MOST_BANDS + 1)

    def since(times: np.ndarray) -> np.ndarray:
        times = np.sort(times)
        passed = np.searchsorted(times, borders)
        return passed * borders - np.r_[0, np.cumsum(times)][passed]

    seconds = -np.diff(np.diff([since(times) for times in phases.T]), axis=0)
    # What is left of a phase that was not there is rounding.
    seconds[seconds < 1e-6] = 0
    return borders, seconds / np.maximum(seconds.sum(axis=0), np.diff(borders))


def thinned(seconds: np.ndarray, watts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps joined into a few hundred: their borders, their mean watts, and the place of each one's highest step."""
    cuts = np.linspace(0, len(watts), min(len(watts), _MOST_POINTS) + 1).astype(int)
    means = np.add.reduceat(watts * np.diff(seconds), cuts[:-1]) / np.diff(seconds[cuts])
    highest = cuts[:-1] + [own.argmax() for own in np.split(np.nan_to_num(watts, nan=-1), cuts[1:-1])]
    return seconds[cuts], means, highest
