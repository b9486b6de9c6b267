"""When a counter really moved, given only the polls between which it did."""

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

# Few enough that a drifting clock is followed.
_NEIGHBOURS = 24


def tick_times(after: np.ndarray, by: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The time of each move, how far off that may be, and the period. Move k was between `after[k]` and `by[k]`.

    On a regular clock every poll nearby narrows the same phase. Without one, each move keeps its own interval.
    """
    origin = by[0]
    after, by = after - origin, by - origin
    times, slack = (after + by) / 2, (by - after) / 2
    period = float(np.median(np.diff(times)))
    sharp = slack < 0.3 * period
    gaps = np.diff(times[sharp])
    single = np.abs(gaps - period) < period / 2
    if single.sum() < 3:
        return origin + times, slack, period
    number = np.r_[0, np.cumsum(np.round(gaps / gaps[single].mean()))]
    period = float(np.polyfit(number, times[sharp], 1)[0])
    earliest = maximum_filter1d(after[sharp] - number * period, 2 * _NEIGHBOURS + 1, mode="nearest")
    latest = minimum_filter1d(by[sharp] - number * period, 2 * _NEIGHBOURS + 1, mode="nearest")
    fitted, doubt = number * period + (earliest + latest) / 2, np.abs(latest - earliest) / 2
    regular = doubt <= slack[sharp]
    times[sharp] = np.where(regular, fitted.clip(after[sharp], by[sharp]), times[sharp])
    slack[sharp] = np.minimum(doubt, slack[sharp])

    # After a stall, the value read is that of the last tick before the read.
    known, stalled = times[sharp], by[~sharp]
    nearest = (np.searchsorted(known, stalled) - 1).clip(0)
    last = known[nearest] + np.floor((stalled - known[nearest]) / period) * period
    trusted = regular[nearest] & (last >= after[~sharp])
    width = np.minimum(slack[~sharp], period / 2)
    times[~sharp] = np.where(trusted, last, stalled - width)
    slack[~sharp] = np.where(trusted, slack[sharp][nearest], width)
    return origin + times, slack, period
