"""A run as one HTML file that needs no network, and what all such pages are made with."""

import base64
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import jinja2

from ipw._records.note import Note
from ipw._records.summary import Metric
from ipw._text import inert
from ipw.analysis import Results, dollars, figure, percent, with_interval
from ipw.report import _facts
from ipw.report._charts import COLOURS, run_charts
from ipw.report._glossary import GLOSSARY
from ipw.report._methods import methods_of
from ipw.report._queries import marks_of, queries_of
from ipw.report._svg import layout

_TEMPLATES = Path(__file__).with_name("_templates")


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
    idle = summary["idle_watts"]
    return render(
        "run.html",
        title=_facts.title_of(summary),
        subtitle=f"{results.record['created'][:10]} · {_facts.selection_of(summary)} · energy {source}",
        tiles=tiles[: 3 + ("electricity_usd_per_kwh" in summary)],
        notes=_caveats(results),
        plots=[layout(chart) for chart in run_charts(results)],
        figures=_facts.figures_of(summary)
        | {
            "Idle power": f"unknown. {summary['energy_reasons']['idle_watts']}"
            if idle is None
            else f"{figure(idle)} W",
            "Intelligence per joule": with_interval(summary["intelligence_per_joule"]),
            "Intelligence per watt": with_interval(summary["intelligence_per_watt"]),
        },
        tables=_facts.breakdown_tables(summary),
        queries=queries_of(results),
        methods=methods_of(results),
        run_id=summary["run_id"],
        shareable=results.record.get("shareable", False),
    )


def _caveats(results: Results) -> list[tuple[str, str | None]]:
    """Each warning, and its code if the filter finds its rows. They replace advice to look a query up elsewhere."""
    marks = set(" ".join(marks_of(results.queries)).split())
    notes = [Note(**own) for own in results.summary["warning_records"]]
    return [
        (note.cause if "--query ID" in note.remedy else str(note), note.code)
        if note.code in marks
        else (str(note), None)
        for note in notes
    ]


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


def render(template: str, **values: object) -> str:
    """A whole page from one of the templates."""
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
    style, base_script = _read("page.css") + _read("names.css") + _read("comparison.css"), _read("page.js")
    script = _read("queries.js") + _read("story.js") + _read("power.js")
    environment.globals |= {"style": style, "colours": COLOURS, "glossary": GLOSSARY}
    for name, text in {"base_script": base_script, "script": script}.items():
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        environment.globals |= {name: text, f"{name}_digest": digest}
    return environment


def _read(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")
