"""Each policy's accuracy against its cost, beside the line of routing at random."""

import itertools
from dataclasses import replace

import numpy as np

from ipw._records.summary import Metric
from ipw.analysis import Routing
from ipw.report._charts import Chart, Mark
from ipw.report._route_facts import KINDS, dollars_heading, joules_heading, kind_of

_COLOURS = dict(zip(KINDS, ("blue", "amber", "violet"), strict=True))
# A letter's width and a line's height, as shares of the plot on a phone.
_LETTER, _LINE = 0.032, 0.065


def route_charts(routing: Routing) -> list[Chart]:
    """One for each cost that is known of both models, or else one by the share that is sent."""
    costs = {
        ("dollars", dollars_heading(routing)): [policy["usd_per_query"] for policy in routing.policies],
        ("joules", joules_heading(routing)): [policy["joules_per_query"] for policy in routing.policies],
    }
    known = {key: own for key, own in costs.items() if all(cost["value"] is not None for cost in own)}
    sent: list[Metric] = [{"value": 100 * policy["sent"], "low": None, "high": None} for policy in routing.policies]
    known = known or {("the share sent", "Sent to the cloud, %"): sent}
    return [_chart(routing, unit, heading, own) for (unit, heading), own in known.items()]


def _chart(routing: Routing, unit: str, heading: str, costs: list[Metric]) -> Chart:
    accuracies = [policy["accuracy"] for policy in routing.policies]
    x, y = (np.array([(m["value"], m["low"], m["high"]) for m in own], np.float64) for own in (costs, accuracies))
    if unit == "dollars" and x[:, 0].max() < 0.01:
        x, heading = 1000 * x, heading.replace("per query", "per 1,000 queries")
    # The interval of a handful of questions would squeeze everything else against the axis.
    x, y, gap = np.minimum(x, 2 * x[:, 0].max()), 100 * y, np.full(len(costs), np.nan)
    whiskers = np.c_[x[:, 1], y[:, 0], x[:, 2], y[:, 0], gap, gap, x[:, 0], y[:, 1], x[:, 0], y[:, 2], gap, gap]
    centres, kinds = np.c_[x[:, 0], y[:, 0]], np.array([kind_of(policy) for policy in routing.policies])
    marks = [
        Mark("whiskers", "grey", whiskers.reshape(-1, 2), "95% interval"),
        Mark("line", "green", centres[:2], "Routing at random"),
        *(Mark("markers", _COLOURS[kind], centres[kinds == kind], kind.partition(":")[0]) for kind in KINDS[::-1]),
    ]
    heading += ", at least" * any(cost.get("lower_bound", False) for cost in costs)
    chart = Chart(f"route-{unit.split()[-1]}", f"Accuracy against {unit}", heading, "Accuracy, %", marks, y_top=108)
    return _named(chart, centres, [policy["name"] for policy in routing.policies], [_COLOURS[kind] for kind in kinds])


def _named(chart: Chart, centres: np.ndarray, names: list[str], colours: list[str]) -> Chart:
    """Policies often lie close together. Each name takes the nearest free line, with a thread to it if that is far."""
    reach = np.array(chart.reach())
    # What is taken, as left, right and height in shares of the plot.
    taken = [(x - 0.02, x + 0.02, y) for x, y in centres / reach]
    for (x, y), name, colour in zip(centres / reach, names, colours, strict=True):
        width = 0.03 + _LETTER * len(name)
        left, right = (x - width, x) if x > 0.55 else (x, x + width)
        for lines in itertools.chain.from_iterable((n, -n - 1.2) for n in range(20)):
            anchor = y + lines * _LINE
            trial = replace(chart, labels=[*chart.labels, (x * reach[0], anchor * reach[1], name)])
            clear = all(right < a or b < left or abs(anchor + 0.04 - height) > 0.034 for a, b, height in taken)
            if clear and 0 <= anchor <= 0.97 and trial.labels_below()[-1] is False:
                break
        taken += [(left, right, anchor + 0.04 + edge) for edge in (-0.015, 0.015)]
        thread = np.array([[x, y], [x, anchor + 0.035], [x + (-0.008 if x > 0.55 else 0.008), anchor + 0.035]]) * reach
        chart = trial if -1.5 < lines < 1 else replace(trial, marks=[Mark("line", colour, thread), *chart.marks])
    return chart
