"""A model of a device's power, fitted to its steps: what lets a step be split at the borders inside it.

Time is cut into cells at every border. A cell's watts are those of its state plus a part of its own. A change of
watts takes `ramp` seconds, and the sensor tells of it `delay` seconds late. All of it is Gaussian and each step
meets only a few cells, so one banded solve gives the likelihood of a delay and ramp, and the watts of every cell.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ipw.energy._arrays import distance
from ipw.energy._curve import Curve

# No step is taken to be more exact than this part of itself.
_LEAST_NOISE = 0.003


@dataclass(frozen=True, slots=True)
class Fit:
    # The negative log likelihood, and each step's part of the squared misfit.
    cost: float
    misfits: np.ndarray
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


class Model:
    """joules[t] = sum over c of overlap[t, c] * (state_watts[state[c]] + own_watts[c]) + noise; t a step, c a cell."""

    def __init__(self, curve: Curve, borders: np.ndarray, states: np.ndarray) -> None:
        # Long slices are cut further, since only the watts near a border say how to split there.
        cuts = curve.unix[::3]
        cuts = cuts[distance(cuts, borders) > 1.5 * curve.step_seconds]
        ends = min(borders[0], curve.unix[0]) - 5, max(borders[-1], curve.unix[-1]) + 5
        self.edges = np.unique(np.r_[ends, borders, cuts])
        of_cell = np.r_[0, states, 0][np.searchsorted(borders, self.edges[:-1], "right")]
        kinds, self.state = np.unique(of_cell, return_inverse=True)
        self.model_works = kinds < 0
        self.state_seconds = np.bincount(self.state, np.diff(self.edges)) * (kinds != 0)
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

    def adopt(self, fit: Fit) -> None:
        """Take the size of each cell's own part, and of the noise, from an earlier fit."""
        self.scale, self._noise = fit.state_watts.clip(0)[self.state] + 0.1 * self.mean, fit.noise

    def fit(self, rows: np.ndarray, lag: float, ramp: float, shape: int, ratio: float) -> Fit:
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
        misfits = (given @ weights) * (solved @ weights)
        misfit = max(misfits.sum(), 0)
        noise = max(np.sqrt(misfit / len(rows)), _LEAST_NOISE)
        cost = len(rows) * np.log(noise) + np.log(factor[0]).sum() + misfit / noise**2 / 2
        cost += offsets @ self._prior @ offsets / 2
        own_watts = ratio * self.scale[cells] * (own.T @ (solved @ weights))
        return Fit(cost, misfits, noise, self.mean + offsets, covariance.diagonal(), cells, own_watts)
