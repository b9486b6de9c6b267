"""Sources that move every second or more seldom: plugs, a server's controller, exporters."""

import itertools
from dataclasses import dataclass

import numpy as np

from ipw.energy._device import Device
from ipw.energy._ticks import tick_times

_SLOW_SECONDS = 0.5
# These report the mean of each step. Any other may report one moment of it.
_AVERAGING = ("shelly", "tasmota")
_TELLING_MOVES, _STUCK_STEPS = 10, 30


def is_slow(device: Device) -> bool:
    """Whether it says so itself: its `tick_seconds` is then the longest that it takes to move."""
    return (device.tick_seconds or 0) >= _SLOW_SECONDS and (device.source == "power" or device.sensor == "prometheus")


@dataclass(frozen=True, slots=True)
class Held:
    """The watts between each two of `unix`, and how far off they may be. Nothing has told of the last step yet."""

    unix: np.ndarray
    watts: np.ndarray
    doubt_watts: np.ndarray
    slack_seconds: float
    step_seconds: float
    faults: list[str]


def held(device: Device, unix: np.ndarray, watts: np.ndarray, last_seen: np.ndarray) -> Held:
    """A new value tells of the step before it, and a value that stays tells the same of each further step."""
    moved = np.flatnonzero(np.diff(watts)) + 1
    after, by, step, faults = last_seen[moved], unix[moved], device.tick_seconds or 0, []
    times, slack = (after + by) / 2, (by - after) / 2
    if len(moved) > 2:
        times, slack, _ = tick_times(after, by)
    if len(gaps := np.diff(times)):
        # A steady load hides moves, so only the shortest gaps show the step.
        shortest = float(np.median(gaps[gaps <= 1.5 * np.percentile(gaps, 10)]))
        if len(gaps) >= _TELLING_MOVES and shortest > 1.8 * step:
            faults = [f"moved only every {shortest:.1f} s, so its bounds may be too narrow for a step of {step:g} s"]
        step = min(step, shortest)
    if not len(moved) and (not watts[0] or unix[-1] - unix[0] > _STUCK_STEPS * step):
        faults = [f"reported {watts[0]:g} W throughout, so it may be stuck"]
    times = np.maximum.accumulate(times)
    # Each stretch between two moves is cut into whole steps, and the first and the last as far as they reach.
    ends = np.r_[unix[0] - step, times, unix[-1]]
    cuts = [np.linspace(a, b, max(round((b - a) / step), 1) + 1)[:-1] for a, b in itertools.pairwise(ends[1:-1])]
    first = np.arange(ends[1], ends[0], -step)[:0:-1]
    last = np.arange(times[-1], unix[-1], step) if len(times) else ends[-1:]
    knots = np.unique(np.concatenate([first, *cuts, last, ends[-1:]]))
    values = np.r_[watts[0], watts[moved]][np.searchsorted(times, knots, "right")]
    slack_seconds = float(np.median(slack)) if len(slack) else 0.0
    if device.sensor in _AVERAGING:
        return Held(knots, values[1:], np.zeros(len(knots) - 1), slack_seconds, step, faults)
    return Held(knots, (values[1:] + values[:-1]) / 2, np.abs(np.diff(values)) / 2, slack_seconds, step, faults)


def cut_errors(unix: np.ndarray, joules: np.ndarray, borders: np.ndarray, least: float, most: float) -> np.ndarray:
    """How far an even spread of its step can be off at each border, if watts stay between `least` and `most`.

    With w the step's mean watts, and a and b its seconds on the two sides:
    max(min(a * (most - w), b * (w - least)), min(a * (w - least), b * (most - w))).
    """
    step = (np.searchsorted(unix, borders, "right") - 1).clip(0, len(joules) - 1)
    before, after = (borders - unix[step]).clip(0), (unix[step + 1] - borders).clip(0)
    watts = (joules / np.diff(unix))[step]
    up, down = (most - watts).clip(0), (watts - least).clip(0)
    return np.nan_to_num(np.maximum(np.minimum(before * up, after * down), np.minimum(before * down, after * up)))
