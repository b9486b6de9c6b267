import contextlib
import json
import signal
import subprocess
import sys
import threading

import pandas as pd
import pytest

import ipw
from ipw._secrets import masked
from ipw.errors import UsageError
from ipw.report._progress import Progress
from tests.support.files import write_jsonl
from tests.support.meter import Meter
from tests.support.server import fail, question_of, say, use_calculator

QUERY_COLUMNS = """run_id agent model dataset query_id repeat category status stop_reason error answer expected correct
input_tokens output_tokens cached_tokens reasoning_tokens lm_calls tool_calls start_unix seconds joules gpu_joules
cpu_joules dram_joules lm_joules tool_joules overhead_joules joules_above_idle joules_low joules_high energy_source
energy_scope cost_usd"""
SPAN_COLUMNS = """query_id repeat kind name start_unix seconds input_tokens output_tokens joules gpu_joules cpu_joules
joules_low joules_high attribution"""


@pytest.mark.slow
def test_a_run_writes_tables_that_pandas_reads_with_no_options(run):
    results = run(max_queries=3, repeats=2)
    for read, suffix in [(pd.read_csv, "csv"), (pd.read_parquet, "parquet")]:
        queries, spans = read(results.path / f"queries.{suffix}"), read(results.path / f"spans.{suffix}")
        assert set(QUERY_COLUMNS.split()) <= set(queries) and set(SPAN_COLUMNS.split()) <= set(spans)
        assert queries.repeat.tolist() == [0, 0, 0, 1, 1, 1] and queries.correct.all()
        assert queries.input_tokens.tolist() == [20] * 6 and queries.gpu_joules.isna().all()
        assert spans.kind.tolist() == ["lm", "tool", "lm"] * 6
    assert set(results.queries.energy_source) == {"estimated"}
    assert json.loads((results.path / "summary.json").read_text()) == results.summary == ipw.load(results.path).summary


def test_a_failed_query_is_a_wrong_answer_that_cost_energy(run, server, tmp_path):
    write_jsonl(tmp_path / "q.jsonl", [{"id": name, "question": name, "answer": "Yes"} for name in "abc"])
    server.script = lambda request: fail(400, "too odd") if question_of(request) == "b" else say("yes.")
    results = run(dataset="q.jsonl")
    queries, summary = results.queries, results.summary
    assert queries.status.tolist() == ["ok", "error", "ok"] and queries.correct.tolist() == [True, False, True]
    assert "too odd" in queries.error[1] and queries.joules[1] > 0 and pd.isna(queries.stop_reason[1])
    assert summary["accuracy"]["value"] == pytest.approx(2 / 3)
    assert summary["joules_per_correct"]["value"] == pytest.approx(queries.joules.sum() / 2)
    watts = queries.joules.sum() / queries.seconds.sum()
    assert summary["intelligence_per_watt"]["value"] == pytest.approx(2 / 3 / watts)


def test_a_spreadsheet_runs_no_answer_and_parquet_keeps_it(run, server, tmp_path):
    answers = ["=1+1", "-8", "@x", "-1+2", "plain"]
    write_jsonl(tmp_path / "q.jsonl", [{"question": answer} for answer in answers])
    server.script = lambda request: say(question_of(request))
    path = run(dataset="q.jsonl").path
    assert pd.read_parquet(path / "queries.parquet").answer.tolist() == answers
    assert pd.read_csv(path / "queries.csv").answer.tolist() == ["'=1+1", "-8", "'@x", "'-1+2", "plain"]


@pytest.mark.slow
def test_a_seed_fixes_the_order_and_each_repeat_has_its_own_model_seed(run, server):
    first, second = (run(agent="simple", max_queries=8, seed=3, repeats=2).queries for _ in range(2))
    assert first.query_id.tolist() == second.query_id.tolist() != sorted(first.query_id[:8]) * 2
    seeds = [request["seed"] for request in server.requests]
    assert seeds[:16] == seeds[16:] and len(set(seeds[:8])) == 1 and seeds[0] != seeds[8]
    assert not any("tools" in request for request in server.requests)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_a_report_of_what_finished(server, tmp_path, how):
    stuck, released = threading.Event(), threading.Event()

    def script(request):
        if len(server.requests) > 4:
            stuck.set()
            released.wait(60)
        return use_calculator(request)

    server.script = script
    line = [sys.executable, "-m", "ipw", "run", "--model=m", f"--base-url={server.url}", "--idle-seconds=0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert stuck.wait(60)
        process.send_signal(how)
        output, errors = process.communicate(timeout=60)
    released.set()
    assert process.returncode == 130 and "Traceback" not in errors and "2 of 20" in output
    (folder,) = (tmp_path / "results").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["queries"], summary["finished"]) == (2, False) and summary["books"]["interrupted_joules"] > 0


@pytest.mark.slow
def test_a_meter_makes_the_scope_full_unless_a_provider_runs_the_model(run, server, monkeypatch):
    for name, value in {"no_proxy": "*", "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "k"}.items():
        monkeypatch.setenv(name, value)
    # This spelling of 127.0.0.1 passes for another host.
    elsewhere = server.url.replace("127.0.0.1", "127.1")
    with contextlib.closing(Meter("--sensors", "estimate", host="gpu-box")) as meter:
        served = run(base_url=elsewhere, meter=meter.url, max_queries=1)
        hosted = run(model="gpt-4o", base_url=None, meter=meter.url, max_queries=1)
    scopes = [results.record["energy_scope"] for results in (run(base_url=elsewhere, max_queries=1), served, hosted)]
    assert scopes == ["client", "full", "client"]


def test_a_scorer_that_can_read_no_truth_is_refused_before_the_first_call(run, server):
    with pytest.raises(UsageError, match="is no letter"):
        run(scorer="choice")
    assert not server.warm_ups


def test_progress_says_how_much_of_the_power_is_estimated():
    shown = [str(Progress(1, 2, 0, 0, 5.0, parts, None)) for parts in ((False,), (False, True), (True,))]
    assert shown == [f"1/2 done, 5.0 W{note}" for note in ("", " (partly estimated)", " (estimated)")]


def test_a_sort_key_is_no_secret():
    assert masked({"sort_key": "name", "key": "abc"}) == {"sort_key": "name", "key": "[hidden]"}


@pytest.mark.slow
def test_no_query_pays_for_an_import(server):
    code = f"""
import sys, ipw
from ipw.runs._attempt import Attempt

def work(attempt, agent, real=Attempt.work):
    before = set(sys.modules)
    real(attempt, agent)
    print(sorted(set(sys.modules) - before))

Attempt.work = work
ipw.run(model="m", base_url="{server.url}", max_queries=1, idle_seconds=0, sensors="estimate")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.slow
def test_the_simple_agent_says_that_it_leaves_tools_unused(run, caplog):
    run(agent="simple", max_queries=1)
    assert "calls no tools" not in caplog.text
    run(agent="simple", tools=["calculator"], max_queries=1)
    assert "calls no tools" in caplog.text
