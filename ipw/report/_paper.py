"""The table of systems and benchmarks as text."""

from collections.abc import Iterator

from ipw._records.comparison import SystemTable
from ipw._records.summary import Metric
from ipw.analysis import Comparison, dollars, figure, listed, percent, with_interval
from ipw.report._facts import Table


def paper_tables(comparison: Comparison, most_columns: int = 6) -> list[Table]:
    """The metrics, over as many tables as keep each to `most_columns` of figures; a metric is never parted.

    There is none if the ranking says it all: on one benchmark, with no metric picked.
    """
    table = comparison.table
    if len(table["benchmarks"]) == 1 and not comparison._picked:
        return []
    columns, names = len(table["benchmarks"]) + bool(table["method"]), [*table["metrics"]]
    each = max(most_columns // columns, 1)
    return [_table(table, names[start : start + each]) for start in range(0, len(names), each)]


def _table(table: SystemTable, names: list[str]) -> Table:
    benchmarks, rows = [own["name"] for own in table["benchmarks"]], []
    for system in table["systems"]:
        cells, overall, row = system["benchmarks"], system["overall"], [system["system"]]
        for cell in map(cells.get, benchmarks):
            row += [_cell(name, cell["metrics"][name], cell["partial"]) if cell else "not run" for name in names]
        if overall:
            partial = any(cell["partial"] for cell in cells.values())
            row += ["-" if overall[name]["value"] is None else _cell(name, overall[name], partial) for name in names]
        rows.append(row)
    headings = [table["metrics"][name] for name in names]
    sizes = listed([f"{own['name']} ({own['questions']:,} questions)" for own in table["benchmarks"]])
    groups = [*benchmarks, *["Overall"] * bool(table["method"])]
    if len(groups) > 1 and len(names) > 1:
        header, title = [f"{group}: {heading}" for group in groups for heading in headings], "Systems"
    else:
        header, title, groups = (groups, headings[0], []) if len(groups) > 1 else (headings, "Systems", [])
    notes = [*filter(None, [table["method"]]), *table["notes"], *dict.fromkeys(_gaps(table, names))]
    return Table(f"{title} on {sizes}, with 95% intervals", ["System", *header], rows, notes, groups)


def _cell(name: str, metric: Metric, partial: bool) -> str:
    word = percent if name == "accuracy" else dollars if name.startswith("usd") else figure
    # The table's notes say which dollars are electricity.
    said = with_interval({**metric, "electricity_only": False}, word=word)
    text, bracket, interval = said.removesuffix(" (no interval)").partition(" (")
    return text + "*" * (partial and metric["value"] is not None) + bracket + interval


def _gaps(table: SystemTable, names: list[str]) -> Iterator[str]:
    """Why a figure is missing or starred. The runs that have one reason share a sentence."""
    reasons: dict[str, dict[str, None]] = {}
    for system in table["systems"]:
        for benchmark, cell in system["benchmarks"].items():
            where = system["system"] + f" on {benchmark}" * bool(table["method"])
            if cell["partial"]:
                yield f"* {where} is unfinished or asked fewer questions than others: {cell['questions']:,}."
            for metric in (cell["metrics"][name] for name in names):
                if metric["value"] is None or metric.get("lower_bound"):
                    reasons.setdefault(metric["reason"], {})[where] = None
        for name in names if (overall := system["overall"] or {}) else ():
            shown = all(cell["metrics"][name]["value"] is not None for cell in system["benchmarks"].values())
            if shown and overall[name]["value"] is None:
                reasons.setdefault(overall[name]["reason"], {})[f"{system['system']} overall"] = None
    yield from (f"{listed([*where])}: {reason}" for reason, where in reasons.items())
