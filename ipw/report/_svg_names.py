"""The names of a plot's points, laid out once for each width at which a page may show it.

Positions are shares of the plot and a name's size is fixed, so a layout that is clear stays clear in a wider plot.
"""

import numpy as np
from rich.cells import cell_len

from ipw.report._charts import Chart
from ipw.report._names import Name, name_points

# In pixels, as names.css has them. The letters are monospaced, so their width is known without the font.
_WIDTHS, _HEIGHT, _LETTER, _LINE = (216, 286, 480, 960), 300, 7.3, 15


def named_layout(chart: Chart) -> dict[str, object] | None:
    """In percent of the plot, from its top left. None for a chart with no points to name."""
    if not (chart.x_label and chart.labels):
        return None
    layers = []
    for width in _WIDTHS:
        naming = name_points(chart, (width, _HEIGHT), lambda text: (_LETTER * cell_len(text), _LINE))
        layers.append({"width": width, "names": [_laid(name, width) for name in naming.names], "key": naming.key})
    return {"layers": layers, "arrows": [_percent(np.array(tip), *chart.reach()) for tip in chart.arrows]}


def _laid(name: Name, width: int) -> dict[str, object]:
    """A name is anchored at the side that faces its point, so its thread still reaches it when the plot widens."""
    left, bottom, right, top = name.box
    third = int(np.clip(3 * (name.thread[1, 0] - left) // max(right - left, 1), 0, 2))
    anchor = np.array([left + third * (right - left) / 2, (bottom + top) / 2])
    return {
        "text": name.text,
        "anchor": ("start", "middle", "end")[third],
        "at": _percent(anchor, width, _HEIGHT),
        "point": _percent(name.thread[0], width, _HEIGHT),
        "end": _percent(name.thread[1], width, _HEIGHT),
    }


def _percent(spot: np.ndarray, right: float, top: float) -> tuple[float, float]:
    return round(100 * float(spot[0]) / right, 2), round(100 - 100 * float(spot[1]) / top, 2)
