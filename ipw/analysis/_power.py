"""A run's power over time, with its recordings laid end to end."""

import math
from dataclasses import dataclass

import numpy as np

from ipw.analysis._results import Results

# No sensor tells much about a shorter stretch.
_SHORTEST_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Power:
    """Each device's mean watts between the borders in `seconds`; NaN where unknown."""

    seconds: np.ndarray
    watts: dict[str, np.ndarray]
    # Where each recording begins, by the clock and among `seconds`.
    starts_unix: np.ndarray
    starts_seconds: np.ndarray

    def seconds_at(self, unix: np.ndarray) -> np.ndarray:
        """Times of the clock as times among `seconds`."""
        recording = (np.searchsorted(self.starts_unix, unix, "right") - 1).clip(0)
        return unix - self.starts_unix[recording] + self.starts_seconds[recording]


def power_of(results: Results, most_points: int = 600, most_seconds: float = math.inf) -> Power | None:
    """From each recording's first query to its last. None if no query has ended."""
    stretches, total = [], 0.0
    for recording in results._recordings:
        if (ended := [attempt.end for attempt in recording.attempts if attempt.end]) and total < most_seconds:
            start = min(entry["start_unix"] for entry in ended)
            length = min(max(entry["end_unix"] for entry in ended) - start, most_seconds - total)
            stretches.append((results._curves[recording.start["recording"]], start, total, length))
            total += length
    if not total:
        return None
    width = max(total / most_points, _SHORTEST_SECONDS)
    borders, traces = [np.zeros(1)], []
    for curves, start, offset, length in stretches:
        own = np.linspace(0, length, max(int(length / width), 1) + 1)
        traces.append({name: curve.between(start + own) / np.diff(own) for name, curve in curves.items()})
        borders.append(offset + own[1:])
    watts = {}
    for device in results.summary["energy_basis"]:
        name = f"{device['id']}: {device['name']}" + " (estimated)" * (device["source"] == "estimate")
        parts = zip(traces, borders[1:], strict=True)
        watts[name] = np.concatenate([trace.get(device["id"], np.nan * own) for trace, own in parts])
    starts_unix, starts_seconds = np.array(sorted(stretch[1:3] for stretch in stretches)).T
    return Power(np.concatenate(borders), watts, starts_unix, starts_seconds)
