"""Split a curve's steps at the borders of the work, and say how far off each cut may be."""

from dataclasses import dataclass, replace

import numpy as np

from ipw.energy._batches import LATEST_BATCH
from ipw.energy._curve import Curve, between
from ipw.energy._levels import Levels, fit_levels
from ipw.energy._model import overlaps
from ipw.energy._response import Response
from ipw.energy._slow import cut_errors

# How far beyond its readings a recording is extrapolated.
_REACH_SECONDS, _LEAST_REACH_STEPS = 1.5, 2
_DEVIATIONS = 2.5
# A burst shorter than a step can draw more than any step shows.
_HEADROOM = 1.3


@dataclass(frozen=True, slots=True)
class Split:
    """A device's joules in each slice between the borders, with what is needed to bound them."""

    joules: np.ndarray
    # How many joules may lie on the wrong side of each border.
    border_errors: np.ndarray
    # How far off each slice may be because the counter did not cover it.
    guessed_joules: np.ndarray
    # The slices again, by the other lags and ramps that fit the readings.
    others: list[np.ndarray]
    least_watts: float
    most_watts: float
    resolution_seconds: float
    response: Response | None


def split(
    curve: Curve, borders: np.ndarray, states: np.ndarray, clock_error_seconds: float, early_seconds: float
) -> Split:
    """Each step keeps its joules, and the fitted watts decide where in the step they fall.

    The work may have been done up to `early_seconds` before its borders say.
    """
    if np.isnan(curve.joules).all():
        unknown = np.full(len(borders) - 1, np.nan)
        return Split(unknown, np.zeros(len(borders)), np.zeros(len(unknown)), [], 0, 0, np.inf, None)
    if curve.doubt_joules is not None:
        # Its steps are whole, as a counter's are.
        stepped = replace(curve, source="counter", doubt_joules=None)
        return _widened(split(stepped, borders, states, clock_error_seconds, early_seconds), curve, borders, states)
    levels, *rivals = fit_levels(curve, borders, states, (-clock_error_seconds - early_seconds, clock_error_seconds))
    response = levels.response
    best = _Pieces(curve, borders, levels, response.ramp_seconds)
    joules = best.between(borders)

    blur = response.ramp_seconds if curve.source == "power" else 0.0
    early, late = np.subtract(response.other_lags, response.lag_seconds)
    early, late = early - clock_error_seconds - blur / 2, late + clock_error_seconds + blur / 2
    others = [best.between(borders + shift) for shift in (early, early / 2, late / 2, late) if shift]
    others += [_Pieces(curve, borders, levels, r).between(borders) for r in set(response.other_ramps) - {best.ramp}]
    others += [_Pieces(curve, borders, rival, best.ramp).between(borders) for rival in rivals]
    others = [np.where(np.isnan(other), joules, other) for other in others]

    whole = np.diff(best.knots) > curve.step_seconds / 2
    most_watts = _HEADROOM * np.nanmax(np.r_[best.step_watts[whole], best.joules / np.diff(best.times).clip(1e-4)])
    most_watts = max([most_watts, *(rival.watts.max() for rival in rivals)])
    errors, guessed = best.border_errors(borders), best.guessed_joules(borders, most_watts)
    least_watts = np.nanmin(best.step_watts[whole])
    return Split(joules, errors, guessed, others, least_watts, most_watts, max(curve.step_seconds, blur), response)


