"""What a device draws at rest: in its idle baseline, and in the quietest moment of the work."""

import numpy as np

from ipw.energy._curve import Curve

_QUIET_SECONDS = 0.5
# How far a device's rest may wander: this part of it, or these watts.
_PART, _WATTS = 0.15, 2.0
# A baseline starts when a slow counter is seen to move, which is up to this long after its poll.
_NOTICE_SECONDS = 0.5


def is_above(watts: float, other_watts: float) -> bool:
    """Whether it is clearly more. False if either is NaN."""
    return bool(watts - other_watts > max(_PART * other_watts, _WATTS))


def baseline_watts(curve: Curve, idle: tuple[float, float] | None) -> np.ndarray:
    """In each third of the baseline. A batch counts only if it lies inside it, since the others hold work."""
    if not idle or not len(curve.unix):
        return np.full(3, np.nan)
    start, end = np.clip(idle, curve.unix[0], curve.unix[-1])
    if curve.is_coarse:
        early, late = 2 * curve.slack_seconds + _NOTICE_SECONDS, curve.slack_seconds
        inside = curve.unix[(curve.unix + early >= idle[0]) & (curve.unix - late <= idle[1])]
        start, end = (inside[0], inside[-1]) if len(inside) else (0, 0)
    if end <= start:
        return np.full(3, np.nan)
    if curve.is_coarse:
        # The times of single batches are too rough to compare their watts.
        return np.repeat(curve.between(np.array([start, end])) / (end - start), 3)
    return curve.between(np.linspace(start, end, 4)) * 3 / (end - start)


def quiet_watts(curve: Curve, since_unix: float) -> float:
    """The least that it can be shown to have drawn for half a second or more, since then. NaN if unknown."""
    first = np.flatnonzero(curve.unix >= since_unix)
    last = np.searchsorted(curve.unix, curve.unix[first] + _QUIET_SECONDS)
    first, last = first[last < len(curve.unix)], last[last < len(curve.unix)]
    joules, unknown = (np.r_[0, np.cumsum(own)] for own in (np.nan_to_num(curve.joules), np.isnan(curve.joules)))
    seconds = curve.unix[last] - curve.unix[first] - curve.slack_seconds[first] - curve.slack_seconds[last]
    known = (unknown[last] == unknown[first]) & (seconds > 0)
    return float(((joules[last] - joules[first])[known] / seconds[known]).min()) if known.any() else np.nan
