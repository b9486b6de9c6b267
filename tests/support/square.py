"""A real GPU's power under a load that goes on and off every 52 ms, as an outside meter saw it."""

import numpy as np
import pandas as pd

from tests.support.files import outside_data
from tests.support.readings import Drawn, work

CARDS = ("3090", "A100")


class Square(Drawn):
    """Each half cycle is a span: a model call while the load is on, a tool call while it is off."""

    def __init__(self, card, seed=0):
        unix, watts = pd.read_csv(outside_data(f"energy/square-{card}-meter-1ms.csv")).to_numpy().T
        marks = pd.read_csv(outside_data(f"energy/square-{card}-timestamps.csv")).to_numpy().ravel() / 1e6
        marks = marks[np.r_[True, np.diff(marks) > 0.005]]
        self.rng, self._grid, self.epoch = np.random.default_rng(seed), unix - unix[0], unix[0]
        self._joules = np.r_[0, np.cumsum(watts[:-1] * np.diff(unix))]
        self.truth = np.diff(self.joules_at(marks - unix[0]))
        count = len(self.truth)
        spans = np.c_[np.zeros(count), marks[:-1], marks[1:], np.arange(count) % 2 == 0, np.full(count, -1)]
        self.work = work([(marks[0], marks[-1])], spans)
