import json

import numpy as np
import pytest

import ipw
from ipw.report._files import rebuild
from ipw.store._folder import RunFolder
from tests.support.recorded import CPU, GPU, recorded
from tests.support.server import say

METRICS = """accuracy joules_per_query joules_per_correct intelligence_per_joule intelligence_per_watt
joules_per_output_token seconds_per_query""".split()  # noqa: SIM905


def summary_of(*arguments, **options):
    return ipw.load(recorded(*arguments, **options)).summary


def warned(summary, words):
    return any(words in warning for warning in summary["warnings"])


def test_each_metric_has_its_defined_value_inside_an_interval():
    summary = summary_of([100, 200, 300, 400], [True, False, True, None])
    values = [2 / 3, 250, 300, 1 / 300, 2 / 3 / 100, 25, 2.5]
    for name, value in zip(METRICS, values, strict=True):
        assert summary[name]["value"] == pytest.approx(value) and summary[name]["low"] < value < summary[name]["high"]
    assert summary["joules_per_correct"]["left_out"] == 1
    assert (summary["scorer"], summary["selection"]["method"]) == ("exact", "all")


def test_no_correct_answer_gives_a_lower_bound():
    summary = summary_of([100] * 20, False)
    cost, inverse = summary["joules_per_correct"], summary["intelligence_per_joule"]
    # Wilson's upper end for 0 of 20 is 0.1611.
    assert (cost["value"], cost["high"], cost["low"]) == (None, None, pytest.approx(100 / 0.1611, rel=1e-3))
    assert cost["reason"] and (inverse["value"], inverse["low"]) == (0, 0) and inverse["high"] > 0


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "case",
    [
        {"joules": [], "planned": 3},
        {"joules": [100]},
        {"joules": [100], "correct": False},
        {"joules": [[100], [120]]},
        {"joules": [[100, 50]] * 2, "correct": None},
        {"joules": [[100, 50]] * 2, "scope": "client"},
        {"joules": [100, 50], "lost": True},
    ],
)
def test_whatever_is_null_has_a_reason_and_the_run_still_reports(case):
    path = recorded(**case)
    if case.get("lost"):
        (path / "readings-0.csv").unlink()
    rebuild(RunFolder(path))
    summary = json.loads((path / "summary.json").read_text())
    for metric in (summary[name] for name in [*METRICS, "usd_per_query", "usd_per_correct"]):
        assert (None in (metric["value"], metric["low"], metric["high"])) == ("reason" in metric)
    assert "nan" not in (path / "report.html").read_text().lower().replace("tabular", "")


def test_a_clients_joules_make_no_efficiency_figure():
    summary = summary_of([100, 200], scope="client", end=lambda i: {"category": "ab"[i], "cost_usd": 0.25})
    figures = [summary[name] for name in METRICS if "joule" in name or "watt" in name]
    figures += [row["joules_per_correct"] for row in summary["by_category"]]
    assert len(figures) == 7 and all(metric["value"] is metric["low"] is None for metric in figures)
    assert (summary["usd_per_correct"]["value"], summary["totals"]["cost_usd"]) == (0.25, 0.5)


def test_the_breakdowns_say_where_the_joules_went():
    ends = [{}, {}, {"stop_reason": "cycle"}, {"status": "timeout", "stop_reason": None}]
    summary = summary_of([100, 200, 300, 400], [True] + [False] * 3, end=lambda i: ends[i] | {"category": "abab"[i]})
    shares = {row["outcome"]: row["share"] for row in summary["by_outcome"]}
    assert shares == pytest.approx({"correct": 0.1, "wrong": 0.2, "loop": 0.3, "timeout": 0.4})
    costs = {row["category"]: row["joules_per_correct"]["value"] for row in summary["by_category"]}
    assert costs == {"a": pytest.approx(400), "b": None}
    (tool,) = summary["by_tool"]
    assert (tool["tool"], tool["calls"], tool["joules"]) == ("search", 4, pytest.approx(200))
    assert summary["latency_seconds"]["p50"]["value"] == pytest.approx(2.5)
    assert summary_of([100])["latency_seconds"]["p50"]["low"] == 0


def test_many_categories_are_cut_to_the_largest_and_still_add_up():
    rows = summary_of([10] * 60, end=lambda i: {"category": str(i)})["by_category"]
    assert len(rows) == 41 and sum(row["queries"] for row in rows) == 60


def test_passes_show_their_spread():
    summary = summary_of(np.outer([0.8, 1, 1.2], [50, 100]), [[True, True], [True, False], [False, False]])
    assert summary["pass_spread"] == pytest.approx({"passes": 3, "joules": 0.2, "accuracy": 0.5})
    assert [row["joules"] for row in summary["by_pass"]] == pytest.approx([120, 150, 180])
    assert warned(summary, "20% between passes")


def test_a_sound_run_has_no_warning():
    joules = np.random.default_rng(0).lognormal(3, 0.3, 60)
    assert summary_of(joules, stop={"harness_cpu_seconds": 5, "machine_cpu_seconds": 6})["warnings"] == []


@pytest.mark.parametrize(
    ("words", "case"),
    [
        ("Too few questions (5)", {"joules": [10] * 5}),
        ("Too few correct answers (3)", {"joules": [10] * 40, "correct": [True] * 3 + [False] * 37}),
        ("no sensor saw the model", {"joules": [10], "scope": "client"}),
        ("unfinished: 1 of 9", {"joules": [10], "planned": 9}),
        ("took 30% more joules", {"joules": [10] * 20 + [13] * 20}),
        ("1 of 1 queries had a reply truncated", {"joules": [10], "end": lambda _: {"stop_reason": "truncated"}}),
        ("had no network", {"joules": [10], "end": lambda _: {"flags": ["no_network"]}}),
        ("did not read", {"joules": [10], "end": lambda _: {"flags": ["unread_attachment"]}}),
        ("through the proxy", {"joules": [10], "end": lambda _: {"flags": ["no_model_call"]}}),
        (
            "own work was 50%",
            {"joules": [10], "devices": [GPU, CPU], "stop": {"harness_cpu_seconds": 1, "machine_cpu_seconds": 2}},
        ),
    ],
)
def test_a_doubtful_run_warns(words, case):
    assert warned(summary_of(**case), words)


def test_a_prompt_cached_by_earlier_queries_warns(run, server):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 90}}
    server.script = [say("1", usage=usage | {"total_tokens": 105})]
    results = run(agent="simple", max_queries=2)
    assert warned(results.summary, "cache held 90%")
    embedded = results.record["server"] | {"gpu": False, "threads": 2}
    (results.path / "run.json").write_text(json.dumps(results.record | {"server": embedded}))
    assert not warned(ipw.load(results.path).summary, "cache held")
