import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ipw
from ipw._records.routing import RoutingRecord
from ipw.errors import UsageError
from scripts.simulate_routing import CASES, trials
from tests.support.files import outside_data
from tests.support.recorded import ESTIMATE, recorded
from tests.support.records import check
from tests.support.server import fail, question_of, say

LOCAL = "query_id,correct,status,joules\na,true,ok,1200.5\nb,false,ok,2399.5\nc,false,error,3600\nd,true,timeout,7200\n"
CLOUD = "query_id,correct,cost_usd\nd,false,0.8\nc,true,0.4\nb,false,0.2\na,true,0.1\n"
HOSTED = {"cost_usd": 0.02, "provider_joules_low": 300, "provider_joules_high": 900}


def routed(local=LOCAL, cloud=CLOUD, **options):
    for name, table in (("local.csv", local), ("cloud.csv", cloud)):
        text = table if isinstance(table, str) else pd.DataFrame(table).to_csv(index=False)
        Path(name).write_text(text, encoding="utf-8", newline="")
    return ipw.route("local.csv", "cloud.csv", **options)


def policies(routing):
    return {policy["name"]: policy for policy in routing.policies}


def values(routing, key):
    return {name: policy[key]["value"] for name, policy in policies(routing).items()}


def test_each_policy_gives_what_its_rule_says():
    # At $36 a kWh, the mean of 3,600 J costs $0.036.
    routing = routed(electricity_price=36)
    check(RoutingRecord, routing.to_dict())
    found = {p["name"]: (p["sent"], p["accuracy"]["value"], p["usd_per_query"]["value"]) for p in routing.policies}
    assert found == {
        "local": pytest.approx((0, 0.5, 0.036)),
        "cloud": pytest.approx((1, 0.5, 0.375)),
        "on_failure": pytest.approx((0.5, 0.5, 0.336)),
        "on_wrong": pytest.approx((0.5, 0.75, 0.186)),
        "both": pytest.approx((1, 0.75, 0.411)),
        "oracle": pytest.approx((0.25, 0.75, 0.136)),
    }
    assert [p["name"] for p in routing.policies if p["deployable"]] == ["local", "cloud", "on_failure"]
    assert list(routing.unavailable) == ["by_category"] and routing.local_loses_nothing["value"] == 0.75


def test_the_published_figures_of_terminal_bench():
    tasks = pd.read_csv(outside_data("routing/icp-terminal-bench.csv"))
    status = tasks.local_errored.map({True: "error", False: "ok"})
    local = {"query_id": tasks.task, "correct": tasks.local_solved, "status": status, "joules": 7_358_221 / 89}
    cloud = {"query_id": tasks.task, "correct": tasks.cloud_solved, "cost_usd": tasks.cloud_cost_usd}
    routing = routed(local, cloud, electricity_price=0.0871)
    accuracy, dollars = values(routing, "accuracy"), values(routing, "usd_per_query")
    found = [f"{accuracy[name]:.1%} ${dollars[name]:.4f}" for name in ("oracle", "on_failure", "both")]
    assert found == ["86.5% $0.1216", "74.2% $0.1720", "86.5% $0.3261"]


def test_the_published_counts_of_gsm8k():
    rows = pd.read_csv(outside_data("routing/routellm-gsm8k.csv"))
    routing = routed(*({"query_id": rows.id, "correct": own} for own in (rows.weak_correct, rows.strong_correct)))
    counts = [1307 * values(routing, "accuracy")[name] for name in ("local", "cloud", "oracle")]
    assert counts == pytest.approx([833, 1121, 1215]) and set(routing.unavailable) == {"by_category", "on_failure"}
    assert set(values(routing, "usd_per_query").values()) == {None}


@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("No signal")][:3])
def test_categories_without_signal_show_no_gain(case):
    found = trials(*CASES[case], 200)
    assert found.gain.mean() < 2 * found.gain.sem() and (found.low > 0).mean() <= 0.05
    assert found.hindsight.mean() > 2 * found.hindsight.sem() and found.covers.mean() >= 0.92


def test_categories_with_signal_are_found_whatever_the_order_of_the_rows():
    chance, hard = np.random.default_rng(1), np.arange(400) % 2 == 1
    local = pd.DataFrame(
        {"query_id": range(400), "correct": chance.random(400) < np.where(hard, 0.2, 0.9), "joules": 8}
    )
    cloud = {"query_id": range(400), "correct": chance.random(400) < 0.9, "category": np.where(hard, "hard", "easy")}
    routing = routed(local, cloud)
    found = policies(routing)["by_category"]
    assert {own["category"]: own["goes_to"] for own in routing.categories} == {"easy": "local", "hard": "cloud"}
    assert found["sent"] == 0.5 and found["joules_per_query"]["value"] == 4 and found["gain_over_random"]["low"] > 0.1
    cloud["category"] = chance.integers(20, size=400)
    first, second = (policies(routed(own, cloud))["by_category"] for own in (local, local[::-1]))
    assert (first["sent"], first["accuracy"]) == (second["sent"], second["accuracy"])


