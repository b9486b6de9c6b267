"""What a comparison says first, and its features used together."""

import itertools
from xml.etree import ElementTree

import numpy as np
import pytest

import ipw
from ipw.errors import UsageError
from ipw.report._charts import frontier_chart
from ipw.report._comparison_charts import comparison_charts
from ipw.report._names import name_points
from ipw.report._paper import paper_tables
from ipw.report._ranking import settings_table
from ipw.report._verdicts import headlines
from tests.analysis.test_benchmarks import JOULES, on
from tests.support.pages import LONG_NAME
from tests.support.recorded import CPU, ESTIMATE, GPU, recorded


def said(*runs, **options):
    return [sentence for sentences in headlines(ipw.compare(runs, **options)) for sentence in sentences]


def point(name, cost, accuracy, high=None):
    costs = {"value": cost, "low": cost and cost / 2, "high": high or cost}
    return name, costs, {"value": accuracy, "low": 0.1, "high": 1}, False


@pytest.mark.slow
def test_a_run_is_called_the_cheapest_only_if_every_other_is_shown_to_cost_more():
    a, twin, dear = (on("x", size * JOULES, model=name) for name, size in {"a": 1, "twin": 1.01, "dear": 3}.items())
    [(text, shown)] = said(dear, a)
    assert shown and text.startswith("a is the cheapest, at 10.0 J per correct answer (")
    [(text, shown)] = said(dear, twin, a)
    assert not shown and text.startswith("a looks the cheapest") and text.endswith("cannot be told apart from twin.")
    unscored = [on("x", size * JOULES, None, model=f"m{size}") for size in (3, 1)]
    assert said(*unscored)[0].text.startswith("m1 is the cheapest, at 10.0 J per query")
    wrong = on("x", JOULES / 2, False, model="wrong")
    assert said(wrong, dear)[0].text.startswith("dear ") and "none has a correct" in said(wrong, wrong)[0].text
    assert said(a, on("x", JOULES, devices=[CPU]))[0].text.startswith("No run can be called the cheapest")


@pytest.mark.slow
def test_the_caveat_names_the_estimated_run_wherever_it_is_shown(main, tmp_path):
    runs = [recorded(size * JOULES, model=f"m{size}") for size in (2, 4, 8)]
    runs.append(recorded(JOULES, model="guess", devices=[ESTIMATE]))
    shown = main("compare", *runs).stdout
    assert shown.startswith("m2 is the cheapest of 3 runs (measured GPU), at 20.0 J")
    main("export", *runs, "--format", "markdown", "--format", "latex")
    files = [(tmp_path / name).read_text() for name in ("export/table.md", "export/table.tex")]
    for text in (shown, main("compare", *runs, "--markdown").stdout, *files):
        assert "The joules of guess are estimated" in text and "Not ranked against the others: guess." in text
    assert comparison_charts(ipw.compare(runs))[0].note.endswith("on another basis: guess.")
    assert [note for note in ipw.route(runs[3], runs[0]).notes if "The joules of guess are estimated" in note]


@pytest.mark.slow
def test_tokens_are_ranked_on_each_benchmark():
    def run(benchmark, model, tokens):
        def end(place):
            return {"question_hash": f"{benchmark}{place}", "input_tokens": tokens + place % 2}

        return recorded(JOULES, model=model, end=end)

    runs = run("x", "a", 90), run("x", "b", 390), run("y", "a", 1590), run("y", "b", 390)
    x, y = (text for text, _ in said(*runs, by="tokens"))
    assert x.startswith("On made-up #1: a is") and y.startswith("On made-up #2: b is") and "400 tokens per" in y
    systems = ipw.compare(runs, by="tokens").table["systems"]
    assert [own["overall"]["tokens_per_correct"]["value"] for own in systems] == pytest.approx([400, 400], rel=0.01)


@pytest.mark.slow
def test_the_table_calls_electricity_by_its_name_and_follows_the_basis():
    runs = [on("x", JOULES, devices=[GPU, CPU]), on("y", 4 * JOULES)]
    # A joule costs a dollar.
    found = ipw.compare(runs, electricity_price=3.6e6, basis=["gpu"])
    mean = found.table["systems"][0]["overall"]["usd_per_correct"]
    assert mean["value"] == pytest.approx(20) and mean["electricity_only"]
    assert "electricity alone, at $3.6e+06 a kWh (measured GPU)" in " ".join(paper_tables(found)[-1].notes)
    mixed = ipw.compare(runs, electricity_price=3.6e6, by="dollars").table["systems"][0]["overall"]["usd_per_correct"]
    assert mixed["value"] is None and "unlike bases" in mixed["reason"]


@pytest.mark.parametrize("first", [5, 10])
def test_a_gate_refuses_runs_on_different_benchmarks(first):
    with pytest.raises(UsageError, match="different benchmarks"):
        ipw.compare([on("x", JOULES), on("x", JOULES, first=first)], fail_above=1.1)


def test_long_settings_are_cut_where_they_differ():
    runs = [on("x", JOULES[:2], instructions="Think. " * 40 + end) for end in ("Be brief.", "Be kind.")]
    [(_, brief, kind)] = settings_table(ipw.compare(runs)).rows
    assert brief.endswith("Be brief.") and kind.endswith("Be kind.") and len(brief) < 40


def test_a_plot_marks_an_interval_that_leaves_it_and_names_what_it_lacks():
    chart = frontier_chart(
        "f", "", "J", [point("wide", 84.5, 0.5, 248), point("a", 9, 1), point("gone", None, 1)], None
    )
    assert chart.arrows == [(169, 50)] and "wide to 248" in chart.note and "unknown: gone." in chart.note


def test_names_never_overlap_and_each_is_in_the_plot_or_in_its_key():
    chance = np.random.default_rng(0)
    for count, size in ((3, (900, 300)), (30, (216, 300)), (40, (60, 60))):
        points = [point(f"run {i}", chance.choice([1, 1.01, 5]), chance.choice([0, 0.5, 1])) for i in range(count)]
        naming = name_points(frontier_chart("f", "", "J", points, None), size, lambda text: (7 * len(text), 15))
        assert (len(naming.key) or len(naming.names)) == count
        assert sum("no room" in name for _, name in naming.key) == count - len(naming.names)
        boxes = [name.box for name in naming.names]
        assert all((box[:2] >= 0).all() and (box[2:] <= size).all() for box in boxes)
        assert not any((a[:2] < b[2:]).all() and (b[:2] < a[2:]).all() for a, b in itertools.combinations(boxes, 2))


@pytest.mark.slow
def test_an_exported_plot_gives_long_names_in_full(tmp_path):
    from matplotlib import rc_context

    from ipw.report._plots import write_plots

    points = [point(f"{LONG_NAME}-{place}", 10, 0.5, 99) for place in range(12)]
    with rc_context({"svg.fonttype": "none"}):
        write_plots([frontier_chart("f", "Title", "J", points, None)], tmp_path)
    texts = [text.text for text in ElementTree.parse(tmp_path / "f.svg").iterfind(".//{*}text")]
    for place, letter in enumerate("ABCDEFGHIJKL"):
        assert letter in texts and f"{letter}:{LONG_NAME}-{place}" in "".join(texts).replace(" ", "")
