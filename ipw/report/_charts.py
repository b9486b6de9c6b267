"""What each plot shows, apart from how it is drawn. The page draws these as SVG, and an export with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ipw._records.summary import Metric, Summary
from ipw.analysis import Power, Results, figure, listed, numbers, outcomes, percent, power_of
from ipw.report._facts import OUTCOME_NAMES, parts_of, source_of, wall_parts
from ipw.report._timeline import PHASES, phases_of, shares_of, thinned

Shape = Literal["line", "dashes", "whiskers", "dots", "markers", "bars", "bands", "slivers"]
# Light, then dark.
COLOURS = {
    "ink": ("#1c2430", "#e8ebf0"),
    "blue": ("#2563cf", "#6ea2ff"),
    "amber": ("#b86e00", "#ffb648"),
    "green": ("#08795d", "#3ecfa6"),
    "red": ("#c2362c", "#ff8078"),
    "violet": ("#8254d0", "#b799f5"),
    "grey": ("#737e8e", "#8f9aab"),
    "pink": ("#cc2f8f", "#ff8ad0"),
    "teal": ("#0088a8", "#4fd2ee"),
    "olive": ("#6b7a00", "#c2d14f"),
}
_LINES = ("blue", "amber", "green", "red", "violet", "olive", "pink", "teal", "grey", "ink")
_OUTCOME_COLOURS = {"correct": "green", "wrong": "red", "timeout": "amber", "error": "violet", "unscored": "grey"}
_MOST_SPANS, _CLOSE_UP_SPANS, _MOST_NAMED = 300, 40, 8
# A day at the sensors' own pace, and the cells in which dots cannot be told apart.
_MOST_STEPS, _DOT_GRID = 900_000, (150, 75)
# A device's lane, and the part of it that its line may take, in rows of a bar chart.
_LANE, _LANE_LINE = 1.4, 0.85
# The foot and the head of the strip of phases, where the scale of watts ends at 1.
_STRIP = np.array([1.06, 1.3])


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
    """Axes run from 0 to the marks' reach, or to `y_top`. One without a label is not drawn.

    A row of `peaks` is a step of a plot over time: its middle, then the start, end and watts of its highest moment.
    The y axis ends at `y_scale_top`, if marks that it does not measure lie above.
    With axes, `labels` name points, and `arrows` end the intervals that go on to the right.
    """

    name: str
    title: str
    x_label: str | None
    y_label: str | None
    marks: list[Mark]
    labels: list[tuple[float, float, str]] = field(default_factory=list)
    note: str = ""
    y_top: float | None = None
    y_scale_top: float | None = None
    peaks: np.ndarray | None = None
    arrows: list[tuple[float, float]] = field(default_factory=list)

    def reach(self) -> tuple[float, float]:
        """The ends of the two axes."""
        x, y = np.nan_to_num(np.concatenate([mark.points.reshape(-1, 2) for mark in self.marks])).max(axis=0, initial=0)
        return x * 1.02 or 1.0, self.y_top or y * 1.05 or 1.0


def run_charts(results: Results) -> list[Chart]:
    """Every plot that a run has the data for."""
    summary = results.summary
    if summary["energy_scope"] == "client":
        return [replace(chart, title=f"{chart.title} (the client's alone)") for chart in _power(results)]
    groups = [row for row in summary["by_category"] if 1 < len(summary["by_category"]) <= _MOST_NAMED]
    points = [("whole run", summary["joules_per_query"], summary["accuracy"], True)]
    points += [(row["category"], row["joules_per_query"], row["accuracy"], False) for row in groups]
    charts = [
        *_power(results),
        *_where(summary),
        _tokens(results),
        frontier_chart("frontier", "Accuracy against joules", f"Joules per query ({source_of(summary)})", points, None),
    ]
    return [chart for chart in charts if chart]


def _power(results: Results) -> list[Chart]:
    summary, spans, whole = results.summary, results.spans, power_of(results, _MOST_STEPS)
    if whole is None:
        return []
    phases = whole.seconds_at(numbers(spans, "start_unix"))[:, None] + phases_of(spans)
    few = len(spans) <= _MOST_SPANS
    charts = [_total("power", "Power over time", whole, phases, summary, exact=few), _devices(whole, summary)]
    if not few and (part := power_of(results, _MOST_STEPS, np.sort(phases[:, -1])[_CLOSE_UP_SPANS - 1])):
        early, title = phases[phases[:, 0] < part.seconds[-1]], "Power and calls, at the start of the run"
        charts.append(_total("power-start", title, part, early, summary, exact=len(early) <= _MOST_SPANS))
    return [chart for chart in charts if chart]


def _total(name: str, title: str, power: Power, phases: np.ndarray, summary: Summary, *, exact: bool) -> Chart | None:
    """All devices' power in front of the calls' phases, which have their own borders if `exact`.

    Phases that share a slice are stacked in a strip above the line. Behind it, their heights would pass for watts.
    """
    seconds, watts = power.seconds, sum(power.watts.values(), np.zeros(len(power.seconds) - 1))
    if not (peak := np.nan_to_num(watts).max()):
        return None
    idle, count = summary["idle_watts"], len(power.watts)
    top, (borders, means, highest) = 1.1 * max(peak, idle or 0), thinned(seconds, watts)
    edges, shares = shares_of(phases, seconds[-1], exact=exact)
    stacked = ((shares > 0.01) & (shares < 0.99)).any()
    foot, head = top * _STRIP if stacked else (0, top)
    levels = foot + (head - foot) * shares.cumsum(axis=0)
    marks = [
        Mark(
            "slivers" if exact and phase == "Tool call" else "bars" if stacked else "bands",
            colour,
            np.c_[edges[:-1], above - (head - foot) * share, edges[1:], above][share > 0],
            phase,
        )
        for (phase, colour), share, above in zip(PHASES.items(), shares, levels, strict=True)
        if share.any()
    ]
    step, averaged = f"{figure(np.median(np.diff(seconds)), 2)} s", len(means) < len(watts)
    if averaged:
        marks.append(Mark("whiskers", "red", _stairs(borders, watts[highest]), f"Highest {step}"))
    total = f"Total of {count} devices" if count > 1 else next(iter(power.watts))
    marks.append(Mark("line", "ink", _stairs(borders, means), total))
    if idle is not None:
        marks.append(Mark("dashes", "green", np.array([[0, idle], [seconds[-1], idle]]), f"Idle, {figure(idle)} W"))
    notes = {
        f"The line is the mean of each {figure(seconds[-1] / len(means), 2)} s.": averaged,
        f"The highest {step} drew {figure(peak)} W.": True,
        "The strip on top shows how the calls' time was spent.": stacked,
        "The line breaks where readings are missing.": np.isnan(means).any(),
        "Recordings are laid end to end.": len(power.starts_unix) > 1,
        "Idle power is unknown.": idle is None,
    }
    note = " ".join(sentence for sentence, holds in notes.items() if holds)
    peaks = np.c_[(borders[:-1] + borders[1:]) / 2, seconds[highest], seconds[highest + 1], watts[highest]]
    unit = f"Watts ({source_of(summary)})"
    peaks = peaks[~np.isnan(peaks[:, 3])]
    return Chart(name, title, "Seconds", unit, marks, note=note, y_top=head, y_scale_top=top, peaks=peaks)


def _devices(power: Power, summary: Summary) -> Chart | None:
    """A lane for each device, since like devices draw alike and their lines would hide each other."""
    peaks = [np.fmax.reduce(watts) for watts in power.watts.values()]
    if len(peaks) < 2 or not (most := np.nan_to_num(peaks).max()):
        return None
    marks, labels = [], []
    for place, (device, watts) in enumerate(zip(summary["energy_basis"], power.watts.values(), strict=True)):
        floor, (borders, means, _) = _LANE * (len(peaks) - place - 1), thinned(power.seconds, watts)
        marks += [
            Mark("bands", "grey", np.array([[0, floor, borders[-1], floor + _LANE_LINE]])),
            Mark("line", _LINES[place % len(_LINES)], _stairs(borders, floor + _LANE_LINE * means / most)),
        ]
        idle = "" if device["idle_watts"] is None else f", idle {figure(device['idle_watts'])} W"
        name = device["id"] + " (estimated)" * (device["source"] == "estimate")
        labels.append((0.0, floor + _LANE_LINE, f"{name}: peak {figure(peaks[place])} W{idle}"))
    length = power.seconds[-1]
    note = f"Each lane spans 0 to {figure(most)} W and {figure(length)} s."
    if len(means) < len(power.seconds) - 1:
        note += f" A line is the mean of each {figure(length / len(means), 2)} s, so it may stay below its peak."
    return Chart("power-devices", "Power of each device", None, None, marks, labels, note, _LANE * len(peaks))


def _stairs(borders: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.c_[np.repeat(borders, 2)[1:-1], np.repeat(levels, 2)]


def _where(summary: Summary) -> list[Chart]:
    totals = summary["totals"]
    if not totals["joules"]:
        return []
    by_part = [
        (label.capitalize(), joules, {"model": "blue", "tools": "amber"}.get(label, "grey"))
        for label, joules in parts_of(totals).items()
    ]
    by_outcome = [
        (
            f"{OUTCOME_NAMES[row['outcome']]} ({row['queries']:,})",
            row["joules"] or 0.0,
            _OUTCOME_COLOURS.get(row["outcome"], "red"),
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
    queries, keys = results.queries, ["query_id", "repeat"]
    tokens, joules, outcome = numbers(queries, "output_tokens"), numbers(queries, "joules"), outcomes(queries)
    untold, metered = np.isnan(tokens), ~np.isnan(joules)
    if untold.all() or not metered.any():
        return None
    # A query that was cut off has no count, but its finished calls have.
    counted = queries[keys].join(results.spans.groupby(keys).output_tokens.sum(), on=keys)
    points = np.c_[np.where(untold, np.nan_to_num(numbers(counted, "output_tokens")), tokens), joules]
    cells = (points / points[metered].max(axis=0).clip(1e-9) * _DOT_GRID).round()
    outcome = np.where(np.isin(outcome, [*_OUTCOME_COLOURS]), outcome, "wrong")
    groups = [(colour, OUTCOME_NAMES[name], outcome == name) for name, colour in _OUTCOME_COLOURS.items()]
    marks = [
        Mark(
            "dots", colour, points[own][np.unique(cells[own], axis=0, return_index=True)[1]], f"{name} ({own.sum():,})"
        )
        for colour, name, chosen in groups
        if (own := chosen & metered).any()
    ]
    notes = {
        "Queries with no full count of tokens ({:,}) stand at the count of their finished calls.": untold & metered,
        "Queries with unknown joules ({:,}) are not drawn.": ~metered,
    }
    note = " ".join(sentence.format(own.sum()) for sentence, own in notes.items() if own.any())
    return Chart(
        "tokens", "Joules against tokens", "Output tokens", f"Joules ({source_of(results.summary)})", marks, note=note
    )


def frontier_chart(
    name: str,
    title: str,
    unit: str,
    points: Sequence[tuple[str, Metric, Metric, bool | None]],
    legend: str | None,
    notes: Sequence[str] = (),
) -> Chart | None:
    """Each point has a label, a cost, an accuracy, and whether it stands out."""
    known = [point for point in points if point[1]["value"] is not None and point[2]["value"] is not None]
    if not known:
        return None
    if lacking := [point[0] for point in points if point not in known]:
        notes = [*notes, f"Not drawn, since the cost or the accuracy is unknown: {listed(lacking)}."]
    chart = points_chart(name, title, unit, [point[:3] for point in known], notes)
    centres, best = np.array([label[:2] for label in chart.labels]), np.array([bool(point[3]) for point in known])
    marks = [
        Mark("line", "blue", centres[best][np.argsort(centres[best, 0])]),
        Mark("markers", "grey", centres[~best]),
        Mark("markers", "blue", centres[best], legend if best.any() else None),
    ]
    return replace(chart, marks=[*chart.marks, *marks])


def points_chart(
    name: str, title: str, unit: str, points: Sequence[tuple[str, Metric, Metric]], notes: Sequence[str] = ()
) -> Chart:
    """The names and intervals of points that each have a cost and an accuracy. The caller adds their markers."""
    names = [point[0] for point in points]
    ends = [[(own["value"], own["low"], own["high"]) for own in (cost, accuracy)] for _, cost, accuracy in points]
    x, y = np.array(ends, np.float64).swapaxes(0, 1)
    y, gap = 100 * y, np.full(len(points), np.nan)
    for queries, words in ((1000, "1,000"), (1_000_000, "million")):
        if unit.startswith("Dollars") and 0.01 / queries <= x[:, 0].max() < 10 / queries:
            x, unit = queries * x, unit.replace("per query", f"per {words} queries")
    # An interval with only a lower end has no limit.
    x[:, 1] = np.where([cost.get("lower_bound", False) for _, cost, _ in points], x[:, 0], x[:, 1])
    highs = np.where(np.isnan(x[:, 2]) & ~np.isnan(x[:, 1]), np.inf, x[:, 2])
    # The interval of a handful of questions would squeeze everything else against the axis.
    x[:, 2] = np.minimum(highs, edge := 2 * x[:, 0].max())
    if cut := np.flatnonzero(highs > edge).tolist():
        goes = [f"{names[i]} {f'to {figure(highs[i])}' if highs[i] < np.inf else 'without limit'}" for i in cut]
        notes = [f"An arrow marks an interval that goes on past the plot: {listed(goes)}.", *notes]
    whiskers = np.c_[x[:, 1], y[:, 0], x[:, 2], y[:, 0], gap, gap, x[:, 0], y[:, 1], x[:, 0], y[:, 2], gap, gap]
    marks = [Mark("whiskers", "grey", whiskers.reshape(-1, 2), "95% interval")]
    labels, arrows = [*zip(x[:, 0], y[:, 0], names, strict=True)], [(edge, y[i, 0]) for i in cut]
    return Chart(name, title, unit, "Accuracy, %", marks, labels, " ".join(notes), y_top=108, arrows=arrows)
