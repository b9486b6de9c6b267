"""A device's raw readings, checked and turned into joules for each step of time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ipw.energy._batches import LATEST_BATCH, batch_seconds
from ipw.energy._device import MOST_MISMATCH, Device, Gap, Source
from ipw.energy._slow import held, is_slow
from ipw.energy._ticks import tick_times

_LONGEST_POWER_GAP_SECONDS = 5.0
_POWER_STEP_SECONDS = 0.09
# Reads that fail for no longer than this are bridged.
_BRIEF_SECONDS = 0.5
_MOST_REASONS = 3
# A power reading can be an average over this long.
AVERAGE_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Readings:
    """One device's raw readings, in order of time. NaN stands for what was not read."""

    unix: np.ndarray
    joules: np.ndarray
    watts: np.ndarray
    # How long before each row the previous row's value was last seen; NaN if not since that row.
    window_seconds: np.ndarray


@dataclass(frozen=True, slots=True)
class Curve:
    """The joules between each two of the times `unix`, by the sensor's own clock. NaN is unknown."""

    unix: np.ndarray
    joules: np.ndarray
    # How far off each time may be.
    slack_seconds: np.ndarray
    # The steps that were taken from power readings in a counter's place, or that span a brief gap.
    bridged: np.ndarray
    source: Source
    step_seconds: float
    # What was wrong with the readings, each worded to follow the device's name.
    faults: list[str] = field(default_factory=list)
    counter_over_power: float | None = None
    # Only for a slow source: how far off each step's joules may be.
    doubt_joules: np.ndarray | None = None
    # Whether it is a counter that stands still for long between its moves. The step is then the longest of those.
    batched: bool = False

    @property
    def is_coarse(self) -> bool:
        """Whether a step is so long that only whole ones tell of a baseline."""
        return self.batched or self.doubt_joules is not None

    def between(self, borders: np.ndarray) -> np.ndarray:
        """Joules between `borders`. NaN where any part is unknown."""
        return between(self.unix, self.joules, borders)


def between(times: np.ndarray, amounts: np.ndarray, borders: np.ndarray) -> np.ndarray:
    """`amounts`, each spread evenly between two `times`, summed between `borders`."""
    if len(times) < 2:
        return np.full(len(borders) - 1, np.nan)

    def summed(parts: np.ndarray) -> np.ndarray:
        return np.diff(np.interp(borders, times, np.r_[0, np.cumsum(parts)], left=np.nan, right=np.nan))

    if not np.isnan(amounts).any():
        return summed(amounts).clip(0)
    return np.where(summed(np.isnan(amounts)) > 0, np.nan, summed(np.nan_to_num(amounts)).clip(0))


def curve_of(device: Device, readings: Readings, gaps: Sequence[Gap] = ()) -> Curve:
    """The curve from the device's source, or from its power where the counter proves unsound."""
    of_joules, of_watts = ([gap for gap in gaps if gap.column == column] for column in ("joules", "watts"))
    if is_slow(device) and (slow := _slow(device, readings, of_watts if device.source == "power" else of_joules)):
        return slow
    power = _cut(_integrated(device, readings), of_watts)
    if device.source == "power" or np.count_nonzero(~np.isnan(readings.joules)) < 2:
        lost = ["gave no counter readings, so its power is integrated"] * (device.source != "power")
        faults = (lost if len(power.joules) else []) + _failures(of_joules) + power.faults
        return replace(power, source="estimate" if device.source == "estimate" else "power", faults=faults)
    counter = _cut(_counted(device, readings, power), of_joules)
    expected = power.between(counter.unix)
    both = ~np.isnan(expected + counter.joules)
    if total := expected[both].sum():
        ratio = float(counter.joules[both].sum() / total)
        # An averaged reading lags, which matters in a short recording.
        watts = np.r_[readings.watts, (counter.joules / np.diff(counter.unix))[both]]
        swing = np.ptp(np.nanpercentile(watts, [2, 98]))
        lag = AVERAGE_SECONDS * swing / total + 2 * counter.slack_seconds.mean() / np.diff(counter.unix)[both].sum()
        if abs(ratio - 1) > MOST_MISMATCH + lag:
            fault = f"has a counter that gained {ratio:.0%} of its integrated power, so power is used instead"
            return replace(power, faults=[fault, *power.faults], counter_over_power=ratio)
        counter = replace(counter, counter_over_power=ratio)
    return _bridge(counter, power)


def without(curve: Curve, why: str, start_unix: float, end_unix: float) -> Curve:
    """`curve` with a stretch made unknown, since the counts on its two sides may be unrelated."""
    # The first value after the stretch is of unknown age, so the step after it goes too.
    lost = (curve.unix[1:] > start_unix) & (curve.unix[:-1] <= end_unix)
    fault = f"has a gap of {end_unix - start_unix:.1f} s, since {why}"
    joules = np.where(lost, np.nan, curve.joules)
    return replace(curve, joules=joules, bridged=curve.bridged & ~lost, faults=[fault, *curve.faults])


