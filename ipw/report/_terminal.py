"""A run's summary in the terminal."""

from typing import Any

from rich.console import Console
from rich.table import Table

from ipw._text import inert
from ipw.analysis._results import Results


def print_summary(results: Results) -> None:
    """Print the headline figures, the warnings and the folder's path."""
    summary, console = results.summary, Console(markup=False, emoji=False, highlight=False)
    totals, count = summary["totals"], max(summary["queries"], 1)

    def each(name: str, unit: str) -> str:
        return f"unknown {unit}" if totals[name] is None else f"{totals[name] / count:,.0f} {unit}"

    source = {"mixed": "measured in part, estimated in part"}.get(summary["energy_source"], summary["energy_source"])
    accuracy = summary["accuracy"]
    rows = {
        "Queries": f"{summary['queries']} of {summary['planned']}",
        "Accuracy": accuracy.get("reason") or f"{accuracy['value']:.0%} ({summary['correct']} of {summary['scored']})",
        "Joules per correct answer": _joules(summary["joules_per_correct"]),
        "Joules per query": _joules(summary["joules_per_query"]),
        "Tokens per query": f"{each('input_tokens', 'in')}, {each('output_tokens', 'out')}",
        "Seconds per query": f"{results.queries.seconds.sum() / count:.2f}",
        "Energy": f"{source} ({', '.join(device['name'] for device in summary['energy_basis'])})",
    }
    if totals["joules"]:
        parts = {"model": "lm_joules", "tools": "tool_joules", "overhead": "overhead_joules"}
        rows["Split"] = ", ".join(f"{label} {totals[name] / totals['joules']:.1%}" for label, name in parts.items())
    table = Table.grid(padding=(0, 2))
    for label, value in rows.items():
        table.add_row(label, inert(value))
    console.print(inert(f"{summary['agent']} with {summary['model']} on {summary['dataset']}"), style="bold")
    console.print(table)
    for warning in summary["warnings"]:
        console.print(inert(f"Note: {warning}"), style="yellow", soft_wrap=True)
    console.print(inert(f"Results: {results.path}"), soft_wrap=True)


def _joules(metric: dict[str, Any]) -> str:
    return f"unknown. {metric['reason']}" if metric["value"] is None else f"{metric['value']:,.1f} J"
