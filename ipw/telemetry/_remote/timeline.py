"""Move a meter's recorded readings to the client's clock, and find where some are missing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ipw.energy import skew_at
from ipw.telemetry._remote import marks

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, slots=True)
class Timeline:
    """A remote device's rows in the client's time, which is NaN where no clock sample places them."""

    unix: np.ndarray
    # Why readings are missing, and from when to when.
    gaps: list[tuple[str, float, float]]
    ahead_seconds: float | None
    drift_ppm: float | None
    error_seconds: float


def timeline_of(meter: str, own: Columns, rows_of: Callable[[str], Columns]) -> Timeline:
    """`own` is the device's rows, and `rows_of` gives any other's. Their column `row` is the place in the file."""
    asked, answered, restarted, dropped = (
        rows_of(marks.device_of(meter, mark)) for mark in (marks.ASKED, marks.ANSWERED, marks.RESTARTED, marks.DROPPED)
    )
    sampled, first, second = np.intersect1d(asked["unix"], answered["unix"], return_indices=True)
    most, least = asked["window_seconds"][first], answered["window_seconds"][second]
    # Each process of the meter has a clock of its own.
    sample_life, row_life = (np.searchsorted(restarted["row"], rows) for rows in (asked["row"][first], own["row"]))
    unix, ahead, drift, error = np.full(len(row_life), np.nan), None, None, 0.0
    for life in np.unique(row_life):
        rows, samples = row_life == life, (sample_life == life) & (least <= most)
        if samples.any():
            skew = skew_at(own["unix"][rows], sampled[samples], least[samples], most[samples])
            unix[rows] = own["unix"][rows] - skew.ahead_seconds
            ahead, drift = float(np.median(skew.ahead_seconds)), skew.drift * 1e6
            error = max(error, float(skew.error_seconds.max()))
    placed = ~np.isnan(unix)
    around = np.r_[-np.inf, unix[placed], np.inf]
    gaps = [
        (why, float(around[place]), float(around[place + 1]))
        for why, marked in [("its meter restarted", restarted), ("its meter's buffer overflowed", dropped)]
        for place in np.unique(np.searchsorted(own["row"][placed], marked["row"]))
        if 0 < place < placed.sum()
    ]
    return Timeline(unix, gaps, ahead, drift, error)
