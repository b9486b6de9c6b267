import asyncio
import contextlib
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest

import ipw
from ipw.agents.react import React
from ipw.errors import UsageError
from tests.support.docs import blocks
from tests.support.server import say, use_calculator


def metered(**keywords):
    return ipw.Meter(**{"output_dir": "results", "sensors": "estimate", "energy_scope": "full"} | keywords)


def codes(results):
    return {own["code"] for own in results.summary["warning_records"]}


@pytest.mark.slow
def test_marked_queries_make_a_run_that_every_command_opens(simulated_gpu, main):
    simulated_gpu(watts=100)
    with metered(sensors="nvml", name="mine") as meter, meter.span("everything"):
        for id, correct in [(1, True), (2, np.False_), (1, None)]:
            with meter.query(id, category="sums") as query:
                with meter.span("small", kind="lm") as call:
                    call.input_tokens, call.output_tokens = 10, np.int64(5)
                    time.sleep(0.1)
                with meter.span("search", kind="tool"):
                    time.sleep(0.05)
                with meter.span("parse"):
                    time.sleep(0.05)
            query.correct = correct
        with pytest.raises(KeyError), meter.query(3) as query:
            query.correct = True
            time.sleep(0.05)
            raise KeyError("lost")
    results = meter.results
    rows, spans, path = results.queries, results.spans, results.path
    shown = rows[["query_id", "repeat", "status", "correct"]].astype(object).fillna("?").to_numpy().tolist()
    assert shown == [["1", 0, "ok", True], ["2", 0, "ok", False], ["3", 0, "error", False], ["1", 1, "ok", "?"]]
    assert rows.joules.tolist() == pytest.approx((100 * rows.seconds).tolist(), rel=0.1)
    assert (rows.lm_joules + rows.tool_joules + rows.overhead_joules).tolist() == pytest.approx(rows.joules.tolist())
    assert rows.tool_joules.sum() == pytest.approx(spans.joules[spans.name == "search"].sum())
    assert (results.summary["totals"]["output_tokens"], results.summary["model"]) == (15, "small")
    assert results.summary["finished"] and not results.summary["flags"]
    parts = [meter.summary[f"{part}_joules"] for part in ("lm", "tool", "span", "overhead")]
    assert sum(parts) == pytest.approx(meter.joules)
    assert parts[1] == pytest.approx(meter.spans.joules[meter.spans.name == "search"].sum())
    exports = [f"--format={name}" for name in ("share", "markdown", "otlp", "perfetto")]
    with metered(sensors="nvml", name="other") as other:
        for id in 1, 2:
            with other.query(id) as query:
                time.sleep(0.05)
                query.correct = True
    for line in [("report", path, "--query", "1"), ("export", path, *exports), ("compare", path, other.results.path)]:
        assert main(*line).returncode == 0
    assert ipw.load(path / "export/share").summary["totals"] == results.summary["totals"]
    refused = main("resume", path)
    assert refused.returncode == 2 and "cannot be resumed" in refused.stderr


def test_queries_at_once_keep_their_own_calls(server):
    server.script, together = use_calculator, threading.Barrier(2)
    with metered() as meter:
        agent = React("scripted", base_url=server.url, tools=["calculator"], event_recorder=meter.recorder)

        def in_a_thread(tokens):
            with meter.query(f"thread{tokens}"):
                together.wait(60)
                meter.recorder.record("lm_inference_start", span_id=1, model="scripted")
                meter.recorder.record("lm_inference_end", span_id=1, input_tokens=tokens, output_tokens=tokens)
                agent.run("What is 17 * 23?")
                together.wait(60)

        async def in_a_task(asks):
            with meter.query(f"task{asks}"):
                await asyncio.gather(*(agent.arun("What is 17 * 23?") for _ in range(asks)))

        async def tasks():
            await asyncio.gather(in_a_task(1), in_a_task(2))

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(in_a_thread, [1000, 2000]))
        asyncio.run(tasks())
    rows = meter.results.queries.set_index("query_id").sort_index()
    assert rows[["lm_calls", "tool_calls"]].to_numpy().tolist() == [[2, 1], [4, 2], [3, 1], [3, 1]]
    assert (rows.output_tokens - rows.output_tokens["task1"]).tolist()[2:] == [1000, 2000]
    assert not meter.results.summary["flags"]


