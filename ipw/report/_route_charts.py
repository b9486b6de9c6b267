"""Each policy's accuracy against its cost, beside the line of routing at random."""

from dataclasses import replace

import numpy as np

from ipw._records.summary import Metric
from ipw.analysis import Routing
from ipw.report._charts import Chart, Mark, points_chart
from ipw.report._route_facts import KINDS, dollars_heading, joules_heading, kind_of

_COLOURS = dict(zip(KINDS, ("blue", "amber", "violet"), strict=True))


def route_charts(routing: Routing) -> list[Chart]:
    """One for each cost that is known of both models, or else one by the share that is sent."""
    costs = {
        ("dollars", dollars_heading(routing)): [policy["usd_per_query"] for policy in routing.policies],
        ("joules", joules_heading(routing)): [policy["joules_per_query"] for policy in routing.policies],
    }
    known = {key: own for key, own in costs.items() if all(cost["value"] is not None for cost in own)}
    sent: list[Metric] = [{"value": 100 * policy["sent"], "low": None, "high": None} for policy in routing.policies]
    lacking = [unit for unit, heading in costs if (unit, heading) not in known]
    notes = [f"There is no plot of {' or '.join(lacking)}, which are not known of both models."] * bool(lacking)
    known = known or {("the share sent", "Sent to the cloud, %"): sent}
    return [_chart(routing, unit, heading, own, notes) for (unit, heading), own in known.items()]


def _chart(routing: Routing, unit: str, heading: str, costs: list[Metric], notes: list[str]) -> Chart:
    points = [(own["name"], cost, own["accuracy"]) for own, cost in zip(routing.policies, costs, strict=True)]
    heading += ", at least" * any(cost.get("lower_bound", False) for cost in costs)
    chart = points_chart(f"route-{unit.split()[-1]}", f"Accuracy against {unit}", heading, points, notes)
    centres, kinds = np.array([label[:2] for label in chart.labels]), np.array([*map(kind_of, routing.policies)])
    marks = [
        Mark("line", "green", centres[:2], "Routing at random"),
        *(Mark("markers", _COLOURS[kind], centres[kinds == kind], kind.partition(":")[0]) for kind in KINDS[::-1]),
    ]
    return replace(chart, marks=[*chart.marks, *marks])
