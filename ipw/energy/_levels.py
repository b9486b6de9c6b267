"""A model of a device's power, fitted to its steps: what lets a step be split at the borders inside it.

Time is cut into cells at every border. A cell's watts are those of its state plus a part of its own. A change of
watts takes `ramp` seconds, and the sensor tells of it `delay` seconds late. All of it is Gaussian and each step
meets only a few cells, so one banded solve gives the likelihood of a delay and ramp, and the watts of every cell.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from ipw.energy._arrays import distance
from ipw.energy._curve import AVERAGE_SECONDS, Curve

_MOST_STEPS_TO_LEARN_FROM = 2000
_LONGEST_COUNTER_LAG_SECONDS = 0.3
# Readings that begin this long before the work are taken to show the device at rest.
_LEAST_REST_SECONDS = 0.9
# No step is taken to be more exact than this part of itself.
_LEAST_NOISE = 0.003
# How far, in log likelihood, a delay or ramp may fall short of the best and still be thought possible.
_PLAUSIBLE = 4.0
# The shapes that a ramp may have: straight, or steep at first like an exponential.
_STRAIGHT, _EASED = 1, 6


@dataclass(frozen=True, slots=True)
class Response:
    """How a sensor follows the work. `lag_seconds` is its delay plus half the ramp."""

    lag_seconds: float = 0.0
    # Twice the mean time that a change of watts takes.
    ramp_seconds: float = 0.0
    shape: int = _STRAIGHT
    # The least and the most that fit the readings too.
    other_lags: tuple[float, float] = (0.0, 0.0)
    other_ramps: tuple[float, float] = (0.0, 0.0)

    @property
    def delay_seconds(self) -> float:
        """How late the sensor tells of what the device drew."""
        return self.lag_seconds - self.ramp_seconds / 2


@dataclass(frozen=True, slots=True)
class Levels:
    """The watts between each two `edges`, and the standard deviation of power within that cell."""

    edges: np.ndarray
    watts: np.ndarray
    deviation_watts: np.ndarray
    response: Response


@dataclass(frozen=True, slots=True)
class _Fit:
    cost: float
    noise: float
    state_watts: np.ndarray
    state_variance: np.ndarray
    # The cells that the fitted steps meet, and what each draws beyond its state.
    cells: np.ndarray
    own_watts: np.ndarray


def overlaps(start: np.ndarray, end: np.ndarray, edges: np.ndarray, ramp: float, shape: int) -> sparse.csr_array:
    """For each interval and cell, the joules in the interval from each watt of the cell."""
    settled = ramp * (shape + 1) / 2
    first = (np.searchsorted(edges, start - settled, "right") - 1).clip(0, len(edges) - 2)
    counts = (np.searchsorted(edges, end).clip(1, len(edges) - 1) - first).clip(1)
    rows = np.r_[0, np.cumsum(counts)]
    cell = np.arange(rows[-1]) + np.repeat(first - rows[:-1], counts)
    opens, closes = edges[cell], edges[cell + 1]

    def risen(seconds: np.ndarray) -> np.ndarray:
        seconds = seconds.clip(0)
        return seconds - ramp / 2 * (1 - (1 - seconds / settled).clip(0) ** (shape + 1)) if ramp else seconds

    start, end = np.repeat(start, counts), np.repeat(end, counts)
    seconds = risen(end - opens) - risen(start - opens) - risen(end - closes) + risen(start - closes)
    return sparse.csr_array((seconds.clip(0), cell, rows), (len(counts), len(edges) - 1))


class _Model:
    def __init__(self, curve: Curve, borders: np.ndarray, states: np.ndarray) -> None:
        # Long slices are cut further, since only the watts near a border say how to split there.
        cuts = curve.unix[::3]
        cuts = cuts[distance(cuts, borders) > 1.5 * curve.step_seconds]
        ends = min(borders[0], curve.unix[0]) - 5, max(borders[-1], curve.unix[-1]) + 5
        self.edges = np.unique(np.r_[ends, borders, cuts])
        of_cell = np.r_[0, states, 0][np.searchsorted(borders, self.edges[:-1], "right")]
        kinds, self.state = np.unique(of_cell, return_inverse=True)
        known = ~np.isnan(curve.joules)
        self.start, self.end, self.joules = curve.unix[:-1][known], curve.unix[1:][known], curve.joules[known]
        seconds = self.end - self.start
        self.mean = max(self.joules.sum() / seconds.sum(), 1e-9)
        around = np.convolve(np.pad(self.joules / seconds, 1, "edge"), [0.25, 0.5, 0.25], "valid")
        self._size = (around + 0.1 * self.mean) * np.maximum(seconds, curve.step_seconds)
        self._timing = (around**2 * (curve.slack_seconds[:-1] ** 2 + curve.slack_seconds[1:] ** 2)[known]) / 3
        # States with a model call resemble each other, and so do those without.
        alike = (kinds < 0)[:, None] == (kinds < 0)
        self._prior = np.linalg.inv(self.mean**2 * (alike + 0.25 * np.eye(len(kinds))))
        self.scale, self._noise = np.full(len(self.state), self.mean), 0.1

    def adopt(self, fit: _Fit) -> None:
        """Take the size of each cell's own part, and of the noise, from an earlier fit."""
        self.scale, self._noise = fit.state_watts.clip(0)[self.state] + 0.1 * self.mean, fit.noise

    def fit(self, rows: np.ndarray, lag: float, ramp: float, shape: int, ratio: float) -> _Fit:
        """`lag` is the delay plus half the ramp; `ratio` is a cell's own part over the noise of a step."""
        delay = lag - ramp / 2
        seconds = overlaps(self.start[rows] - delay, self.end[rows] - delay, self.edges, ramp, shape)
        cells, column = np.unique(seconds.indices, return_inverse=True)
        own = sparse.csr_array((seconds.data * ratio * self.scale[seconds.indices], column, seconds.indptr))
        by_state = sparse.csr_array(
            (seconds.data, self.state[seconds.indices], seconds.indptr), (len(rows), len(self._prior))
        )
        pairs = (own @ own.T).tocoo()
        below = pairs.row >= pairs.col
        band = np.zeros((np.max(pairs.row - pairs.col, initial=0) + 1, len(rows)))
        band[(pairs.row - pairs.col)[below], pairs.col[below]] = pairs.data[below]
        band[0] += self._size[rows] ** 2 + self._timing[rows] / self._noise**2
        factor = linalg.cholesky_banded(band, lower=True, check_finite=False)
        given = np.c_[by_state.toarray(), self.joules[rows] - self.mean * (self.end[rows] - self.start[rows])]
        solved = linalg.cho_solve_banded((factor, True), given, check_finite=False)
        products = given.T @ solved
        covariance = np.linalg.inv(products[:-1, :-1] / self._noise**2 + self._prior)
        offsets = covariance @ products[:-1, -1] / self._noise**2
        weights = np.r_[-offsets, 1]
        misfit = max(weights @ products @ weights, 0)
        noise = max(np.sqrt(misfit / len(rows)), _LEAST_NOISE)
        cost = len(rows) * np.log(noise) + np.log(factor[0]).sum() + misfit / noise**2 / 2
        cost += offsets @ self._prior @ offsets / 2
        own_watts = ratio * self.scale[cells] * (own.T @ (solved @ weights))
        return _Fit(cost, noise, self.mean + offsets, covariance.diagonal(), cells, own_watts)


