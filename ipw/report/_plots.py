"""Draw charts as SVG, PNG and PDF files for a paper or a slide."""

import itertools
import logging
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ipw._text import inert
from ipw.report._charts import COLOURS, Chart, Mark

_STYLE: Any = {
    # A name with dollar signs in it is no formula.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "ipw",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "font.size": 9,
    # Publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
}
# A PDF is drawn at the width of a column in a paper that has two, so its letters are printed at these sizes.
_COLUMN_INCHES, _COLUMN_CHARACTERS = 3.25, 46
_COLUMN_STYLE: Any = {"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7, "legend.columnspacing": 1}
_NAME: Any = {
    "textcoords": "offset points",
    "va": "bottom",
    "in_layout": False,
    "bbox": {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5},
}
_OPACITY = {"bars": 1, "bands": 0.14, "slivers": 0.6, "dots": 0.65, "markers": 1}


def write_plots(charts: Iterable[Chart], folder: Path) -> None:
    """Write NAME.svg, NAME.png and NAME.pdf for each chart."""
    folder.mkdir(parents=True, exist_ok=True)
    with mpl.rc_context(_STYLE):
        for chart in charts:
            figure = _figure(chart, narrow=False)
            figure.savefig(folder / f"{chart.name}.svg", metadata={"Date": None})
            figure.savefig(folder / f"{chart.name}.png", dpi=200)
            with mpl.rc_context(_COLUMN_STYLE):
                _figure(chart, narrow=True).savefig(folder / f"{chart.name}.pdf", metadata={"CreationDate": None})


def _figure(chart: Chart, *, narrow: bool) -> Figure:
    def fitted(text: str | None, share: float = 1) -> str:
        return textwrap.fill(inert(text or ""), int(share * _COLUMN_CHARACTERS * (1 if narrow else 1.7)))

    width, height = (_COLUMN_INCHES, 2.7) if narrow else (6.5, 3.4)
    right, top = chart.reach()
    figure = Figure(figsize=(width, height if chart.x_label else 0.5 + 0.45 * top), layout="constrained")
    axes = figure.subplots()
    for mark in chart.marks:
        _draw(axes, mark)
    axes.set(xlim=(0, right), ylim=(0, top), xlabel=fitted(chart.x_label), ylabel=fitted(chart.y_label, 0.7))
    axes.set_title(fitted(f"{chart.title}. {chart.note}" if chart.note else chart.title))
    axes.locator_params("x", nbins=4 if narrow else 8)
    if keys := [mark.legend for mark in chart.marks if mark.legend]:
        columns = 3 if not narrow else 2 if max(map(len, keys)) <= _COLUMN_CHARACTERS / 2 else 1
        figure.legend(loc="outside lower center", ncols=columns, frameon=False)
        figure.set_figheight(figure.get_figheight() + 0.15 * ((len(keys) - 1) // columns))
    if chart.x_label:
        # A name under half the plot's width fits on one side of its point.
        _name_points(figure, axes, [(x, y, fitted(text[:60], 0.39)) for x, y, text in chart.labels])
    else:
        axes.set_axis_off()
        for x, y, text in chart.labels:
            axes.annotate(inert(text)[:60], (x, y), (0, 4), textcoords="offset points")
    return figure


def _name_points(figure: Figure, axes: Axes, labels: list[tuple[float, float, str]]) -> None:
    """Each name takes the nearest place that is in the plot and free. One that is not beside its point gets a line."""
    if not labels:
        return
    figure.draw_without_rendering()
    frame, point = axes.get_window_extent(), figure.dpi / 72
    centres = axes.transData.transform([(x, y) for x, y, _ in labels])
    taken = [Bbox([centre, centre]).padded(3 * point) for centre in centres]
    for (x, y, text), (across, up) in zip(labels, centres, strict=True):
        name = axes.annotate(text, (x, y), (0, 0), **_NAME)
        width, height = np.divide(name.get_window_extent().size, point)
        name.remove()
        # A frontier rises to the right, so the first two corners are clear of it.
        corners = (True, False), (False, True), (True, True), (False, False)
        for rise, (right, above) in itertools.product((4, 14, 24, 34, 44), corners):
            left, bottom = 4 if right else -4 - width, rise if above else -rise - height
            box = Bbox.from_bounds(across + left * point, up + bottom * point, width * point, height * point)
            if frame.contains(*box.p0) and frame.contains(*box.p1) and not box.count_overlaps(taken):
                line = {"arrowstyle": "-", "linewidth": 0.4, "relpos": (not right, not above)} if rise > 4 else None
                axes.annotate(text, (x, y), (left, bottom), arrowprops=line, **_NAME)
                taken.append(box)
                break
    if unnamed := 2 * len(labels) - len(taken):
        logging.getLogger("ipw").warning(
            "A plot has no room for %d of its names. Give shorter ones with --label.", unnamed
        )


class _Style(TypedDict):
    color: str
    label: str | None


def _draw(axes: Axes, mark: Mark) -> None:
    style: _Style = {"color": COLOURS[mark.colour][0], "label": mark.legend and inert(mark.legend)}
    if mark.shape in ("line", "dashes", "whiskers"):
        axes.plot(*mark.points.T, "--" if mark.shape == "dashes" else "-", linewidth=1.2, **style)
    elif mark.shape in ("dots", "markers"):
        size, opacity = 14 if mark.shape == "dots" else 40, _OPACITY[mark.shape]
        x, y = mark.points.T
        axes.scatter(x, y, size, alpha=opacity, linewidths=0, zorder=3, clip_on=False, **style)
    else:
        left, bottom, right, top = mark.points.T
        edge, opacity = 0.5 * (mark.shape == "slivers"), _OPACITY[mark.shape]
        axes.bar(
            left,
            top - bottom,
            right - left,
            bottom,
            align="edge",
            alpha=opacity,
            edgecolor=style["color"],
            linewidth=edge,
            **style,
        )
