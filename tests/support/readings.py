"""Simulated readings with a known truth, made without waiting."""

import numpy as np

from ipw.energy._curve import Readings, curve_of
from ipw.energy._device import Device
from ipw.energy._ledger import attribute
from ipw.energy._work import Usage, Work

GPU = Device("gpu0", "gpu", "counter", "nvml", "Simulated GPU")
EPOCH = 1.8e9


def readings(unix, joules=np.nan, watts=np.nan, window=np.nan):
    return Readings(*(np.array(column, float) for column in np.broadcast_arrays(unix, joules, watts, window)))


def work(queries, spans=(), metadata=None):
    """`spans` are (query, start, end, is_lm, parent), and `metadata` has a dict for each."""
    start, end = np.array(queries, float).T
    query, span_start, span_end, is_lm, parent = np.array(spans, float).reshape(-1, 5).T
    is_lm, usage = is_lm.astype(int), Usage.of(metadata or [{}] * len(query))
    return Work(start, end, span_start, span_end, query.astype(int), is_lm > 0, parent.astype(int), is_lm, usage)


def account(given, done, device=GPU):
    return attribute({device: curve_of(device, given)}, done).accounts[device]


def lengths(rng, shape, seconds):
    """Of model calls and tool calls in turn, for about `seconds`. `shape` is their length, or "agent"."""
    if shape == "agent":
        drawn = np.tile([0.6, 0.02], 5000) * rng.lognormal(0, 0.6, 10_000)
    else:
        drawn = shape * rng.uniform(0.7, 1.3, 10_000)
    return drawn[: 2 * (np.searchsorted(np.cumsum(drawn), seconds) // 2) + 1]


class Drawn:
    """A device that draws `levels` between `borders`, which are in seconds, and `idle` for a second at each end."""

    epoch = EPOCH

    def __init__(self, rng, borders, levels, idle, ramp=0.0, rough=False):
        self.rng, self.borders = rng, borders
        self._grid = np.union1d(np.arange(0, borders[-1] + 1, 0.001), borders)
        watts = np.r_[idle, levels, idle][np.searchsorted(borders, self._grid[:-1], "right")]
        if rough:
            marks = np.arange(0, self._grid[-1] + 0.1, 0.05)
            watts = watts * np.interp(self._grid[:-1], marks, rng.uniform(0.9, 1.1, len(marks)))
        self._joules = np.r_[0, np.cumsum(watts * np.diff(self._grid))]
        if ramp:
            # An exponential approach, which is not the shape that the ledger assumes.
            shifts = -ramp / 2 * np.log(np.linspace(0.025, 0.975, 20))
            self._joules = np.mean([self.joules_at(self._grid - shift) for shift in shifts], axis=0)

    def joules_at(self, seconds):
        return np.interp(seconds, self._grid, self._joules)

    def read(self, tick=0.1, delay=0.0, average=0.01):
        """What a sampler writes that polls with jitter, and stalls now and then."""
        rng, poll = self.rng, min(0.015, tick / 2.5)
        waits = poll * rng.uniform(0.7, 1.3, int(self._grid[-1] / poll))
        polls = 0.3 + np.cumsum(waits + (rng.random(len(waits)) < 0.01) * rng.exponential(0.03, len(waits)))
        polls, phase = polls[polls < self._grid[-1]], rng.uniform(0, tick)
        told = (polls - phase) // tick * tick + phase - delay
        joules = np.round(1e6 + self.joules_at(told), 3)
        watts = (self.joules_at(told) - self.joules_at(told - average)) / np.minimum(average, told.clip(1e-3))
        kept = np.r_[True, np.diff(joules) != 0]
        return readings(self.epoch + polls[kept], joules[kept], watts[kept], np.r_[np.nan, np.diff(polls)][kept])


class Load(Drawn):
    """Model calls and tool calls in turn, six spans to a query."""

    def __init__(self, seed, shape=0.3, seconds=30, busy=500, idle=100, ramp=0.0, rough=False):
        rng = np.random.default_rng(seed)
        borders = 1 + np.r_[0, np.cumsum(lengths(rng, shape, seconds))]
        count = len(borders) - 1
        self.is_lm = np.arange(count) % 2 == 0
        levels = np.where(self.is_lm, busy, idle) * (rng.uniform(0.8, 1.2, count) if rough else 1)
        super().__init__(rng, borders, levels, idle, ramp, rough)
        self.truth = np.diff(self.joules_at(self.borders))
        at, firsts = EPOCH + self.borders, np.arange(0, count, 6)
        self.query_truth = np.add.reduceat(self.truth, firsts)
        spans = np.c_[np.arange(count) // 6, at[:-1], at[1:], self.is_lm, np.full(count, -1)]
        self.work = work(np.c_[at[firsts], at[np.minimum(firsts + 6, count)]], spans)