def fit_levels(curve: Curve, borders: np.ndarray, states: np.ndarray, clock_error_seconds: float) -> Levels:
    """Learn the sensor's response from the steps near borders, then the watts of every cell from all steps."""
    model = _Model(curve, borders, states)
    longest = {"counter": _LONGEST_COUNTER_LAG_SECONDS, "power": 0.7 * AVERAGE_SECONDS}.get(curve.source, 0)
    changes = borders[np.diff(np.r_[0, states, 0]) != 0]
    rows = np.flatnonzero(distance(model.end - longest / 2, changes) < longest + 3 * curve.step_seconds)
    if len(rows) < 8:
        rows = np.arange(len(model.joules))
    # Stretches from all over a long recording.
    rows = rows[np.arange(len(rows)) // 100 % -(-len(rows) // _MOST_STEPS_TO_LEARN_FROM) == 0]
    response, ratio = _learn(model, rows, -clock_error_seconds, longest + clock_error_seconds, curve.source)
    fit = model.fit(np.arange(len(model.joules)), response.lag_seconds, response.ramp_seconds, response.shape, ratio)
    # The last two terms are for what the model leaves out, and for having few steps to judge it by.
    relative = fit.noise**2 * (1 + ratio**2) + 0.05**2 + 1 / len(model.joules) ** 2
    deviation = np.sqrt(relative * model.scale**2 + fit.state_variance[model.state])
    # Steps say little of a state that lasts milliseconds, but it cannot draw less than the device at rest.
    rested = borders[0] - model.start[0] >= _LEAST_REST_SECONDS
    least = np.min(model.joules / (model.end - model.start)) if rested else 0
    watts = fit.state_watts.clip(least)[model.state] + np.bincount(fit.cells, fit.own_watts, len(model.state))
    return Levels(model.edges, watts.clip(0.02 * model.mean), deviation, response)


def _learn(model: _Model, rows: np.ndarray, least: float, most: float, source: str) -> tuple[Response, float]:
    """The response with a lag from `least` to `most`, and the ratio, that explain `rows` best."""

    def best_ratio(lag: float, ramp: float, shape: int) -> float:
        fits = {ratio: model.fit(rows, lag, ramp, shape, ratio) for ratio in (0.3, 1, 3, 10)}
        ratio = min(fits, key=lambda ratio: fits[ratio].cost)
        model.adopt(fits[ratio])
        return ratio

    def costs(lags: ArrayLike, ramps: ArrayLike, shapes: ArrayLike) -> np.ndarray:
        # Where the steps do not tell, the shorter lag and ramp are the likelier.
        total = np.array(
            [
                model.fit(rows, lag, ramp, shape, ratio).cost + (abs(lag) + ramp / 2) * 6 / most
                for lag, ramp, shape in np.broadcast(lags, ramps, shapes)
            ]
        )
        return total - total.min()

    if least == most:
        return Response(), best_ratio(0, 0, _STRAIGHT)
    ratio, shape, lags = 1.0, _STRAIGHT, np.linspace(least, most, 16)
    # A power reading is late because it is an average.
    ramps, reach = 2 * lags.clip(0) * (source == "power"), lags[1] - lags[0]
    best = costs(lags, ramps, shape).argmin()
    ratio = best_ratio(lags[best], ramps[best], shape)
    cost = costs(lags, ramps, shape)
    lag, ramp = lags[cost.argmin()], ramps[cost.argmin()]
    possible = list(lags[cost < _PLAUSIBLE]) if (cost < _PLAUSIBLE).sum() > 2 else []
    for _ in range(3):
        lags = np.unique(np.linspace(lag - reach, lag + reach, 7).clip(least, most))
        cost = costs(lags, np.minimum(ramp, 2 * (lags - least)), shape)
        lag, reach = lags[cost.argmin()], reach / 3
        possible += list(lags[cost < _PLAUSIBLE]) if (cost < _PLAUSIBLE).sum() > 1 else []
        # A ramp and a delay differ only in the few steps that end during a ramp, so take the mean over all that fit.
        ramps = 2 * (lag - least) * np.linspace(0, 1, 9) ** (1 if source == "power" else 2)
        shapes = np.array([_STRAIGHT] if source == "power" else [_STRAIGHT, _EASED])
        cost = costs(lag, ramps, shapes[:, None]).reshape(len(shapes), -1)
        weights = np.exp(-cost) * (np.gradient(ramps) + 1e-12)
        ramp, shape = np.average(ramps, weights=weights.sum(axis=0)), shapes[weights.sum(axis=1).argmax()]
        ratio = best_ratio(lag, ramp, shape)
    fitting = np.flatnonzero(cost.min(axis=0) < _PLAUSIBLE)
    shortest, longest = ramps[max(fitting[0] - 1, 0)], ramps[min(fitting[-1] + 1, len(ramps) - 1)]
    possible += [lag - reach / 2, lag + reach / 2]
    # A ramp of some other shape would seem shorter or longer than it is.
    others = (float(min(possible)), float(max(possible))), (float(shortest / 2), float(longest * 1.5))
    return Response(float(lag), float(ramp), int(shape), *others), ratio
