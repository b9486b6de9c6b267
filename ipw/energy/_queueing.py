"""When a server that does not say so served each call, from token counts and the order of events.

The server is taken to have some number of slots, to fill them in order of arrival, and to read one prompt at a time.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from ipw.energy._arrays import count_open, robust_fit, running

_MOST_CALLS_TO_LEARN_FROM = 1500
_LEAST_CALLS = 8
# What a call takes whatever its tokens is expected to be below this.
_FIXED_SECONDS = 0.03
# Prefill is told from decode only if the standard error of the line between them is below this part of either.
_SURE = 0.15
_MOST_MISFIT = 0.5
# Tokens that arrive this close together came from one step.
_STEP_SECONDS = 0.004
_PROMPTS_IN_A_STEP = 8


@dataclass(frozen=True, slots=True)
class Calls:
    """Model calls, in Unix seconds and tokens. NaN is unknown."""

    start: np.ndarray
    end: np.ndarray
    # Calls x 2: the prompt's tokens that are not known to be cached, and those that its query had not sent before.
    read: np.ndarray
    # The tokens after the first, which prefill yields.
    decoded: np.ndarray

    @property
    def counted(self) -> np.ndarray:
        """Whether each call's tokens are known."""
        return ~np.isnan(self.read[:, 0] + self.decoded)

    def where(self, chosen: np.ndarray) -> "Calls":
        """The calls that a mask or some indices choose."""
        return Calls(self.start[chosen], self.end[chosen], self.read[chosen], self.decoded[chosen])


@dataclass(frozen=True, slots=True)
class Schedule:
    """When each call's service began and its first token came. Without `divided` the two are one."""

    served: np.ndarray
    first: np.ndarray
    divided: np.ndarray
    # How far off the time that it was served may be; infinite if its tokens predict nothing.
    doubt_seconds: np.ndarray


def fitted_schedules(calls: Calls, slots: int | None) -> list[Schedule]:
    """The likeliest schedule, then others that fit nearly as well. `slots` is for calls too few to fit."""
    if calls.counted.sum() >= _LEAST_CALLS:
        return [_schedule(calls, own) for own in _likely_slots(calls)]
    undivided, unknown = np.zeros(len(calls.start), bool), np.full(len(calls.start), np.inf)
    possible = [*([_served(calls, slots)] if slots else []), calls.start, _served(calls, 1)]
    return [Schedule(served, served, undivided, unknown) for served in possible]


def shown_slots(calls: Calls) -> int | None:
    """The server's slots, if the calls are enough to show that some had to wait for one."""
    if calls.counted.sum() < _LEAST_CALLS:
        return None
    best = _likely_slots(calls)[0]
    return best if best < count_open(calls.start, calls.end, calls.start).max() else None


def _likely_slots(calls: Calls) -> list[int]:
    """The number that fits best, then the fewest and the most that fit nearly as well."""
    most = max(int(count_open(calls.start, calls.end, calls.start).max()), 1)
    order = np.argsort(calls.start, kind="stable")
    some = calls.where(order[: np.searchsorted(np.cumsum(calls.counted[order]), _MOST_CALLS_TO_LEARN_FROM) + 1])

    def misfit(served: np.ndarray) -> float:
        # A geometric mean, since calls that came together may have been taken in another order, and then fit badly.
        design, rates, off = _fit(some, served)
        design, off, seconds = design[some.counted], off[some.counted], (some.end - served)[some.counted]
        # A call is stalled for longer because it lasts longer, so what that explains is no merit of the fit.
        own = max(1 - rates[5] * design[:, 5].sum() / max(seconds.clip(0).sum(), 1e-9), 0.01)
        return float(np.exp(np.log(off + _STEP_SECONDS).mean()) / own)

    misfits: dict[int, float] = {}
    low, high = 1, most
    while untried := set(np.geomspace(low, high, 12).round().astype(int).tolist()) - set(misfits):
        misfits |= {slots: misfit(_admitted(some.start, some.end, slots)) for slots in untried}
        tried, best = sorted(misfits), min(misfits, key=lambda slots: (misfits[slots], slots))
        low, high = tried[max(tried.index(best) - 1, 0)], tried[min(tried.index(best) + 1, len(tried) - 1)]
    # One slot may take its calls in any order. Tokens do not explain the gaps between ends by chance.
    served = _served(some, 1)
    if _fit(some, served)[2][some.counted].mean() < 0.3 * (some.end - served)[some.counted].mean():
        misfits[1] = min(misfits[1], misfit(served))
    best = min(misfits, key=lambda slots: (misfits[slots], slots))
    limit = misfits[best] * (1.1 + 8 / some.counted.sum())
    others = [slots for slots in misfits if misfits[slots] <= limit]
    return list(dict.fromkeys([best, min(others), max(others)]))


