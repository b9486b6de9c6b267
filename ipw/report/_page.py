"""A run or a comparison as one HTML file that needs no network."""

import base64
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ipw._records.summary import Metric
from ipw._text import inert
from ipw.analysis import Comparison, Results, Routing, Steps, dollars, figure, numbers, outcomes, percent, with_interval
from ipw.report import _facts, _route_facts
from ipw.report._charts import COLOURS, comparison_charts, run_charts
from ipw.report._gate import gate_sentences
from ipw.report._methods import methods_of
from ipw.report._paper import paper_tables
from ipw.report._route_charts import route_charts
from ipw.report._svg import layout

_TEMPLATES = Path(__file__).with_name("_templates")
# Together these keep a page under 10 MB.
_ROW_BYTES, _STEP_BYTES = 4_500_000, 4_000_000
_CELL_CHARACTERS, _TEXT_CHARACTERS = 60, 1500
_NUMBERS = {
    "repeat": "Repeat",
    "joules": "Joules",
    "prefill_joules": "Prefill J",
    "decode_joules": "Decode J",
    "cost_usd": "Dollars",
    "seconds": "Seconds",
    "input_tokens": "Tokens in",
    "output_tokens": "Tokens out",
    "lm_calls": "Model calls",
    "tool_calls": "Tool calls",
}


def run_page(results: Results) -> str:
    """report.html."""
    summary = results.summary
    source = _facts.source_of(summary)
    priced = summary["totals"]["cost_usd"] is not None
    tiles = [
        _tile("Joules per correct answer", summary["joules_per_correct"], figure, "J", source),
        _tile("Accuracy", summary["accuracy"], percent, "", f"{summary['correct']:,} of {summary['scored']:,}"),
        _tile("Joules per query", summary["joules_per_query"], figure, "J", source),
    ]
    if priced:
        kind = "electricity alone" if "electricity_usd_per_kwh" in summary else "list price"
        tiles.insert(
            3 * (summary["energy_scope"] != "client"),
            _tile("Dollars per correct answer", summary["usd_per_correct"], dollars, "", kind),
        )
    data, left_out = _queries(results)
    return _render(
        "run.html",
        title=_facts.title_of(summary),
        subtitle=f"{results.record['created'][:10]} · {_facts.selection_of(summary)} · energy {source}",
        tiles=tiles[: 3 + ("electricity_usd_per_kwh" in summary)],
        notes=summary["warnings"],
        plots=[layout(chart) for chart in run_charts(results)],
        figures=_facts.figures_of(summary)
        | {
            "Intelligence per joule": with_interval(summary["intelligence_per_joule"]),
            "Intelligence per watt": with_interval(summary["intelligence_per_watt"]),
        },
        tables=_facts.breakdown_tables(summary),
        data=data,
        left_out=left_out,
        methods=methods_of(results),
        run_id=summary["run_id"],
        shareable=results.record.get("shareable", False),
    )


def comparison_page(comparison: Comparison) -> str:
    """The page of `ipw compare`. It holds no question and no answer."""
    first, count = _facts.verdicts_of(comparison), len(comparison.rows)
    return _render(
        "comparison.html",
        title=f"{comparison.by.title()} per correct answer: {count} run{'s' * (count > 1)} compared",
        subtitle=", ".join(benchmark["name"] for benchmark in comparison.table["benchmarks"]),
        verdicts=[*filter(None, [gate_sentences(comparison)]), *first],
        other_verdicts=[
            own["sentences"] for own in comparison.pairs if own["questions"] and own["sentences"] not in first
        ],
        notes=comparison.notes,
        plots=[layout(chart) for chart in comparison_charts(comparison)],
        tables=[*paper_tables(comparison), *_facts.ranking_tables(comparison)],
        settings=_facts.settings_table(comparison),
        runs=[(row, methods_of(run)) for row, run in zip(comparison.rows, comparison.runs, strict=True)],
    )


def route_page(routing: Routing) -> str:
    """The page of `ipw route`. It holds no question and no answer."""
    return _render(
        "route.html",
        title="What can stay local",
        subtitle=_route_facts.route_title(routing),
        verdicts=_route_facts.route_verdicts(routing),
        notes=_route_facts.route_notes(routing),
        plots=[layout(chart) for chart in route_charts(routing)],
        tables=[*_route_facts.policy_tables(routing), *_route_facts.category_tables(routing)],
        sends=_route_facts.SENDS,
        routing=routing,
    )