@pytest.mark.parametrize(
    ("local", "words"),
    [
        ("query_id,correct\n1,true\n2,true\n", r"share no question: 2 only in local.csv \('1', '2'\); 4 only in cloud"),
        (LOCAL.replace("\nd,", "\ne,"), r"different ids: 1 only in local.csv \('e'\); 1 only in cloud.csv \('d'\)"),
        (LOCAL.replace("\nd,", "\n b ,"), "line 5 repeats the query_id 'b' of line 3"),
        (LOCAL.replace("correct", "solved"), r"no column correct \(found: query_id, solved"),
        (LOCAL.replace("query_id", "task"), "no column query_id"),
        (LOCAL.replace("status", "Correct"), "two columns that read as correct"),
        (LOCAL.replace("b,false", "b,maybe"), "line 3: 'maybe' is no verdict"),
        (LOCAL.replace("\nb,", "\n,"), "line 3 has nothing under 'query_id'"),
        (LOCAL.replace("3600", "-3600"), "line 4: '-3600' under 'joules' is no number of 0 or more"),
        (LOCAL.replace("3600", '"3600,5"'), "another decimal mark"),
        ("query_id;correct;joules\na;1;1.200\nb;0;900\n", "line 2: '1.200' under 'joules' may have a decimal mark"),
        ("query_id,correct\na,\nb,\n", "under two questions with a verdict"),
        ("query_id,correct\n", "has no rows"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(local, words):
    with pytest.raises(UsageError, match=words):
        routed(local)


def test_tables_as_spreadsheets_save_them_read_as_clean_ones():
    local = "\ufeffOur model;;;\r\n\r\nQuery ID;Correct;Status;Joules\r\na;WAHR;OK;1.200,5\r\nb ;FALSCH;ok;2 399,50\r\n"
    local += "c;;Error;3.600\r\nd;WAHR;timeout;7,2E+03\r\n;;;\r\n"
    cloud = 'query_id\tcorrect\tcost_usd\t\nd\t0\t$0.80\t\nc\t1\t" $0.40 "\t\nb\tNo\t.2\t\na\tTRUE\t0.1\t\n'
    assert routed(local, cloud, electricity_price=1).to_dict() == routed(electricity_price=1).to_dict()


def test_what_is_left_out_or_unknown_is_said():
    local = LOCAL.replace("a,true,ok,1200.5", "a,true,success,").replace("b,false", "b,")
    routing = routed(local, CLOUD.replace("0.4", "") + "e,true,1\n", electricity_price=1)
    notes, found = " ".join(routing.notes), policies(routing)
    assert routing.questions == 3 and "1 only in cloud.csv ('e')" in notes and "1 of the 4 questions lack" in notes
    assert "'success' (1)" in notes and found["cloud"]["usd_per_query"]["lower_bound"]
    assert found["both"]["usd_per_query"]["value"] is found["local"]["joules_per_query"]["value"] is None


@pytest.mark.slow
def test_a_hosted_models_joules_stay_apart_and_its_clients_are_never_counted(main):
    local = recorded([100] * 4, [True, True, False, False])
    cloud = recorded([7] * 4, [True, False, True, False], scope="client", model="big", end=lambda _: HOSTED)
    routing = ipw.route(local, cloud)
    found = policies(routing)
    assert found["oracle"]["joules_per_query"]["value"] == pytest.approx(100)
    assert found["oracle"]["joules_per_query"]["local_only"] and found["cloud"]["joules_per_query"]["value"] is None
    assert found["oracle"]["estimated_provider_joules_per_query"] == {"low": 75, "high": 225}
    assert "Give --electricity-price" in found["both"]["usd_per_query"]["reason"]
    assert all(main("report", run).returncode == 0 for run in (local, cloud))
    from_tables = ipw.route(local / "queries.csv", cloud / "queries.csv")
    for key in ("accuracy", "joules_per_query", "usd_per_query"):
        assert values(from_tables, key) == pytest.approx(values(routing, key))


@pytest.mark.slow
def test_two_local_runs_add_their_joules_and_repeats_count_each_pair_of_attempts():
    small = recorded([[10, 10], [30, 30]], [[True, False], [False, False]])
    large = recorded([[100, 100], [300, 300]], [[True, True], [True, False]], model="large")
    routing = ipw.route(small, large, electricity_price=3.6)
    assert values(routing, "accuracy")["on_wrong"] == 0.75 and routing.questions == 2
    # The oracle sends half of the first question's attempts, and the second's only when that costs 100 J.
    expected = {"local": 20, "cloud": 200, "on_failure": 20, "on_wrong": 170, "both": 220, "oracle": 95}
    assert values(routing, "joules_per_query") == pytest.approx(expected, rel=1e-4)
    assert values(routing, "usd_per_query")["both"] == pytest.approx(220e-6, rel=1e-4)
    assert "metered differently" in " ".join(ipw.route(recorded([1, 1], devices=[ESTIMATE]), large).notes)


def test_queries_that_overlapped_widen_the_joules_as_in_their_own_run():
    run = ipw.load(recorded(np.linspace(10, 20, 30)))
    crowded = replace(run, queries=run.queries.assign(start_unix=np.arange(30) * 0.03))
    alone, found = (ipw.route(own, run).policies[0]["joules_per_query"] for own in (run, crowded))
    assert found == pytest.approx(ipw.compare([crowded]).rows[0]["cost_per_query"]) and found["high"] > alone["high"]


def test_a_run_without_queries_is_refused():
    runs = [recorded([10, 10]), recorded([10, 10])]
    (runs[0] / "journal.jsonl").write_text("")
    for pair in (runs, runs[::-1]):
        with pytest.raises(UsageError, match="share no question"):
            ipw.route(*pair)


@pytest.mark.slow
def test_runs_are_matched_by_their_questions_and_not_by_their_ids_alone():
    run = recorded([10] * 3, [True, False, False])
    backwards = recorded([10] * 3, [False, False, True], end=lambda i: {"question_hash": f"hash{2 - i}"})
    assert values(ipw.route(run, backwards), "accuracy")["both"] == pytest.approx(1 / 3)
    with pytest.raises(UsageError, match="same ids stand for other questions"):
        ipw.route(run, recorded([10] * 3, end=lambda i: {"question_hash": f"other{i}"}))


@pytest.mark.slow
def test_electricity_is_marked_wherever_it_shows(main):
    # Tokens that are unknown make a bill a lower bound, and do nothing to electricity.
    run = recorded([1800, 5400], [True, False], end=lambda _: {"input_tokens": None, "output_tokens": None})
    summary = json.loads(main("report", run, "--electricity-price", 2, "--json").stdout)
    assert summary["usd_per_query"]["value"] == pytest.approx(0.002) and summary["usd_per_query"]["electricity_only"]
    assert summary["usd_per_correct"]["value"] == summary["totals"]["cost_usd"] == pytest.approx(0.004)
    shown = main("export", run, "--electricity-price", 2, "--format", "markdown", "--format", "share").stdout.split()
    for file in (run / "report.html", Path(shown[0]), Path(shown[1], "report.html")):
        assert "(electricity alone)" in file.read_text() and "list price" not in file.read_text()
    assert "Dollars" not in main("report", run).stdout
    assert "0 or more" in main("report", run, "--electricity-price", -1).stderr


@pytest.mark.slow
def test_dollars_of_electricity_keep_the_drift_of_their_joules():
    runs = [recorded([100, 200, 300] * 4), recorded([103, 206, 309] * 4, model="other")]
    joules, dollars = (ipw.compare(runs, by=by, electricity_price=0.2).pairs[0] for by in ("joules", "dollars"))
    assert dollars["cost_per_query"] == pytest.approx(joules["cost_per_query"]) and dollars["drift_allowed"] > 0.05


@pytest.mark.slow
def test_a_team_finds_what_can_stay_local_with_commands_alone(main, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-a-test")

    def answer(request):
        """The small model can add and subtract, gets products wrong, and fails on quotients."""
        first, sign, second = question_of(request).removeprefix("What is ").partition("?")[0].split()
        a, b, small = int(first), int(second), request["model"] == "small"
        if small and sign in "*/":
            return say("0") if sign == "*" else fail(400, "The prompt exceeds the context length.")
        return say(str({"+": a + b, "-": a - b, "*": a * b, "/": a // b}[sign]))

    server.script = answer
    flags = ["--agent", "simple", "--max-queries", 24, "--idle-seconds", 0, "--sensors", "estimate", "--json"]
    local, cloud = (
        json.loads(main("run", *flags, *model).stdout)["path"]
        for model in (["--model", "small", "--base-url", server.url], ["--model", "gpt-4o"])
    )
    assert "--electricity-price USD_PER_KWH gives" in main("compare", local, cloud, "--by", "dollars").stdout
    priced = [local, cloud, "--electricity-price", 0.15]
    shown = main("compare", *priced, "--by", "dollars").stdout
    assert "x the dollars per correct answer" in shown and "(electricity alone)" in shown
    assert "electricity alone for" in Path("results/comparison.html").read_text()
    found = json.loads(main("route", *priced, "--json").stdout)
    figures = {policy["name"]: (policy["sent"], policy["accuracy"]["value"]) for policy in found["policies"]}
    assert (figures["local"], figures["by_category"], figures["on_failure"]) == ((0, 0.5), (0.5, 1), (0.25, 0.75))
    assert 0 < found["policies"][2]["gain_over_random"]["low"] < 0.2
    assert "Routing at random" in Path(found["page"]).read_text()
    shown = main("route", *priced).stdout
    for words in ("by_category keeps 50.0% local", "Needs a verifier", "(local alone, estimated)", "(an estimate)"):
        assert words in shown
