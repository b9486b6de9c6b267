"""A run, a query or a comparison in the terminal."""

from collections.abc import Iterable, Mapping

import rich.box
import rich.table
from rich.console import Console

from ipw._records.rows import Story
from ipw._text import inert
from ipw.analysis import Comparison, Results, Routing, figure
from ipw.report._facts import (
    OUTCOME_NAMES,
    Table,
    breakdown_tables,
    figures_of,
    model_table,
    source_of,
    title_of,
)
from ipw.report._paper import paper_tables
from ipw.report._ranking import holders_table, ranking_tables, settings_table
from ipw.report._route_facts import category_tables, policy_tables, route_notes, route_title, route_verdicts
from ipw.report._verdicts import verdicts_of

_WIDEST_CELL = 20


def print_summary(results: Results, *, breakdowns: bool = False) -> None:
    """Print the headline figures, the warnings and the folder's path."""
    summary, console = results.summary, _console()
    console.print(inert(title_of(summary)), style="bold", soft_wrap=True, end="")
    console.print("  (95% intervals in brackets)", style="dim")
    _print_fields(console, figures_of(summary))
    tables = breakdown_tables(summary) if breakdowns else [own for own in [model_table(summary)] if own.rows]
    for table in tables:
        _print_table(console, table)
    if tables:
        console.print()
    _print_notes(console, summary["warnings"])
    console.print(inert(f"Page: {results.path / 'report.html'}\nResults: {results.path}"), soft_wrap=True)


def print_comparison(comparison: Comparison) -> None:
    """Print the verdicts, the ranking, the settings that differ and the caveats."""
    console = _console()
    for sentences in verdicts_of(comparison):
        for text, shown in sentences:
            console.print(inert(text), style="bold" if shown else None, soft_wrap=True)
    paper = paper_tables(comparison, most_columns=3)
    for table in [*ranking_tables(comparison), *paper]:
        _print_table(console, table)
    for note in dict.fromkeys(note for table in paper for note in table.notes):
        console.print(inert(note), soft_wrap=True)
    _print_settings(console, settings_table(comparison))
    console.print()
    for row in comparison.rows:
        console.print(inert(f"{row['label']}: {row['path']}"), soft_wrap=True)
    warned = any(row["warnings"] for row in comparison.rows)
    _print_notes(console, comparison.notes + ["The page has each run's own warnings; read them too."] * warned)


def print_query(story: Story) -> None:
    """Print one repeat of one query, step by step."""
    console, source = _console(), source_of(story)
    heading = f"Query {story['query_id']}, repeat {story['repeat']}: {OUTCOME_NAMES[story['outcome']].lower()}"
    console.print(
        inert(f"{heading}, {figure(story['joules'])} J ({source}), {figure(story['seconds'])} s"), style="bold"
    )
    _print_fields(console, {"Question": story["question"]})
    for number, step in enumerate(story["steps"], 1):
        facts = [f"{figure(step['joules'])} J", f"{figure(step['seconds'])} s", step["attribution"]]
        if step["output_tokens"] is not None:
            facts.append(f"{step['input_tokens']} tokens in, {step['output_tokens']} out")
        if step["prefill_joules"] is not None:
            parts = f"prefill {figure(step['prefill_joules'])} J, decode {figure(step['decode_joules'])} J"
            facts.append(parts + " (fitted)" * (step["phase_source"] == "fitted"))
        if (step["queue_seconds"] or 0) >= 0.05:
            facts.append(f"waited {figure(step['queue_seconds'])} s")
        kind = "model" if step["kind"] == "lm" else step["kind"]
        console.print(inert(f"{number}. {kind} {step['name']}: {', '.join(filter(None, facts))}"), style="cyan")
        texts = {"thought": step.get("thought"), "input": step.get("input"), "observation": step.get("observation")}
        _print_fields(console, {f"   {key}": text for key, text in (texts | {"error": step["error"]}).items()})
    console.print(f"Overhead: {figure(story['overhead_joules'])} J", style="cyan")
    _print_fields(console, {key.title(): story[key] for key in ("reply", "answer", "expected", "error")})
    _print_fields(console, {"Energy note": story["energy_note"], "Tokens unknown": story["token_note"]})
    console.print()


def print_route(routing: Routing) -> None:
    """Print what the local model can serve, each policy's figures and the caveats."""
    console = _console()
    console.print(inert(route_title(routing)), style="bold", soft_wrap=True, end="")
    console.print("  (95% intervals in brackets)", style="dim")
    console.print("\n".join(route_verdicts(routing)), soft_wrap=True)
    for table in [*policy_tables(routing), *category_tables(routing)]:
        _print_table(console, table)
    console.print()
    warned = routing.local["warnings"] or routing.cloud["warnings"]
    _print_notes(
        console, route_notes(routing) + ["The page has each run's own warnings; read them too."] * bool(warned)
    )


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        # A file or a pipe has no edge to wrap at.
        console.width = 250
    return console


def _print_fields(console: Console, fields: Mapping[str, str | None]) -> None:
    grid = rich.table.Table.grid(rich.table.Column(no_wrap=True), rich.table.Column(overflow="fold"), padding=(0, 2))
    for label, value in fields.items():
        if value:
            grid.add_row(inert(label), inert(value))
    _print_trimmed(console, grid)


def _print_table(console: Console, table: Table) -> None:
    """Where there is no room, each interval goes below its figure, and then each name above its row."""
    console.print(inert(f"\n{table.title}"), style="bold")
    header, *rows = ([inert(cell) for cell in row] for row in [table.header, *table.rows])
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    if _width(table) > console.width:
        rows = [[name, *(cell.replace(" (", "\n(") for cell in cells)] for name, *cells in rows]
        for place in range(1, len(header)):
            lines = [line for row in rows for line in row[place].split("\n")]
            widths[place] = min(max(map(len, lines + header[place].split())), _WIDEST_CELL)

    def show(shown: list[list[str]], first: int, *, headed: bool) -> None:
        named = zip(header[first:], widths[first:], strict=True)
        columns = (rich.table.Column(name, width=width, overflow="fold") for name, width in named)
        drawn = rich.table.Table(
            *columns,
            box=rich.box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
            show_header=headed,
        )
        for row in shown:
            drawn.add_row(*row[first:])
        _print_trimmed(console, drawn)

    if sum(widths) + 2 * (len(widths) - 1) <= console.width:
        show(rows, 0, headed=True)
        return
    show([], 1, headed=True)
    for row in rows:
        console.print(row[0], style="cyan", soft_wrap=True)
        show([row], 1, headed=False)


def _print_settings(console: Console, table: Table) -> None:
    if not table.rows:
        console.print("\nNo recorded setting differs.")
    elif _width(table) <= console.width:
        _print_table(console, table)
    else:
        console.print(f"\n{table.title}", style="bold")
        fields: dict[str, str] = {}
        for name, value, runs in holders_table(table).rows:
            fields[name] = f"{fields.get(name, '')}\n{value} ({runs})".lstrip("\n")
        _print_fields(console, fields)


def _width(table: Table) -> int:
    return sum(max(map(len, column)) + 2 for column in zip(table.header, *table.rows, strict=True)) - 2


def _print_trimmed(console: Console, table: rich.table.Table) -> None:
    """Without the spaces that pad each line to the widest."""
    for line in console.render_lines(table, pad=False):
        console.print("".join(segment.text for segment in line).rstrip(), soft_wrap=True)


def _print_notes(console: Console, notes: Iterable[str]) -> None:
    for note in notes:
        console.print(inert(f"Note: {note}"), style="yellow", soft_wrap=True)
