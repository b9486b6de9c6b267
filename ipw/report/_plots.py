"""Draw charts as SVG, PNG and PDF files for a paper or a slide."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ipw._text import inert
from ipw.report._charts import COLOURS, Chart, Mark
from ipw.report._names import name_points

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
_NAME: Any = {"va": "center", "in_layout": False, "bbox": {"color": "white", "alpha": 0.8, "pad": 0}}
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
    if chart.y_scale_top:
        axes.set_yticks([tick for tick in axes.get_yticks() if tick <= chart.y_scale_top])
        axes.spines["left"].set_bounds(0, chart.y_scale_top)
    named = bool(chart.x_label and chart.labels)
    axes.set_title(fitted(f"{chart.title}. {chart.note}" if chart.note and not named else chart.title))
    axes.locator_params("x", nbins=4 if narrow else 8)
    if keys := [mark.legend for mark in chart.marks if mark.legend]:
        columns = 3 if not narrow else 2 if max(map(len, keys)) <= _COLUMN_CHARACTERS / 2 else 1
        figure.legend(loc="outside lower center", ncols=columns, frameon=False)
        figure.set_figheight(figure.get_figheight() + 0.15 * ((len(keys) - 1) // columns))
    if named:
        key = [f"{letter}: {name}" for letter, name in _name_points(figure, axes, chart)]
        _write_below(figure, [fitted(line) for line in [*key, chart.note] if line])
    elif not chart.x_label:
        axes.set_axis_off()
        for x, y, text in chart.labels:
            axes.annotate(inert(text)[:60], (x, y), (0, 4), textcoords="offset points")
    return figure


def _name_points(figure: Figure, axes: Axes, chart: Chart) -> list[tuple[str, str]]:
    """Draw the names with their threads, and the arrows. Gives the key, if the points got letters."""

    def size_of(words: str) -> list[float]:
        text = axes.text(0, 0, words)
        size = np.multiply(text.get_window_extent().size, 72 / figure.dpi)
        text.remove()
        return list(size)

    figure.draw_without_rendering()
    # The names hold only for this layout.
    figure.set_layout_engine("none")
    size = np.multiply(axes.get_window_extent().size, 72 / figure.dpi)
    naming, scale = name_points(chart, list(size), size_of), np.divide(chart.reach(), size)
    for name in naming.names:
        left, bottom, _, top = name.box * np.tile(scale, 2)
        axes.plot(*(name.thread * scale).T, color=COLOURS["ink"][0], linewidth=0.4)
        axes.text(left, (bottom + top) / 2, name.text, **_NAME)
    axes.plot(*np.reshape(chart.arrows, (-1, 2)).T, ">", color=COLOURS["grey"][0], markersize=5, clip_on=False)
    return naming.key


def _write_below(figure: Figure, lines: list[str]) -> None:
    """The figure grows downwards, and its plot keeps its size."""
    if not lines:
        return
    text = figure.text(0.02, 0, "\n".join(lines), va="top", fontsize="small")
    old = figure.get_figheight()
    figure.set_figheight(new := old + text.get_window_extent().height / figure.dpi + 0.08)
    below = 1 - old / new
    text.set_y(below)
    for axes in figure.axes:
        left, bottom, width, height = axes.get_position().bounds
        axes.set_position((left, below + bottom * old / new, width, height * old / new))
    for legend in figure.legends:
        legend.set_bbox_to_anchor((0, below, 1, old / new))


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