def least_run_seconds(curve: Curve) -> float:
    """For a total within 2%. It may be off by one step at full load, and single moments of a load only average out."""
    steps = 1 / 0.02
    if curve.doubt_joules is not None and (joules := np.nansum(curve.joules)):
        # The doubt is half the change between two readings, so their variance is twice its mean square.
        deviation = np.sqrt(2 * np.mean(curve.doubt_joules**2)) / (joules / len(curve.joules))
        steps = max(steps, (2 * deviation / 0.02) ** 2)
    averaged = curve.source == "power" and curve.doubt_joules is None
    return float(steps * (AVERAGE_SECONDS if averaged else curve.step_seconds))


def _slow(device: Device, readings: Readings, gaps: Sequence[Gap]) -> Curve | None:
    """None if there are too few readings."""
    read = ~np.isnan(readings.watts if device.source == "power" else readings.joules)
    if len(unix := readings.unix[read]) < 2 or unix[0] == unix[-1]:
        return None
    if device.source == "power":
        last_seen = _last_seen(unix, readings.window_seconds[read])
        own = held(device, unix, readings.watts[read], last_seen)
        seconds, slack, step = np.diff(own.unix), np.full(len(own.unix), own.slack_seconds), own.step_seconds
        curve = Curve(own.unix, own.watts * seconds, slack, seconds < 0, "power", step, own.faults)
        doubt, untold = own.doubt_watts * seconds, own.unix[1:] >= unix[-1]
        # Such as while the machine slept.
        silent = np.flatnonzero(unix - last_seen > _LONGEST_POWER_GAP_SECONDS)
        unread = [Gap("watts", "it was not read", last_seen[row], unix[row]) for row in silent]
        gaps = [*gaps, *(gap for gap in unread if not any(g.start_unix < gap.end_unix <= g.end_unix for g in gaps))]
    else:
        curve = _counted(device, readings, _integrated(device, readings))
        curve = replace(curve, slack_seconds=np.fmin(curve.slack_seconds, curve.step_seconds / 2))
        doubt, untold = np.zeros(len(curve.joules)), curve.bridged
    # Reads that fail for less than a step miss nothing.
    cut = _cut(curve, gaps, max(1.5 * curve.step_seconds, _BRIEF_SECONDS))
    return replace(cut, bridged=(cut.bridged | untold) & ~np.isnan(cut.joules), doubt_joules=doubt)


def _cut(curve: Curve, gaps: Sequence[Gap], brief_seconds: float = _BRIEF_SECONDS) -> Curve:
    """`curve` with its steps unknown where reads failed, or marked as bridged where they failed only briefly."""
    if not gaps:
        return curve
    start, end = np.array([(gap.start_unix, gap.end_unix) for gap in gaps]).T

    def touched(chosen: np.ndarray) -> np.ndarray:
        begun = np.searchsorted(np.sort(start[chosen]), curve.unix[1:])
        return begun > np.searchsorted(np.sort(end[chosen]), curve.unix[:-1], "right")

    lost, brief = touched(end - start > brief_seconds), touched(end - start <= brief_seconds)
    joules, faults = np.where(lost, np.nan, curve.joules), _failures(gaps) + curve.faults
    return replace(curve, joules=joules, bridged=brief & ~np.isnan(joules), faults=faults)


def _failures(gaps: Sequence[Gap]) -> list[str]:
    if not gaps:
        return []
    seconds = sum(gap.end_unix - gap.start_unix for gap in gaps)
    length = f"for {seconds:.2f} s" if np.isfinite(seconds) else "at an end of the recording"
    reasons = list(dict.fromkeys(gap.reason for gap in gaps))[:_MOST_REASONS]
    return [f"has a gap in its {gaps[0].column} {length} ({'; '.join(reasons)})"]


def _last_seen(unix: np.ndarray, window_seconds: np.ndarray) -> np.ndarray:
    """For each row, when the value of the row before it was last seen."""
    return np.fmax(np.r_[unix[:1], unix[:-1]], unix - window_seconds)


