"""A device's readings, as joules in each slice of time."""

from dataclasses import dataclass

import numpy as np

from ipw.energy._device import Device


@dataclass(frozen=True, slots=True)
class Readings:
    """One device's raw readings, in order of time. NaN stands for what was not read."""

    unix: np.ndarray
    joules: np.ndarray
    watts: np.ndarray


def joules_between(device: Device, readings: Readings, borders: np.ndarray) -> np.ndarray:
    """Joules in each slice between `borders`; NaN where the readings do not tell."""
    values = readings.watts if device.source == "power" else readings.joules
    times, values = readings.unix[~np.isnan(values)], values[~np.isnan(values)]
    if len(times) < 2:
        return np.full(len(borders) - 1, np.nan)
    steps = np.diff(times) * (values[1:] + values[:-1]) / 2 if device.source == "power" else np.diff(values)
    steps = np.where(steps < 0, steps + (device.wrap_joules or np.nan), steps)

    def summed(amounts: np.ndarray) -> np.ndarray:
        return np.diff(np.interp(borders, times, np.r_[0, np.cumsum(amounts)], left=np.nan, right=np.nan))

    return np.where(summed(np.isnan(steps)) > 0, np.nan, summed(np.nan_to_num(steps)))
