"""How far another clock is ahead of ours, from requests that it answered with its time."""

from dataclasses import dataclass

import numpy as np

# In seconds a second: the most that NTP corrects a clock by, and how far the rate may stray from the fitted one.
_MOST_DRIFT, _WANDER = 500e-6, 100e-6
# Over less time than this, drift is lost in the noise of the link.
_LEAST_DRIFT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Skew:
    """How far the other clock is ahead at each of some times, and how far off that may be."""

    ahead_seconds: np.ndarray
    error_seconds: np.ndarray
    drift: float


def skew_at(times: np.ndarray, sampled: np.ndarray, least: np.ndarray, most: np.ndarray) -> Skew:
    """At the sorted times `sampled`, the other clock was from `least` to `most` ahead. All times are by that clock.

    A reply's time was read between request and reply, however unequal the two ways are. So every sample bounds the
    offset near it, and the quickest ones decide.
    """
    times, sampled, middle = times - sampled[0], sampled - sampled[0], (least + most) / 2
    drift = 0.0
    if sampled[-1] > _LEAST_DRIFT_SECONDS:
        slope = np.polyfit(sampled, middle - middle[0], 1, w=1 / (most - least).clip(1e-5))[0]
        drift = float(np.clip(slope, -_MOST_DRIFT, _MOST_DRIFT))
    upper = _ceiling(times, sampled, most - drift * sampled)
    lower = -_ceiling(times, sampled, drift * sampled - least)
    # The two cross where a clock has stepped, and then the truth is between them all the same.
    return Skew((upper + lower) / 2 + drift * times, np.abs(upper - lower) / 2, drift)


def _ceiling(times: np.ndarray, sampled: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The highest that a value can be at `times` if it is below `limits` at `sampled` and only wanders."""
    earlier = np.r_[np.inf, np.minimum.accumulate(limits - _WANDER * sampled)]
    later = np.r_[np.minimum.accumulate((limits + _WANDER * sampled)[::-1])[::-1], np.inf]
    place = np.searchsorted(sampled, times)
    return np.minimum(earlier[place] + _WANDER * times, later[place] - _WANDER * times)