def _integrated(device: Device, readings: Readings) -> Curve:
    held, read = device.source == "power", readings.watts >= 0
    unix, watts = readings.unix[read], readings.watts[read]
    # Some devices rest at 0 W. NVML gives that where it has no figure, and it says nothing against a counter.
    if len(unix) < 2 or unix[0] == unix[-1] or not (watts.any() or (held and device.sensor != "nvml")):
        nothing = np.empty(0)
        return Curve(nothing, nothing, nothing, nothing > 0, "power", np.nan, ["gave no readings of energy or power"])
    since = _last_seen(unix, readings.window_seconds[read])[1:] if held else unix[:-1]
    steps = (since - unix[:-1]) * watts[:-1] + (unix[1:] - since) * (watts[1:] + watts[:-1]) / 2
    gap = unix[1:] - since > _LONGEST_POWER_GAP_SECONDS
    fresh = np.diff((unix - unix[0]) // _POWER_STEP_SECONDS) > 0
    kept = np.flatnonzero(np.r_[True, fresh] | np.r_[gap, True])
    kept = kept[np.r_[np.diff(unix[kept]) > 0, True]]
    joules = np.add.reduceat(np.where(gap, np.nan, steps), kept[:-1])
    faults = [f"gave no power readings for {np.diff(unix)[gap].sum():.1f} s"] * bool(gap.any())
    faults += ["reported 0 W throughout"] * (not watts.any())
    slack = np.r_[0, unix[1:] - since][kept] / 4
    step = float(np.median(np.diff(unix[kept])))
    return Curve(unix[kept], joules, slack, np.zeros(len(joules), bool), "power", step, faults)


def _counted(device: Device, readings: Readings, power: Curve) -> Curve:
    read = ~np.isnan(readings.joules)
    unix, values = readings.unix[read], readings.joules[read]
    moved, seen = np.r_[True, np.diff(values) != 0], _last_seen(unix, readings.window_seconds[read])
    batch = batch_seconds(device, seen[moved], unix[moved], unix[-1])
    # An estimate that stands still, and not for a batch, is of a device that is switched off.
    rests = device.source == "estimate"
    moved |= rests and not batch
    after, by, values = seen[moved], unix[moved], values[moved]
    ticks = bool(batch) or (len(by) > 2 and np.median((by - after)[1:]) < 0.75 * np.median(np.diff(by[1:])))
    if batch:
        times, slack, step = np.r_[by[0], (after + by)[1:] / 2], (by - after) / 2, batch
    elif ticks:
        times, slack, step = tick_times(after[1:], by[1:])
        times, slack = np.r_[min(by[0], times[0] - 1e-6), times], np.r_[step, slack]
    else:
        times, slack = by, np.full(len(by), (device.tick_seconds or 0) / 2)
        step = float(np.median(np.diff(by if len(by) > 1 else unix)))
    times = np.maximum.accumulate(times)
    joules, seconds = np.diff(values), np.diff(times)

    fell = joules < 0
    joules[fell] += device.wrap_joules or np.nan
    jumped = ~(joules >= 0) | (joules > device.most_watts * np.maximum(seconds, step))
    # A fall that the next reading undoes was a bad reading, so the rise after it means nothing either.
    jumped[1:] |= (fell & jumped)[:-1] & (values[2:] >= values[:-2])
    watts = joules / np.maximum(seconds, 1e-6)
    usual = np.median(watts[~jumped]) if (~jumped).any() else np.nan
    if device.wrap_joules:
        jumped |= seconds * usual > device.wrap_joules
    patience = LATEST_BATCH * batch or (max(0.5, 5 * step) if len(by) > 2 else 0.5)
    expected = power.between(times)
    caught_up = np.where(np.isnan(expected), watts > 0.8 * usual, joules > 0.8 * expected)
    frozen = (after[1:] - by[:-1] > patience) & ~caught_up & (not rests)
    silent = (by - after)[1:] > max(patience, 2)
    broken = jumped | frozen
    # A counter can come back between two ticks, and then its first value is of unknown age.
    joules[broken | (np.r_[False, broken[:-1]] & ticks)] = np.nan
    frozen_seconds = seconds[frozen].sum()

    if ticks and not frozen[0]:
        # So is the very first value.
        times, slack, joules = times[1:], slack[1:], joules[1:]
    if (still := readings.unix[-1] - times[-1]) > patience:
        times, slack, joules = np.r_[times, readings.unix[-1]], np.r_[slack, 0], np.r_[joules, 0 if rests else np.nan]
        frozen_seconds += still * (not rests)
    faults = {
        f"has a counter that fell or jumped at {jumped.sum()} of its readings": jumped.any(),
        f"has a counter that stood still for {frozen_seconds:.1f} s": frozen_seconds,
        f"was not read for {seconds[silent].sum():.1f} s, so its joules there are spread by estimate": silent.any(),
        "has a counter that moved only once, which gives no whole step": batch and not len(joules),
    }
    kept = np.flatnonzero(np.r_[np.diff(times) > 0, True])
    joules = np.add.reduceat(joules, kept[:-1]) if len(kept) > 1 else joules[:0]
    found = [fault for fault, happened in faults.items() if happened]
    bridged = np.zeros(len(joules), bool)
    return Curve(times[kept], joules, slack[kept], bridged, device.source, step, found, batched=bool(batch))


def _bridge(counter: Curve, power: Curve) -> Curve:
    """Fill the counter's unknown steps from power readings."""
    unknown = np.isnan(counter.joules)
    if not unknown.any() or not len(power.joules):
        return counter
    inside = np.r_[False, unknown, False][np.searchsorted(counter.unix, power.unix)]
    unix = np.union1d(counter.unix, power.unix[inside])
    step = np.searchsorted(counter.unix, unix[:-1], "right") - 1
    joules = np.where(unknown[step], power.between(unix), counter.joules[step])
    bridged = unknown[step] & ~np.isnan(joules)
    faults = counter.faults + [f"has {np.diff(unix)[bridged].sum():.1f} s bridged from power"] * bool(bridged.any())
    slack = np.interp(unix, counter.unix, counter.slack_seconds)
    return replace(
        counter, unix=unix, joules=joules, slack_seconds=slack, bridged=bridged | counter.bridged[step], faults=faults
    )
