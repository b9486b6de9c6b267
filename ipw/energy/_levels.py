"""The watts of every cell of time, by the model of power that fits a device's steps."""

from dataclasses import dataclass, replace

import numpy as np

from ipw.energy._arrays import distance
from ipw.energy._curve import AVERAGE_SECONDS, Curve
from ipw.energy._model import Fit, Model
from ipw.energy._response import Response, learn

_MOST_STEPS_TO_LEARN_FROM = 2000
_LONGEST_LAG_SECONDS = {"counter": 0.3, "power": 0.7 * AVERAGE_SECONDS}
# Readings that begin this long before the work are taken to show the device at rest.
_LEAST_REST_SECONDS = 0.9
# Batches tell states apart if there are this many, and they give the watts to this part of the mean.
_TELLING_STEPS, _TELLING_DOUBT = 20, 0.2


@dataclass(frozen=True, slots=True)
class Levels:
    """The watts between each two `edges`, and the standard deviation of power within that cell."""

    edges: np.ndarray
    watts: np.ndarray
    deviation_watts: np.ndarray
    response: Response


def fit_levels(curve: Curve, borders: np.ndarray, states: np.ndarray, beyond: tuple[float, float]) -> list[Levels]:
    """Learn the sensor's response from the steps near borders, then the watts of every cell from all steps.

    The lag may lie `beyond` the sensor's own range by these seconds, below and above. After those levels
    come any rivals: quite other watts, which fit as well at another lag.
    """
    model = Model(curve, borders, states)
    longest = _LONGEST_LAG_SECONDS.get(curve.source, 0)
    changes = borders[np.diff(np.r_[0, states, 0]) != 0]
    rows = np.flatnonzero(distance(model.end - longest / 2, changes) < longest + 3 * curve.step_seconds)
    if len(rows) < 8:
        rows = np.arange(len(model.joules))
    # Stretches from all over a long recording.
    rows = rows[np.arange(len(rows)) // 100 % -(-len(rows) // _MOST_STEPS_TO_LEARN_FROM) == 0]
    response, ratio, rivals = learn(model, rows, beyond[0], longest + beyond[1], curve.source)
    fit = model.fit(np.arange(len(model.joules)), response.lag_seconds, response.ramp_seconds, response.shape, ratio)
    # The last two terms are for what the model leaves out, and for having few steps to judge it by.
    relative = fit.noise**2 * (1 + ratio**2) + 0.05**2 + 1 / len(model.joules) ** 2
    variance = np.max([fit.state_variance, *((own - fit.state_watts) ** 2 / 4 for own in rivals.values())], axis=0)
    deviation = np.sqrt(relative * model.scale**2 + variance[model.state])
    # Steps say little of a state that lasts milliseconds, but it cannot draw less than the device at rest.
    rested = borders[0] - model.start[0] >= _LEAST_REST_SECONDS and borders[0] >= model.end[0]
    least = np.min(model.joules / (model.end - model.start)) if rested else 0
    watts = fit.state_watts.clip(least)[model.state] + np.bincount(fit.cells, fit.own_watts, len(model.state))
    best = Levels(model.edges, watts.clip(0.02 * model.mean), deviation, response)
    others = [*rivals.items(), *((response.lag_seconds, own) for own in _extremes(model, fit) if curve.batched)]
    return [best] + [
        replace(best, watts=own.clip(0.02 * model.mean)[model.state], response=replace(response, lag_seconds=lag))
        for lag, own in others
    ]


def _extremes(model: Model, fit: Fit) -> list[np.ndarray]:
    """Each state's watts if all draw alike, and if the model draws all; or nothing, if the steps rule those out."""
    seconds = model.state_seconds
    share = seconds @ model.model_works / max(seconds.sum(), 1e-9)
    doubt = np.sqrt(fit.state_variance @ seconds / max(seconds.sum(), 1e-9))
    if not share or (len(model.joules) >= _TELLING_STEPS and doubt < _TELLING_DOUBT * model.mean):
        return []
    peak = np.max(model.joules / (model.end - model.start))
    return [np.full(len(seconds), model.mean), model.model_works * peak / share]
