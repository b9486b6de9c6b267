"""A comparison's plots of accuracy against cost."""

from ipw._records.comparison import RankedRun
from ipw.analysis import Comparison, listed
from ipw.report._charts import Chart, frontier_chart
from ipw.report._ranking import by_benchmark, in_order


def comparison_charts(comparison: Comparison) -> list[Chart]:
    """A frontier for each group of runs that may be ranked together."""
    groups = {row["group"]: part for part in by_benchmark(comparison) for row in part.rows if row["group"]}
    return [chart for group in sorted(groups) if (chart := _chart(groups[group], group))]


def _chart(benchmark: Comparison, group: int) -> Chart | None:
    def named(rows: list[RankedRun], sentence: str) -> list[str]:
        return [sentence.format(listed([row["system"] for row in rows]))] if rows else []

    by, rows = benchmark.by, [row for row in in_order(benchmark) if row["group"] == group]
    bounded = [row for row in rows if row["cost_per_query"].get("lower_bound")]
    powered = [row for row in rows if row["cost_per_query"].get("electricity_only")]
    others = [row for row in benchmark.rows if row["group"] != group]
    notes = [
        *named(bounded, "The cost of {} is a lower bound."),
        *named(powered, "The dollars of {} are electricity alone."),
        *named([row for row in others if row["group"]], "Not drawn here, since the joules are on another basis: {}."),
        *named([row for row in others if not row["group"]], "Not drawn, since the cost is unknown: {}."),
    ]
    basis = "electricity alone for local runs" if powered else rows[0]["basis"]
    on = f" on {rows[0]['benchmark']}" * (len(benchmark.table["benchmarks"]) > 1)
    return frontier_chart(
        "frontier" if group == 1 else f"frontier-{group}",
        f"Accuracy against {by}{on}",
        f"{by.title()} per query" + f" ({basis})" * bool(by == "joules" or powered),
        [(row["system"], row["cost_per_query"], row["accuracy"], row["frontier"]) for row in rows],
        "On the frontier",
        notes,
    )