def _tile(name: str, metric: Metric, word: Callable[[float | None], str], unit: str, remark: str) -> dict[str, str]:
    value, low, high = metric["value"], metric["low"], metric["high"]
    shown = word(value) if value is not None else f"> {word(low)}" if low else ""
    shown = f"≥ {shown}" if metric.get("lower_bound") else shown
    below = metric.get("reason") or f"95% interval {word(low)} to {word(high)}"
    return {
        "name": name,
        "value": shown or "unknown",
        "unit": shown and unit,
        "below": below,
        "remark": shown and remark,
    }


def _queries(results: Results) -> tuple[str, list[str]]:
    """The table's data as JSON that is safe inside a script element, and what had to be left out of it."""
    queries = results.queries
    texts = {"Query": queries.query_id, "Category": queries.category, "Answer": queries.answer}
    columns: dict[str, Sequence[str | float | None]] = {
        name: [_cut(text, _CELL_CHARACTERS) for text in column.to_numpy(object, na_value=None)]
        for name, column in texts.items()
    }
    columns = {"Query": columns["Query"], "Outcome": [_facts.OUTCOME_NAMES[o] for o in outcomes(queries)], **columns}
    for name, heading in _NUMBERS.items():
        if np.nan_to_num(values := numbers(queries, name)).any():
            heading += " (at least)" * (name == "cost_usd" and results.summary["cost_is_lower_bound"])
            columns[heading] = [None if value != value else _short(value) for value in values.tolist()]
    columns = {name: values for name, values in columns.items() if any(values)}
    # When not all fit, the costliest are the ones that a reader looks for.
    order = np.argsort(-np.nan_to_num(numbers(queries, "joules")), kind="stable").tolist()
    table, steps = list(zip(*columns.values(), strict=True)), Steps(results)
    rows = _within(_ROW_BYTES, order, lambda row: table[row])
    stories = _within(_STEP_BYTES, list(rows), lambda row: _shortened(steps.of(row)))
    left_out = [
        f"To keep this page small, {what} only the {len(kept):,} costliest of {len(queries):,} queries. {where}"
        for what, kept, where in [
            ("the table holds", rows, "queries.csv has all."),
            ("steps are here for", stories, "ipw report RUN --query ID shows any."),
        ]
        if len(kept) < len(queries)
    ]
    body = ",".join(f"[{rows[row]},{stories.get(row, 'null')}]" for row in sorted(rows))
    return f'{{"columns":{json.dumps(list(columns))},"rows":[{body}]}}', left_out


def _within(room: int, rows: list[int], value_of: Callable[[int], object]) -> dict[int, str]:
    """The JSON of as many rows as fit. One that is far too large leaves the room to the others."""
    kept, largest = {}, room // 4
    for row in rows:
        text = json.dumps(value_of(row), separators=(",", ":")).replace("<", "\\u003c")
        if len(text) <= largest:
            if (room := room - len(text) - 8) < 0:
                break
            kept[row] = text
    return kept


def _shortened(fields: Mapping[str, object]) -> dict[str, object]:
    """Without what is empty, and with long texts and numbers cut."""
    shorten: dict[type, Callable[[Any], Any]] = {
        str: _cut,
        float: _short,
        list: lambda steps: [*map(_shortened, steps)],
    }
    return {
        name: shorten[type(value)](value) if type(value) in shorten else value
        for name, value in fields.items()
        if value is not None and value != ""
    }


def _short(value: float) -> float:
    return round(value) if value >= 1000 or value.is_integer() else float(f"{value:.4g}")


def _cut(text: str | None, most: int = _TEXT_CHARACTERS) -> str | None:
    return text and inert(text[:most]) + (f"… [{len(text) - most:,} more]" if len(text) > most else "")


def _render(template: str, **values: object) -> str:
    return inert(_environment().get_template(template).render(values))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"style": style, "script": script, "script_digest": digest, "colours": COLOURS}
    return environment
