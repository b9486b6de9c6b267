"""What each plot shows, apart from how it is drawn. The page draws these as SVG, and an export with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ipw._records.summary import Metric, Summary
from ipw.analysis import Comparison, Results, figure, numbers, outcomes, percent, power_of
from ipw.report._facts import OUTCOME_NAMES, parts_of, source_of, wall_parts

Shape = Literal["line", "whiskers", "dots", "markers", "bars", "bands", "slivers"]
# Light, then dark.
COLOURS = {
    "ink": ("#1c2430", "#e8ebf0"),
    "blue": ("#2f6fde", "#6ea2ff"),
    "amber": ("#d98200", "#ffb648"),
    "green": ("#0c8f6f", "#3ecfa6"),
    "red": ("#d1453b", "#ff8078"),
    "violet": ("#8254d0", "#b799f5"),
    "grey": ("#8791a0", "#8f9aab"),
}
_LINES = ("ink", "violet", "green", "red", "grey")
_MOST_SPANS, _CLOSE_UP_SPANS, _MOST_DOTS, _MOST_NAMED = 300, 40, 3000, 8


@dataclass(frozen=True, slots=True)
class Mark:
    """Each row of `points` is x, y. NaN breaks a line.

    Bars, bands and slivers have x, y of two opposite corners. A sliver has an edge, so it shows however thin it is.
    """

    shape: Shape
    colour: str
    points: np.ndarray
    legend: str | None = None


@dataclass(frozen=True, slots=True)
class Chart:
    """Axes run from 0 to the marks' reach, or to `y_top`. One without a label is not drawn."""

    name: str
    title: str
    x_label: str | None
    y_label: str | None
    marks: list[Mark]
    labels: list[tuple[float, float, str]] = field(default_factory=list)
    note: str = ""
    y_top: float | None = None

    def reach(self) -> tuple[float, float]:
        """The ends of the two axes."""
        x, y = np.nan_to_num(np.concatenate([mark.points.reshape(-1, 2) for mark in self.marks])).max(axis=0, initial=0)
        return x * 1.02 or 1.0, self.y_top or y * 1.05 or 1.0

    def labels_below(self) -> list[bool | None]:
        """For each label: False to write it above its point, True below, None where both places are taken."""
        (right, top), taken = self.reach(), [(np.inf, np.inf)]
        sides: list[bool | None] = []
        for x, y, _ in self.labels:
            spots = {below: (x / right, y / top + (-0.04 if below else 0.04)) for below in (False, True)}
            free = [side for side, spot in spots.items() if (abs(np.subtract(taken, spot)) > (0.25, 0.06)).any(1).all()]
            sides.append(free[0] if free else None)
            taken += [spots[side] for side in free[:1]]
        return sides


def run_charts(results: Results) -> list[Chart]:
    """Every plot that a run has the data for."""
    summary = results.summary
    if summary["energy_scope"] == "client":
        return [replace(chart, title=f"{chart.title} (the client's alone)") for chart in _power(results) if chart]
    groups = [row for row in summary["by_category"] if 1 < len(summary["by_category"]) <= _MOST_NAMED]
    points = [("whole run", summary["joules_per_query"], summary["accuracy"], True)]
    points += [(row["category"], row["joules_per_query"], row["accuracy"], False) for row in groups]
    charts = [
        *_power(results),
        *_where(summary),
        _tokens(results),
        _frontier("frontier", "Accuracy against joules", f"Joules per query ({source_of(summary)})", points, None),
    ]
    return [chart for chart in charts if chart]


def comparison_charts(comparison: Comparison) -> list[Chart]:
    """A frontier for each group of runs that may be ranked together."""
    charts = []
    for group in sorted({row["group"] for row in comparison.rows if row["group"]}):
        rows = [row for row in comparison.rows if row["group"] == group]
        unit = (
            f"Joules per query ({rows[0]['basis']})"
            if comparison.by == "joules"
            else f"{comparison.by.title()} per query"
        )
        if bounded := [row["label"] for row in rows if row["cost_per_query"].get("lower_bound")]:
            unit += f" (a lower bound for {bounded[0] if len(bounded) == 1 else 'several runs'})"
        if own := [row["label"] for row in rows if row["cost_per_query"].get("electricity_only")]:
            unit += f" (electricity alone for {own[0] if len(own) == 1 else 'local runs'})"
        points = [(row["system"], row["cost_per_query"], row["accuracy"], row["frontier"]) for row in rows]
        name = "frontier" if group == 1 else f"frontier-{group}"
        on = f" on {rows[0]['benchmark']}" * (len(comparison.table["benchmarks"]) > 1)
        charts.append(_frontier(name, f"Accuracy against {comparison.by}{on}", unit, points, "On the frontier"))
    return [chart for chart in charts if chart]


