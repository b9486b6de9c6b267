"""Lay a chart out for the page. Importing matplotlib would take longer than all the rest of a short run's report."""

import math

import numpy as np

from ipw.report._charts import Chart, Mark
from ipw.report._svg_names import named_layout

_BOX, _POINT = "M{0} {1}H{2}V{3}H{0}z", "M{0} {1}h0"
_PATTERNS = {"bars": _BOX, "bands": _BOX, "slivers": _BOX, "dots": _POINT, "markers": _POINT}


def layout(chart: Chart) -> dict[str, object]:
    """Every position in percent of the plot, from its top left, so that it stretches and its text does not."""
    right, top = chart.reach()
    y_ticks = _ticks(chart.y_scale_top or top) if chart.y_label else []
    return {
        "chart": chart,
        "peaks": None if chart.peaks is None else {"right": right, "top": top, "peaks": chart.peaks.round(3).tolist()},
        "paths": [(mark, _path(mark, right, top)) for mark in chart.marks],
        "x_ticks": [(round(100 * tick / right, 2), text) for tick, text in _ticks(right)] if chart.x_label else [],
        "y_ticks": [(round(100 - 100 * tick / top, 2), text) for tick, text in y_ticks],
        # The labels of a chart without axes each have a row of their own.
        "labels": [(round(100 - 100 * y / top, 2), text) for _, y, text in chart.labels if not chart.x_label],
        "named": named_layout(chart),
    }


def _path(mark: Mark, right: float, top: float) -> str:
    scaled = (mark.points.reshape(-1, 2) * (100 / right, -100 / top) + (0, 100)).round(2).reshape(mark.points.shape)
    known = ~np.isnan(scaled).any(axis=1)
    if mark.shape in _PATTERNS:
        return "".join(_PATTERNS[mark.shape].format(*row) for row in scaled[known].tolist())
    joined = np.r_[False, known][:-1][known]
    return "".join(
        f"{'L' if line else 'M'}{x} {y}" for line, (x, y) in zip(joined, scaled[known].tolist(), strict=True)
    )


def _ticks(end: float) -> list[tuple[float, str]]:
    """Up to six round values from zero."""
    power = 10.0 ** math.floor(math.log10(end / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if end / (power * factor) < 6)
    return [(i * step, f"{i * step:,.10g}") for i in range(int(end / step) + 1)]