def prefill_starts(calls: Calls, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When the prefills that ended at `first` began, and how many seconds each may be off.

    A prefill cannot begin before its call came, a slot was free and the prefill before it ended. The time from then
    is fitted as a + b * tokens. Prefills are laid back in turn by that rate, and reach back to then if they nearly do.
    """
    order = np.argsort(first, kind="stable")
    calls, first = calls.where(order), first[order]
    beside = count_open(first, np.maximum(calls.end - 0.01, first), first - 1e-6)
    slots = int(np.quantile(beside, 0.95, method="higher")) + 1
    free = _admitted(calls.start, calls.end, slots)
    earliest = np.maximum(np.where(free < first, free, calls.start), np.r_[-np.inf, first[:-1]])
    room = first - earliest

    together = np.cumsum((room > _STEP_SECONDS) | (slots == 1))
    design = np.c_[np.ones(len(first)), np.nan_to_num(calls.read)]
    sums = np.transpose([np.bincount(together, column) for column in (*design.T, room)])
    sums = sums[:: -(-len(sums) // _MOST_CALLS_TO_LEARN_FROM)]
    expected = (design @ robust_fit(sums[:, :-1], sums[:, -1])).clip(1e-4)
    due = running(expected)
    laid_back = np.maximum(due[:-1] + np.minimum.accumulate((first - due[1:])[::-1])[::-1], calls.start)
    # A step may also hold the next few prompts, of those that had come by then.
    place = np.arange(len(first))
    after = np.searchsorted(np.maximum.accumulate(calls.start), earliest).clip(place + 1, place + _PROMPTS_IN_A_STEP)
    agrees = room < 1.5 * (due[after] - due[:-1])
    began = earliest if slots == 1 else np.where(agrees, np.minimum(earliest, laid_back), laid_back)
    doubt = np.minimum(np.abs(room - expected), expected) * (slots > 1)
    back = np.argsort(order)
    return began[back], doubt[back]


def _admitted(start: np.ndarray, end: np.ndarray, slots: int) -> np.ndarray:
    """When each call gets a slot, if they are taken in the order given. One that ends before then takes none."""
    free, admitted = [-np.inf] * slots, []
    for came, left in zip(start.tolist(), end.tolist(), strict=True):
        admitted.append(max(came, free[0]))
        heapq.heappushpop(free, left)
    return np.array(admitted)


def _served(calls: Calls, slots: int) -> np.ndarray:
    served, order = np.empty(len(calls.start)), np.argsort(calls.start, kind="stable")
    served[order] = _admitted(calls.start[order], calls.end[order], slots)
    if slots == 1:
        order = np.argsort(calls.end, kind="stable")
        order = order[(calls.counted | (served < calls.end))[order]]
        served[order] = _admitted(calls.start[order], calls.end[order], 1)
    return np.minimum(served, calls.end)


def _fit(calls: Calls, served: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The design, calls x 6, the rates, and each call's misfit.

    seconds = a + b @ read + decoded * (c + d * others) + e * stalled
    `seconds` is the time from `served` to the call's end, and `others` the mean number of calls served beside it.
    `stalled` is how much of that time others' prefills took, which needs a and b, so the fit is made twice.
    """
    seconds, served, rows = calls.end - served, np.minimum(served, calls.end), np.flatnonzero(calls.counted)
    rows = rows[:: -(-len(rows) // _MOST_CALLS_TO_LEARN_FROM)]

    def beside(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        times = np.unique(np.r_[start, end])
        busy = running(count_open(start, end, times[:-1]) * np.diff(times))
        own = np.minimum(end, calls.end) - np.minimum(start, calls.end)
        return (np.interp(calls.end, times, busy) - np.interp(served, times, busy) - own).round(5).clip(0)

    others = beside(served, calls.end) / seconds.clip(1e-9)
    order, read = np.argsort(served, kind="stable"), np.nan_to_num(calls.read[:, 0])
    before, after = running(read[order])[np.searchsorted(served[order], [served, calls.end])]
    stalled = (after - before - read).clip(0)
    for again in (True, False):
        design = np.column_stack([np.ones(len(read)), calls.read, calls.decoded, calls.decoded * others, stalled])
        # The last row says that a is small, which decides only where the calls leave it open.
        rates = robust_fit(np.r_[design[rows], np.eye(1, 6)], np.r_[seconds[rows], 0])
        if again:
            prefill = np.nan_to_num(calls.read @ rates[1:3])
            first = _in_turn(served, prefill)
            stalled = beside(first - prefill, first)
    # Prefills that never pause would explain any call's seconds, but then some would end after their calls.
    return design, rates, np.abs(seconds - design @ rates) + (first - calls.end).clip(0)


def _in_turn(ready: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """When each job ends, if they are done one at a time: end[i] = max(end[i - 1], ready[i]) + seconds[i]."""
    order, end = np.argsort(ready, kind="stable"), np.empty(len(ready))
    due = running(seconds[order])
    end[order] = due[1:] + np.maximum.accumulate(ready[order] - due[:-1])
    return end


def _reordered(calls: Calls, served: np.ndarray) -> np.ndarray:
    """`served`, with two calls that came together swapped where the first seems too slow and the second too quick."""
    over, order = calls.end - served - np.dot(*_fit(calls, served)[:2]), np.argsort(calls.start, kind="stable")
    early, late, limit = order[:-1], order[1:], 3 * np.nanmedian(np.abs(over))
    swapped = (calls.start[late] - calls.start[early] < _FIXED_SECONDS) & (over[early] > limit) & (over[late] < -limit)
    swapped &= (served[early] < served[late]) & (served[late] < calls.end[early])
    early, late, served = early[swapped], late[swapped], served.copy()
    served[early], served[late] = served[late], np.maximum(served[early], calls.start[late])
    return served


def _schedule(calls: Calls, slots: int) -> Schedule:
    served = _served(calls, slots) if slots == 1 else _reordered(calls, _served(calls, slots))
    (design, rates, misfit), seconds, rows = _fit(calls, served), calls.end - served, calls.counted
    prefill, decode, predicted = design[:, :3] @ rates[:3], design[:, 3:5] @ rates[3:5], design @ rates
    misfit = np.where(calls.counted, misfit, np.inf)
    # A call that was answered was served, even if by this order it never got a slot.
    served = np.where(rows & (seconds <= 0), np.maximum(calls.start, calls.end - prefill - decode), served)
    seconds = calls.end - served
    # With few calls, the rates bend to fit whatever number of slots is tried.
    doubt = misfit + seconds * len(rates) / rows.sum() / 2

    # The standard error of c, by least squares on the terms in use.
    noise = max(1.5 * np.median(misfit[rows]), 0.01 * seconds[rows].mean(), 1e-6)
    terms = np.c_[design[rows][:, [0, 1 + (rates[2] > rates[1])]], decode[rows]] / noise
    error = np.sqrt(np.linalg.inv(terms.T @ terms + np.diag([_FIXED_SECONDS**-2, 1e-3, 1e-3]))[2, 2])
    reading, writing = prefill[rows].mean(), decode[rows].mean()
    # Prompts that seem to take no time, or a misfit as large as the calls' own work, show a server unlike this model.
    sound = rates[1:3].any() and misfit[rows].mean() < _MOST_MISFIT * (reading + writing)
    if not sound or error * writing >= _SURE * min(writing, max(reading, 0.2 * seconds.mean())):
        tokens = np.c_[calls.read[rows, 0], calls.decoded[rows]]
        alike = (tokens.std(axis=0) <= 0.1 * tokens.mean(axis=0)).all()
        # One slot needs no rates, and like calls cost alike.
        sure = alike or (slots == 1 and misfit[rows].mean() < _MOST_MISFIT * seconds[rows].mean())
        return Schedule(served, served, np.zeros(len(served), bool), doubt if sure else np.full(len(served), np.inf))
    if slots == 1:
        first = served + seconds * np.nan_to_num(prefill / predicted.clip(1e-9))
    else:
        # Beside others, the fixed part is mostly the wait for the step under way.
        prefill = np.nan_to_num(prefill - rates[0]) + min(rates[0], _STEP_SECONDS)
        latest = np.fmax(calls.end - decode / 2, served + seconds * prefill / predicted.clip(1e-9))
        first = np.fmin(_in_turn(served, prefill), latest)
        served = np.maximum(served, first - prefill)
    return Schedule(served, np.where(calls.counted, first, served), calls.counted, doubt)
