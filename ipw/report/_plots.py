"""Draw charts as SVG and PNG files for a paper or a slide."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
}
_OPACITY = {"bars": 1, "bands": 0.14, "slivers": 0.6, "dots": 0.65, "markers": 1}


def write_plots(charts: Iterable[Chart], folder: Path) -> None:
    """Write NAME.svg and NAME.png for each chart."""
    folder.mkdir(parents=True, exist_ok=True)
    with mpl.rc_context(_STYLE):
        for chart in charts:
            figure = _figure(chart)
            figure.savefig(folder / f"{chart.name}.svg", metadata={"Date": None})
            figure.savefig(folder / f"{chart.name}.png", dpi=200)


def _figure(chart: Chart) -> Figure:
    figure = Figure(figsize=(6.5, 3.4 if chart.x_label else 0.5 + 0.45 * chart.reach()[1]), layout="constrained")
    axes, (right, top) = figure.subplots(), chart.reach()
    for mark in chart.marks:
        _draw(axes, mark)
    for (x, y, text), below in zip(chart.labels, chart.labels_below(), strict=True):
        if below is not None:
            leftwards = x > 0.55 * right
            offset = (0 if not x else -5 if leftwards else 5, -12 if below else 4)
            axes.annotate(
                inert(text)[:60], (x, y), offset, textcoords="offset points", ha="right" if leftwards else "left"
            )
    axes.set(xlim=(0, right), ylim=(0, top), xlabel=chart.x_label, ylabel=chart.y_label)
    axes.set_title(f"{chart.title}. {chart.note}" if chart.note else chart.title)
    if not chart.x_label:
        axes.set_axis_off()
    if any(mark.legend for mark in chart.marks):
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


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
