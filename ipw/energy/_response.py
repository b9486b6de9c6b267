"""Learn how late and how slowly a sensor follows the work, and which other answers fit its readings too."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ipw.energy._model import Fit, Model

# How far, in log likelihood, a delay or ramp may fall short of the best and still be thought possible.
_PLAUSIBLE = 4.0
_DEVIATIONS = 2.5
_MOST_VALLEYS = 3
# A reply comes a little after the work on it ends, so a sensor may even seem this early.
_EARLY_SECONDS = 0.005
# Most of a real GPU's change of watts takes this long.
_RAMP_SECONDS = 0.02
# Lags are rivals if the watts that they give some state differ by this part of the mean.
_RIVAL = 0.2
# The shapes that a ramp may have: straight, or steep at first like an exponential.
_STRAIGHT, _EASED = 1, 6

# Other lags, each with the watts that it gives each state.
Rivals = dict[float, np.ndarray]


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


def learn(model: Model, rows: np.ndarray, least: float, most: float, source: str) -> tuple[Response, float, Rivals]:
    """The response with a lag from `least` to `most`, and the ratio, that explain `rows` best; and its rivals."""

    def best_ratio(lag: float, ramp: float, shape: int) -> float:
        fits = {ratio: model.fit(rows, lag, ramp, shape, ratio) for ratio in (0.3, 1, 3, 10)}
        ratio = min(fits, key=lambda ratio: fits[ratio].cost)
        model.adopt(fits[ratio])
        return ratio

    def fitted(lag: float, ramp: float, shape: int) -> Fit:
        # Where the steps do not tell, the shorter lag and ramp are the likelier.
        fit = model.fit(rows, lag, ramp, shape, ratio)
        return replace(fit, cost=fit.cost + (abs(lag) + ramp / 2) * 6 / max(most, -least))

    def costs(lags: ArrayLike, ramps: ArrayLike, shapes: ArrayLike) -> np.ndarray:
        total = np.array([fitted(*own).cost for own in np.broadcast(lags, ramps, shapes)])
        return total - total.min()

    def first_ramp(lag: float) -> float:
        # A power reading is late because it is an average.
        return 2 * max(lag, 0) * (source == "power")

    if least == most:
        return Response(), best_ratio(0, 0, _STRAIGHT), {}
    ratio, shape, lags = 1.0, _STRAIGHT, np.linspace(least, most, 16)
    lag = lags[costs(lags, list(map(first_ramp, lags)), shape).argmin()]
    ratio = best_ratio(lag, first_ramp(lag), shape)
    fits = _survey(lambda lag: fitted(lag, first_ramp(lag), _STRAIGHT), lags)
    lag, rivals = _choose(model, fits)
    # Among rivals the steps cannot decide, so a closer look must keep to the lag that was chosen, and a usual ramp.
    reach = (lags[1] - lags[0]) / (6 if rivals else 1)
    if not rivals:
        # The finer search knew of no ramp, so it picks the valley and no more.
        lag = min(lags[np.abs(lags - lag) <= reach], key=lambda own: fits[own].cost)
    ramp = first_ramp(lag)
    cost = np.array([fits[own].cost for own in lags]) - min(fits[own].cost for own in lags)
    possible = list(lags[cost < _PLAUSIBLE]) if (cost < _PLAUSIBLE).sum() > 2 else []
    for _ in range(3):
        lags = np.unique(np.linspace(lag - reach, lag + reach, 7).clip(least - _EARLY_SECONDS, most))
        cost = costs(lags, np.minimum(ramp, 2 * (lags - least).clip(0)), shape)
        lag, reach = lags[cost.argmin()], reach / 3
        possible += list(lags[cost < _PLAUSIBLE]) if (cost < _PLAUSIBLE).sum() > 1 else []
        # A ramp and a delay differ only in the few steps that end during a ramp, so take the mean over all that fit.
        ramps = 2 * max(lag - least, 0) * np.linspace(0, 1, 9) ** (1 if source == "power" else 2)
        ramps = ramps.clip(0, first_ramp(lag) + _RAMP_SECONDS if rivals else None)
        shapes = np.array([_STRAIGHT] if source == "power" else [_STRAIGHT, _EASED])
        cost = costs(lag, ramps, shapes[:, None]).reshape(len(shapes), -1)
        weights = np.exp(-cost) * (np.gradient(ramps) + 1e-12)
        ramp, shape = np.average(ramps, weights=weights.sum(axis=0)), shapes[weights.sum(axis=1).argmax()]
        ratio = best_ratio(lag, ramp, shape)
    fitting = np.flatnonzero(cost.min(axis=0) < _PLAUSIBLE)
    shortest, longest = ramps[max(fitting[0] - 1, 0)], ramps[min(fitting[-1] + 1, len(ramps) - 1)]
    longest = max(longest, 2 * (least - lag))
    possible += [lag - reach / 2, lag + reach / 2]
    # A ramp of some other shape would seem shorter or longer than it is.
    others = (float(min(possible)), float(max(possible))), (float(shortest / 2), float(longest * 1.5))
    return Response(float(lag), float(ramp), int(shape), *others), ratio, rivals


def _survey(fitted: Callable[[float], Fit], lags: np.ndarray) -> dict[float, Fit]:
    """A fit at each of `lags`. Work that repeats gives several narrow valleys, which are then searched more finely."""
    fits = {lag: fitted(lag) for lag in lags}
    cost = np.r_[np.inf, [fit.cost for fit in fits.values()], np.inf]
    valleys = sorted(lags[(cost[1:-1] < cost[:-2]) & (cost[1:-1] <= cost[2:])], key=lambda lag: fits[lag].cost)
    for lag in valleys[:_MOST_VALLEYS] * (len(valleys) > 1):
        for reach in (lags[1] - lags[0]) / np.array([2, 4, 8]):
            near = np.clip([lag - reach, lag, lag + reach], lags[0], lags[-1])
            fits |= {own: fitted(own) for own in near if own not in fits}
            lag = min(near, key=lambda own: fits[own].cost)
    return fits


def _choose(model: Model, fits: dict[float, Fit]) -> tuple[float, Rivals]:
    """The lag to go by, and the two that fit as well and give the most different watts, if they differ much.

    A few odd steps, as when a device warms up, can decide the likelihood. So a lag that is less likely is ruled out
    only if many steps speak against it: sum(d) > _DEVIATIONS * sqrt(sum(d^2)), where d is what it adds to each step's
    squared misfit (Vuong's test). Or if it multiplies the noise.
    """
    best = min(fits, key=lambda lag: fits[lag].cost)

    def plausible(fit: Fit) -> bool:
        added = fit.misfits - fits[best].misfits
        few = added.sum() < _DEVIATIONS * np.linalg.norm(added) and fit.noise < _DEVIATIONS * fits[best].noise
        return bool(few or fit.cost - fits[best].cost < _PLAUSIBLE)

    lags = np.array([lag for lag, fit in fits.items() if plausible(fit)])
    watts, seconds = np.array([fits[lag].state_watts for lag in lags]), model.state_seconds
    # A state of a few milliseconds is never well known, and the bounds allow for that already.
    doubt = np.ptp(watts, axis=0) * (seconds > 0.1 * seconds.sum())
    if doubt.max() < _RIVAL * model.mean:
        return best, {}
    order = np.argsort(watts[:, doubt.argmax()])
    # A fit is sound if no state draws less than nothing, and the model at work draws more than the rest.
    working, resting = (
        watts @ own / max(own.sum(), 1e-9) for own in (seconds * model.model_works, seconds * ~model.model_works)
    )
    sound = (watts[:, doubt > 0] >= 0).all(axis=1) & (
        (working >= resting + _RIVAL * model.mean) | ~model.model_works.any()
    )
    if sound.any() and best not in lags[sound]:
        best = lags[order][sound[order]][sound.sum() // 2]
    return best, {lags[own]: watts[own] for own in order[[0, -1]]}
