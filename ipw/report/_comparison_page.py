"""The pages of `ipw compare` and `ipw route`. They hold no question and no answer."""

from ipw.analysis import Comparison, Routing
from ipw.report import _route_facts
from ipw.report._comparison_charts import comparison_charts
from ipw.report._methods import methods_of
from ipw.report._page import render
from ipw.report._paper import paper_tables
from ipw.report._ranking import holders_table, ranking_tables, settings_table
from ipw.report._route_charts import route_charts
from ipw.report._svg import layout
from ipw.report._verdicts import first_pairs, gate_sentences, headlines, sentences_of

# A sheet of paper has room for this many runs side by side.
_MOST_COLUMNS = 4


def comparison_page(comparison: Comparison) -> str:
    """comparison.html."""
    first, count, settings = first_pairs(comparison), len(comparison.rows), settings_table(comparison)
    return render(
        "comparison.html",
        title=f"{comparison.by.title()} per correct answer: {count} run{'s' * (count > 1)} compared",
        subtitle=", ".join(benchmark["name"] for benchmark in comparison.table["benchmarks"]),
        leads=[*filter(None, [gate_sentences(comparison)]), *headlines(comparison)],
        verdicts=[*map(sentences_of, first)],
        other_verdicts=[own["sentences"] for own in comparison.pairs if own["questions"] and own not in first],
        notes=comparison.notes,
        plots=[layout(chart) for chart in comparison_charts(comparison)],
        tables=[*paper_tables(comparison), *ranking_tables(comparison)],
        settings=settings if count <= _MOST_COLUMNS else holders_table(settings),
        runs=[(row, methods_of(run)) for row, run in zip(comparison.rows, comparison.runs, strict=True)],
    )


def route_page(routing: Routing) -> str:
    """route.html."""
    return render(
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