def _power(results: Results) -> list[Chart | None]:
    spans, whole = results.spans, power_of(results)
    if whole is None:
        return []
    start = whole.seconds_at(spans.start_unix.to_numpy())
    end, is_lm = start + spans.seconds.to_numpy(), (spans.kind == "lm").to_numpy()
    kinds: list[tuple[Shape, str, np.ndarray, str]] = [
        ("bands", "blue", is_lm, "Model call"),
        ("slivers", "amber", ~is_lm, "Tool call"),
    ]

    def chart(
        name: str, title: str, seconds: np.ndarray, watts: dict[str, np.ndarray], shown: np.ndarray
    ) -> Chart | None:
        top = np.nan_to_num(list(watts.values())).max(initial=0) * 1.1
        marks = [
            Mark(
                shape, colour, np.c_[start, 0 * start, end.clip(max=seconds[-1]), 0 * start + top][shown & own], legend
            )
            for shape, colour, own, legend in kinds
            if (shown & own).any()
        ]
        for place, (device, own) in enumerate(watts.items()):
            steps = np.c_[np.repeat(seconds, 2)[1:-1], np.repeat(own, 2)]
            marks.append(Mark("line", _LINES[place % len(_LINES)], steps, device))
        note = "Recordings are laid end to end." * (len(whole.starts_unix) > 1)
        return Chart(name, title, "Seconds", "Watts", marks, note=note, y_top=top) if top else None

    few = len(spans) <= _MOST_SPANS
    charts = [chart("power", "Power over time", whole.seconds, whole.watts, np.full(len(spans), few))]
    if not few and (part := power_of(results, most_seconds=np.sort(end)[_CLOSE_UP_SPANS - 1])):
        title = "Power and calls, at the start of the run"
        charts.append(chart("power-start", title, part.seconds, part.watts, start < part.seconds[-1]))
    return charts


def _where(summary: Summary) -> list[Chart]:
    totals = summary["totals"]
    if not totals["joules"]:
        return []
    colours = {"correct": "green", "unscored": "grey"}
    by_part = [
        (label.capitalize(), joules, {"model": "blue", "tools": "amber"}.get(label, "grey"))
        for label, joules in parts_of(totals).items()
    ]
    by_outcome = [
        (
            f"{OUTCOME_NAMES[row['outcome']]} ({row['queries']:,})",
            row["joules"] or 0.0,
            colours.get(row["outcome"], "red"),
        )
        for row in summary["by_outcome"]
    ]
    wall = wall_parts(summary)
    by_device = [
        (label[0].upper() + label[1:], joules, {"GPU": "blue", "CPU": "amber", "DRA": "green"}.get(label[:3], "grey"))
        for label, joules in wall.items()
        if wall["the rest"] >= 0
    ]
    charts = []
    for name, title, bars in [
        ("parts", "Where the joules went", by_part),
        ("outcomes", "Joules by outcome", by_outcome),
        ("wall", "The whole machine's joules", by_device),
    ]:
        if not bars:
            continue
        whole = sum(wall.values()) if name == "wall" else totals["joules"]
        top = max(len(bars), 3)
        marks = [
            Mark(
                "bands",
                "grey",
                np.array([[0, top - i - 0.85, whole, top - i - 0.5] for i in range(len(bars))]),
            )
        ]
        marks += [
            Mark("bars", colour, np.array([[0, top - i - 0.85, joules, top - i - 0.5]]))
            for i, (_, joules, colour) in enumerate(bars)
        ]
        labels = [
            (0.0, top - i - 0.5, f"{label}: {percent(joules / whole)}, {figure(joules)} J")
            for i, (label, joules, _) in enumerate(bars)
        ]
        charts.append(Chart(name, f"{title} ({source_of(summary)})", None, None, marks, labels, y_top=top))
    return charts


def _tokens(results: Results) -> Chart | None:
    points = np.c_[numbers(results.queries, "output_tokens"), numbers(results.queries, "joules")]
    known = np.flatnonzero(~np.isnan(points).any(axis=1))
    if not len(known):
        return None
    stride = -(-len(known) // _MOST_DOTS)
    points, outcome = points[known[::stride]], outcomes(results.queries)[known[::stride]]
    groups = [
        ("green", "Correct", outcome == "correct"),
        ("red", "Not correct", ~np.isin(outcome, ["correct", "unscored"])),
        ("grey", "Unscored", outcome == "unscored"),
    ]
    marks = [Mark("dots", colour, points[own], legend) for colour, legend, own in groups if own.any()]
    note = f"One query in {stride} is drawn." * (stride > 1)
    return Chart(
        "tokens", "Joules against tokens", "Output tokens", f"Joules ({source_of(results.summary)})", marks, note=note
    )


def _frontier(
    name: str,
    title: str,
    unit: str,
    points: Sequence[tuple[str, Metric, Metric, bool | None]],
    legend: str | None,
) -> Chart | None:
    """Each point has a label, a cost, an accuracy, and whether it stands out."""
    known = [point for point in points if point[1]["value"] is not None and point[2]["value"] is not None]
    if not known:
        return None
    ends = [[(own["value"], own["low"], own["high"]) for own in (cost, accuracy)] for _, cost, accuracy, _ in known]
    x, y = np.array(ends, np.float64).swapaxes(0, 1)
    y, gap = 100 * y, np.full(len(known), np.nan)
    # The interval of a handful of questions would squeeze everything else against the axis.
    x = np.fmin(x, 2 * x[:, 0].max())
    whiskers = np.c_[x[:, 1], y[:, 0], x[:, 2], y[:, 0], gap, gap, x[:, 0], y[:, 1], x[:, 0], y[:, 2], gap, gap]
    centres, best = np.c_[x[:, 0], y[:, 0]], np.array([bool(point[3]) for point in known])
    marks = [
        Mark("whiskers", "grey", whiskers.reshape(-1, 2), "95% interval"),
        Mark("line", "blue", centres[best][np.argsort(centres[best, 0])]),
        Mark("markers", "grey", centres[~best]),
        Mark("markers", "blue", centres[best], legend if best.any() else None),
    ]
    labels = [(*centres[i], known[i][0]) for i in np.argsort(~best, kind="stable")]
    return Chart(name, title, unit, "Accuracy, %", marks, labels, y_top=108)
