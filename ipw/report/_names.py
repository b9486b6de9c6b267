"""Find a place for the name of each point of a plot, on a page or in a file."""

import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ipw._text import inert
from ipw.report._charts import Chart

# Lengths are in the unit of the plot's size: pixels of a page, or points of a file.
_CELL, _DOT, _MARGIN, _FARTHEST_NAME = 2, 7, 2, 80
_TRIED, _THREAD_SAMPLES = 600, 24
# What a place costs, against one for each unit of distance from its point.
_ON_A_LINE, _THROUGH_A_MARK, _BY_ANOTHER_POINT = 0.3, 40, 60


@dataclass(frozen=True, slots=True)
class Name:
    """`box` is left, bottom, right and top. `thread` is x, y of its point, then of the nearest spot on the box."""

    text: str
    box: np.ndarray
    thread: np.ndarray


@dataclass(frozen=True, slots=True)
class Naming:
    """Where the names do not all fit plainly, the points get letters, and `key` has each letter's name."""

    names: list[Name]
    key: list[tuple[str, str]]


def name_points(chart: Chart, size: Sequence[float], size_of: Callable[[str], Sequence[float]]) -> Naming:
    """No name lies on another, on a point or outside a plot of `size`, and none is cut."""
    texts = [" ".join(inert(text).split()) for _, _, text in chart.labels]
    names = _placed(chart, texts, np.array(size), size_of)
    if all(name and _is_plain(name, names) for name in names):
        return Naming([name for name in names if name], [])
    letters = [_letters(place) for place in range(len(texts))]
    names = _placed(chart, letters, np.array(size), size_of)
    key = [
        (letter, text if name else f"{text} (no room for its letter; at {x:.3g}, {y:.3g})")
        for letter, text, name, (x, y, _) in zip(letters, texts, names, chart.labels, strict=True)
    ]
    return Naming([name for name in names if name], key)


def _is_plain(name: Name, names: list[Name | None]) -> bool:
    """Whether a reader can tell whose it is: its thread is short, and runs through no other name."""
    spots = np.linspace(name.thread[0], name.thread[1], _THREAD_SAMPLES)
    others = [other.box for other in names if other and other is not name]
    crosses = any(((box[:2] < spots) & (spots < box[2:])).all(axis=1).any() for box in others)
    return not crosses and bool(np.hypot(*(spots[-1] - spots[0])) <= _FARTHEST_NAME)


def _letters(place: int) -> str:
    """A to Z, then AA. A number would pass for a rank."""
    return (_letters(place // 26 - 1) if place >= 26 else "") + string.ascii_uppercase[place % 26]


def _placed(
    chart: Chart, texts: list[str], size: np.ndarray, size_of: Callable[[str], Sequence[float]]
) -> list[Name | None]:
    """Each text in turn takes the cheapest free place. The plot is a raster of cells, indexed by x and then y."""
    scale = size / chart.reach()
    taken, lined = np.zeros((2, *(size // _CELL).astype(int)), bool)

    def cells(spots: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.moveaxis((spots // _CELL).astype(int).clip(0, np.subtract(taken.shape, 1)), -1, 0))

    def take(low: np.ndarray, high: np.ndarray) -> None:
        (left, right), (bottom, top) = cells(np.array([low, high]))
        taken[left : right + 1, bottom : top + 1] = True

    centres = np.array([label[:2] for label in chart.labels]) * scale
    for centre in [*centres, *(np.reshape(chart.arrows, (-1, 2)) * scale)]:
        take(centre - _DOT, centre + _DOT)
    for mark in chart.marks:
        if mark.shape in ("line", "whiskers"):
            spots = np.linspace(mark.points[:-1], mark.points[1:], len(taken)).reshape(-1, 2) * scale
            lined[cells(spots[~np.isnan(spots).any(axis=1)])] = True
    names: list[Name | None] = []
    for text, centre in zip(texts, centres, strict=True):
        extent = np.array(size_of(text))
        span = np.ceil(extent / _CELL).astype(int)
        if not (free := _counts(taken, span) == 0).any():
            names.append(None)
            continue
        corners = np.argwhere(free) * _CELL
        ends = centre.clip(corners, corners + extent)
        costs = np.hypot(*(ends - centre).T) + _ON_A_LINE * _counts(lined, span)[free]
        # Of places that are as near, the one that is centred on the point is the least ambiguous.
        costs += 0.05 * np.hypot(*(corners + extent / 2 - centre).T)
        tried = np.argsort(costs, kind="stable")[:_TRIED]
        threads = np.linspace(centre, ends[tried], _THREAD_SAMPLES, endpoint=False)
        crossed = taken[cells(threads)] & (abs(threads - centre).max(axis=-1) > _DOT + _CELL)
        gaps = np.hypot(*(centres[:, None].clip(corners[tried], corners[tried] + extent) - centres[:, None]).T)
        astray = gaps.min(axis=1) < np.hypot(*(ends[tried] - centre).T) - 1
        best = np.argmin(costs[tried] + _THROUGH_A_MARK * crossed.any(axis=0) + _BY_ANOTHER_POINT * astray)
        corner, end = corners[tried[best]], ends[tried[best]]
        take(corner - _MARGIN, corner + extent + _MARGIN)
        taken[cells(threads[:, best])] = True
        names.append(Name(text, np.r_[corner, corner + extent], np.array([centre, end])))
    return names


def _counts(raster: np.ndarray, span: np.ndarray) -> np.ndarray:
    """The cells that are set in each window of `span`, by its lower left corner. Empty if the window is too large."""
    (wide, high), sums = span.clip(min=1), np.pad(raster.cumsum(0).cumsum(1), (1, 0))
    return np.asarray(sums[wide:, high:] - sums[:-wide, high:] - sums[wide:, :-high] + sums[:-wide, :-high])
