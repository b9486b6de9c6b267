"""Find stretches of a recording in which devices drew power that its calls do not explain."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ipw.energy._arrays import robust_fit, running

_LEAST_WINDOW_SECONDS = 0.5
_LEAST_WINDOWS, _MOST_WINDOWS = 12, 400
# The quietest windows, this part of all, are taken to show the run's own power.
_QUIET = 0.4
# An excess counts if it passes all three, in at least so many windows in a row.
_PART, _DEVIATIONS, _WATTS, _IN_A_ROW = 0.12, 3.0, 2.0, 3
# A few calls may draw more by chance, so a stretch must hold this part of the joules, or last as long as so many.
_LEAST_PART, _LEAST_CALLS = 0.03, 50


@dataclass(frozen=True, slots=True)
class Excess:
    """Joules that were drawn between two times, beyond what the work explains."""

    start_unix: float
    end_unix: float
    joules: float


def excesses(borders: np.ndarray, joules: np.ndarray, work: Iterable[np.ndarray], call_seconds: float) -> list[Excess]:
    """Where joules[w] stays above the sum over k of work[w, k] * c[k], with the c >= 0 of the quiet windows.

    `joules` and each kind k of `work` have an entry for each slice between `borders`, and are summed over windows w of
    a call or two, each of which takes about `call_seconds` of the device. Slices whose joules are NaN are left out.
    """
    length = borders[-1] - borders[0]
    count = min(int(length / max(_LEAST_WINDOW_SECONDS, 1.5 * call_seconds)), _MOST_WINDOWS)
    if count < _LEAST_WINDOWS:
        return []
    edges, known = np.linspace(borders[0], borders[-1], count + 1), ~np.isnan(joules)

    def summed(amounts: np.ndarray) -> np.ndarray:
        return np.diff(np.interp(edges, borders, running(np.where(known, amounts, 0))))

    seconds = summed(np.diff(borders))
    used = np.flatnonzero(seconds > 0.3 * length / count)
    if len(used) < _LEAST_WINDOWS:
        return []
    seconds = seconds[used]
    watts = summed(joules)[used] / seconds
    design = np.transpose([summed(own)[used] / seconds for own in work])
    rows = np.arange(len(used))
    for _ in range(3):
        expected = design @ robust_fit(design[rows], watts[rows])
        excess = watts - expected
        # From the differences of neighbours, which a lasting excess does not inflate.
        noise = 1.05 * np.median(np.abs(np.diff(excess)))
        rows = np.flatnonzero(excess <= np.quantile(excess, _QUIET) + 2 * noise)
    limit = np.maximum(_PART * expected, max(_DEVIATIONS * noise, _WATTS))
    sure = ndimage.binary_opening(excess > limit, np.ones(_IN_A_ROW))
    # A stretch reaches as far as half of the limit is passed.
    stretches = ndimage.find_objects(ndimage.label((ndimage.uniform_filter1d(excess, 3) > limit / 2) | sure)[0])
    found = [(edges[used[own][0]], edges[used[own][-1] + 1], excess[own]) for (own,) in stretches if sure[own].any()]
    least_joules = _LEAST_PART * (watts @ seconds)
    return [
        own
        for own in (Excess(start, end, float(above.mean() * (end - start))) for start, end, above in found)
        if own.joules > least_joules or own.end_unix - own.start_unix > _LEAST_CALLS * max(call_seconds, 0.2)
    ]
