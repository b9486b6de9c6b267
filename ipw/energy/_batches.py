"""Counters that hand over their joules in batches, seconds apart: Apple's, and those of exporters."""

import numpy as np

from ipw.energy._device import Device

# A counter that stands still for this long is waiting for its next batch.
_LEAST_SECONDS = 0.3
# No batch comes this many times as late as is usual; nor, after the last move, as the longest so far.
_OVERDUE, LATEST_BATCH = 3, 1.5
_FINE_SECONDS = 0.05


def batch_seconds(device: Device, after: np.ndarray, by: np.ndarray, end_unix: float) -> float:
    """The longest that a batch takes, or 0 if the counter does not move in batches.

    Reading 0 is the first, and move k was between `after[k]` and `by[k]`.
    """
    tick = device.tick_seconds or 0
    if len(by) < 2 or 0 < tick < _FINE_SECONDS:
        return 0
    stood, lengths = after[1:] - by[:-1], by[1:] - np.r_[by[0], after[1:-1]]
    long = stood > _LEAST_SECONDS
    # One long stand among quick moves is a freeze, or a rest.
    usual = long.sum() >= max(2, len(long) / 10) or len(long) < 4 or tick > 2 * _LEAST_SECONDS
    if not usual or stood[long].sum() <= (by[-1] - by[0]) / 3:
        return 0
    # The first is only part of a batch.
    typical = np.median(lengths[1:][long[1:]]) if long[1:].any() else max(lengths.max(), tick, end_unix - by[-1])
    return float(np.diff(by)[lengths <= _OVERDUE * typical].max(initial=np.median(np.diff(by))))