def test_a_call_in_a_bare_thread_is_booked_only_where_there_is_no_doubt():
    with metered() as meter, ThreadPoolExecutor(1) as pool:

        def call():
            with meter.span("search", kind="tool"):
                pass

        async def ask(id):
            with meter.query(id):
                await asyncio.sleep(0)
                await asyncio.wrap_future(pool.submit(call))

        async def both():
            await asyncio.gather(ask("a"), ask("b"))

        asyncio.run(ask("alone"))
        meter.recorder.clear()
        asyncio.run(both())
    rows = meter.results.queries
    assert rows.tool_calls.tolist() == [1, 0, 0]
    assert rows["flags"].fillna("").tolist() == ["", "beside_unmarked_call", "beside_unmarked_call"]
    assert rows.lm_joules.isna().all() and meter.results.summary["energy_reasons"]["lm_joules"]


def test_failures_alone_make_no_accuracy_and_ctrl_c_is_no_wrong_answer():
    with pytest.raises(KeyboardInterrupt), metered(energy_scope=None) as meter:
        with meter.query("answered") as answered:
            pass
        with contextlib.suppress(TimeoutError), meter.query("slow"):
            meter.span("left open", kind="lm").__enter__()
            raise TimeoutError
        with meter.query("stopped"):
            raise KeyboardInterrupt
    results = meter.results
    assert results.queries.status.tolist() == ["ok", "timeout"] and results.spans.error.tolist() == ["stopped"]
    assert results.summary["accuracy"]["value"] is None
    assert {"unfinished", "queries_cut_short", "scope_assumed"} <= codes(results)
    answered.correct = True
    assert meter.results.summary["accuracy"]["value"] == 0.5


def test_a_block_without_queries_is_one_and_a_plain_span_is_no_tools():
    with metered() as meter, meter.span("work"):
        time.sleep(0.05)
    [row] = meter.results.queries.itertuples()
    assert (row.query_id, row.joules, row.overhead_joules) == ("block", *[pytest.approx(meter.joules)] * 2)
    assert np.isnan(row.tool_joules) and meter.summary["tool_joules"] is None
    assert meter.summary["span_joules"] == meter.spans.joules[0] > 0


@pytest.mark.slow
def test_the_same_ids_in_another_dataset_are_other_questions(main):
    paths = []
    for dataset in ("sums", "sums", "capitals"):
        with metered(dataset=dataset) as meter:
            for id in range(3):
                with meter.query(id) as query:
                    time.sleep(0.02)
                    query.correct = True
        paths.append(meter.results.path)
    for line in (["compare", "--fail-above", "100"], ["route"]):
        assert [main(*line, paths[0], other).returncode for other in paths[1:]] == [0, 2]


def test_misuse_is_explained():
    with pytest.raises(UsageError, match="output_dir"):
        ipw.Meter().query(1)
    with metered() as meter, meter.query(1) as query:
        with meter.span("model", kind="lm") as call, pytest.raises(UsageError, match="whole number"):
            call.input_tokens = "12"
        for mistake, remedy in [
            (lambda: setattr(call, "output_tokens", 3), "inside its `with` block"),
            (lambda: setattr(query, "correct", "False"), "True, False or None"),
            (lambda: setattr(query, "correct", 0.5), "True, False or None"),
            (lambda: meter.span("model", kind="llm"), '"lm"'),
            (lambda: meter.query(2).__enter__(), "cannot hold another"),
        ]:
            with pytest.raises(UsageError, match=remedy):
                mistake()


def test_the_manuals_example_runs(server):
    server.script = lambda request: say("It is 4.")
    [example] = blocks("docs/meter.md", "python")
    names = {"client": openai.OpenAI(base_url=server.url, api_key="none"), "questions": [("2+2?", "4"), ("3+3?", "6")]}
    exec(example, names)
    summary = names["meter"].results.summary
    assert summary["accuracy"]["value"] == 0.5 and summary["totals"]["output_tokens"] > 0


@pytest.mark.slow
def test_finished_queries_survive_a_kill():
    code = """
import os, time, ipw
with ipw.Meter(output_dir="results", sensors="estimate") as meter:
    for id in range(3):
        with meter.query(id) as query:
            query.correct = True
            time.sleep(0.3)
            if id == 2:
                os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=280).returncode == -signal.SIGKILL
    results = ipw.load(*Path("results").iterdir())
    assert results.queries.correct.tolist() == [True, True] and (results.queries.joules > 0).all()
    assert "unfinished" in codes(results)
