"""How much it matters to each query or span that some joules lie on the wrong side of a border."""

import numpy as np

from ipw.energy._arrays import running
from ipw.energy._service import Pool


class Holdings:
    """What each of `count` owners holds of some pools. Each pool comes with the owner of each of its holders."""

    def __init__(self, pools: list[tuple[np.ndarray, Pool]], count: int) -> None:
        size = len(pools[0][1].unit) + 1
        keys = [np.r_[owner * size + pool.first, owner * size + pool.end] for owner, pool in pools]
        # Every owner's own borders, one owner after the other.
        marks = np.unique(np.concatenate(keys))
        self._owner, self._border = np.divmod(marks, size)
        self._count, self._inner, jumps = count, [], np.zeros(len(marks))
        for own, (_, pool) in zip(keys, pools, strict=True):
            held = running(np.bincount(np.searchsorted(marks, own), np.r_[pool.weight, -pool.weight], len(marks)))
            unit = np.r_[0, pool.unit, 0]
            jumps += held[1:] * unit[self._border + 1] - held[:-1] * unit[self._border]
            self._inner.append((held[1:-1] * (np.diff(self._owner) == 0), np.diff(unit)))
        self._jumps = np.abs(jumps)

    def spread(self, errors: np.ndarray) -> np.ndarray:
        """sum over its own borders b of |jump[b]| * errors[b] + sqrt(sum over the others of (jump[b] * errors[b])^2).

        jump[b] is the change of the owner's share at b, so a border inside a lone query costs that query nothing.
        Others' borders are many, and their errors are independent.
        """
        inner = np.zeros(len(self._border[1:]))
        for held, jumps in self._inner:
            squares = running((jumps * errors) ** 2)
            inner += held * np.sqrt((squares[self._border[1:]] - squares[self._border[:-1] + 1]).clip(0))
        own = np.bincount(self._owner, self._jumps * errors[self._border], self._count)
        return own + np.sqrt(np.bincount(self._owner[1:], inner**2, self._count))
