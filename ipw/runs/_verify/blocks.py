"""What a block of calls cost: by the meter alone, and by the ledger."""

from dataclasses import replace

import numpy as np

from ipw.analysis import work_of
from ipw.energy import Curve, Device, attribute, model_devices
from ipw.runs._verify.calls import Call, Kind
from ipw.runs._verify.trial import Trial
from ipw.telemetry import Span

# The parts of a rest, in order: a late sensor tells of the last block; the device idles; a tick may hold the next.
_TAIL, _IDLE, _LEAD = 0.4, 0.4, 0.2


class Blocks:
    """A trial's blocks, by name, on the devices that run the model. NaN is unknown."""

    def __init__(self, trial: Trial, curves: dict[Device, Curve]) -> None:
        self.trial, self._rest = trial, trial.rest_seconds
        self.curves = {device: curves[device] for device in model_devices(curves)}
        self.kind = next((device.kind for device in self.curves), "cpu")

    def calls(self, name: str, kind: Kind) -> list[Call]:
        """The block's calls of one kind."""
        return [call for call in self.trial.blocks[name] if call.kind == kind]

    def times(self, name: str) -> tuple[float, float]:
        """When the block began and ended."""
        calls = self.trial.blocks[name]
        return min(call.start_unix for call in calls), max(call.end_unix for call in calls)

    def seconds_each(self, name: str) -> float:
        """The block's length over its calls."""
        start, end = self.times(name)
        return (end - start) / len(self.trial.blocks[name])

    def idle_watts(self, name: str) -> tuple[float, float]:
        """Before and after the block. Both lie equally long after work, since a GPU takes seconds to slow down."""
        (start, end), seconds = self.times(name), _IDLE * self._rest
        before, after = start - _LEAD * self._rest - seconds, end + _TAIL * self._rest
        return self._joules(before, before + seconds) / seconds, self._joules(after, after + seconds) / seconds

    def joules_each(self, name: str) -> float:
        """(E(start - lead, end + tail) - idle before * lead - idle after * tail) / calls. No ledger has a part."""
        (start, end), (before, after) = self.times(name), self.idle_watts(name)
        lead, tail = _LEAD * self._rest, _TAIL * self._rest
        return (self._joules(start - lead, end + tail) - before * lead - after * tail) / len(self.trial.blocks[name])

    def watts(self, name: str) -> float:
        """The block's mean power."""
        return self.joules_each(name) / self.seconds_each(name)

    def attributed(self, name: str) -> dict[Kind, float]:
        """The mean joules that the ledger gives each kind. It sees this block alone, and learns from no other."""
        calls, (start, end) = self.trial.blocks[name], self.times(name)
        starts, ends = np.array([(call.start_unix, call.end_unix) for call in calls]).T
        spans = [[Span("lm", call.start_unix, call.end_unix, dict(call.usage))] for call in calls]
        around = start - (_LEAD + _IDLE) * self._rest, end + (_TAIL + _IDLE) * self._rest
        curves = {device: _within(curve, *around) for device, curve in self.curves.items()}
        accounts = attribute(curves, work_of(starts, ends, spans)).accounts.values()
        joules = np.sum([account.queries.joules for account in accounts], axis=0)
        kinds = [call.kind for call in calls]
        return {kind: float(joules[np.array(kinds) == kind].mean()) for kind in set(kinds)}

    def _joules(self, start_unix: float, end_unix: float) -> float:
        return float(sum(curve.between(np.array([start_unix, end_unix]))[0] for curve in self.curves.values()))


def _within(curve: Curve, start_unix: float, end_unix: float) -> Curve:
    first, last = np.searchsorted(curve.unix, [start_unix, end_unix])
    times, steps = slice(first, last), slice(first, last - 1)
    return replace(
        curve,
        unix=curve.unix[times],
        slack_seconds=curve.slack_seconds[times],
        joules=curve.joules[steps],
        bridged=curve.bridged[steps],
    )