def _widened(fitted: Split, curve: Curve, borders: np.ndarray, states: np.ndarray) -> Split:
    """For a slow source, whose steps are too few to trust a fit: bounds for any load between its least and most."""
    assert curve.doubt_joules is not None
    watts, seconds = curve.joules / np.diff(curve.unix), np.diff(borders)
    outside = (curve.unix[1:] <= borders[0]) | (curve.unix[:-1] >= borders[-1])
    # Without a step at rest, the least is not known; and without one that is all work, nor is the most.
    least = np.nanmin(watts) if (outside & ~np.isnan(watts)).any() else 0.0
    busy = between(borders - borders[0], seconds * (states > 0), curve.unix.clip(*borders[[0, -1]]) - borders[0])
    telling = (busy > busy.max() / 2) & ~np.isnan(watts)
    while_busy = least + ((watts - least) * np.diff(curve.unix))[telling] / busy[telling]
    most = max(np.nanmax(watts + curve.doubt_joules / np.diff(curve.unix)), while_busy.max(initial=0))
    even = np.where(np.isnan(even := curve.between(borders)) | np.isnan(fitted.joules), fitted.joules, even)
    most, doubt = _HEADROOM * most, curve.doubt_joules
    if doubt.any():
        # One moment of a step in which the work changed says nothing of the rest of it.
        changed = np.diff(np.searchsorted(borders, curve.unix)) > 0
        doubt = np.fmax(doubt, changed * np.maximum(most - watts, watts - least) * np.diff(curve.unix))
    doubt = np.nan_to_num(between(curve.unix, doubt, borders))
    # A counter's move that is placed wrongly shifts all its watts, and a power reading's only their change.
    shifted = np.median(curve.slack_seconds) * (most - least * (curve.source == "power"))
    return replace(
        fitted,
        border_errors=cut_errors(curve.unix, curve.joules, borders, least, most) + shifted,
        others=[even - doubt, even + doubt],
        most_watts=max(fitted.most_watts, most),
    )


class _Pieces:
    """The joules between each two `times`: the borders, and the ends of the steps as they lie with this ramp."""

    def __init__(self, curve: Curve, borders: np.ndarray, levels: Levels, ramp: float) -> None:
        self._curve, self._levels, self.ramp = curve, levels, ramp
        knots = curve.unix - levels.response.lag_seconds + ramp / 2
        batch = LATEST_BATCH * curve.step_seconds * curve.batched
        # Readings that end as the work begins say nothing of what it draws.
        after = min(_REACH_SECONDS, max(knots[-1] - borders[0], _LEAST_REACH_STEPS * curve.step_seconds))
        self.knots = knots = np.r_[knots[0] - _REACH_SECONDS - batch, knots, knots[-1] + after + batch]
        self.times = times = np.union1d(knots, borders[(borders > knots[0]) & (borders < knots[-1])])
        self._step = np.searchsorted(knots, times[:-1], "right") - 1
        self._ramped = overlaps(times[:-1], times[1:], levels.edges, ramp, levels.response.shape)
        expected = self._ramped @ levels.watts
        modelled = np.bincount(self._step, expected)
        measured = np.r_[modelled[0], curve.joules, modelled[-1]]
        if curve.source == "power":
            # The ramp in a power reading is the sensor's own averaging, so it is undone. A counter's is the device's.
            expected = overlaps(times[:-1], times[1:], levels.edges, 0, levels.response.shape) @ levels.watts
        self.joules = expected * (measured / modelled.clip(1e-300))[self._step]
        self.step_watts, self._misfit = measured / np.diff(knots), np.abs(measured - modelled)

    def between(self, borders: np.ndarray) -> np.ndarray:
        return between(self.times, self.joules, borders)

    def border_errors(self, borders: np.ndarray) -> np.ndarray:
        running = np.r_[0, np.cumsum(self._ramped @ self._levels.deviation_watts)]
        step = (np.searchsorted(self.knots, borders, "right") - 1).clip(0, len(self.knots) - 2)
        at_knots, at_borders = running[np.searchsorted(self.times, self.knots)], np.interp(borders, self.times, running)
        before, after = at_borders - at_knots[step], at_knots[step + 1] - at_borders
        # The step's total is known, so a cut is about as sure as the surer of its two sides.
        unsure = _DEVIATIONS * before * after / np.hypot(before, after).clip(1e-300)
        unexplained = self._misfit[step] * 2 * np.minimum(before, after) / (before + after).clip(1e-300)
        slack = np.r_[0, self._curve.slack_seconds, 0]
        return np.nan_to_num(unsure + unexplained + np.maximum(slack[step], slack[step + 1]) * self.step_watts[step])

    def guessed_joules(self, borders: np.ndarray, most_watts: float) -> np.ndarray:
        seconds, bridged = np.diff(self.times), np.r_[False, self._curve.bridged, False][self._step]
        guessed = bridged * (most_watts - np.nanmin(self.step_watts)) * seconds
        beyond = (self._step == 0) | (self._step == len(self.knots) - 2)
        guessed[beyond] = np.maximum(self.joules, most_watts * seconds - self.joules)[beyond]
        return np.nan_to_num(between(self.times, guessed, borders))
