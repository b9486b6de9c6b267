"""Whole recordings of small programs."""

import contextlib
import dataclasses
import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import ipw
from ipw._records.heard import HeardLine
from ipw._records.lines import JournalLine
from ipw._records.run import RunRecord
from ipw._records.summary import Summary
from tests.support.engine import Machine, sizes
from tests.support.files import read_jsonl
from tests.support.processes import Background, wait_until
from tests.support.records import check
from tests.support.server import Raw, call, fail, question_of, say, use_calculator
from tests.support.serving import SimulatedServer
from tests.support.sized import as_planned, run_against, truth_of


def codes(results):
    return {own["code"] for own in results.summary["warning_records"]}


@pytest.mark.slow
def test_a_recording_is_an_ordinary_run(recorded, main, server, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-not-to-be-stored-1234")
    code = """
        time.sleep(0.2)
        for number in {}:
            ask(f"What is PRIVATE {{number}}? " + os.environ["MY_API_KEY"], tool_seconds=0.05)
        open("graded.csv", "w").write("Question,Correct\\nWhat is PRIVATE 1?,yes\\nWhat is PRIVATE 11?,0\\n")
    """
    ended, first = recorded(code.format([1, 11]), "--verdicts", "graded.csv", "--json")
    queries, tools = first.queries, first.spans[first.spans.kind == "tool"]
    assert json.loads(ended.stdout)["accuracy"]["value"] == 0.5 and first.summary["finished"]
    assert queries[["query_id", "correct", "lm_calls", "tool_calls"]].values.tolist() == [
        ["1", True, 2, 1],
        ["2", False, 2, 1],
    ]
    assert (
        tools.name.tolist() == ["calculator"] * 2 and (tools.seconds >= 0.05).all() and (queries.tool_joules > 0).all()
    )
    assert queries.start_unix.min() > read_jsonl(first.path / "journal.jsonl")[0]["unix"] + 0.2
    assert {request["model"] for request in server.requests} == {"scripted"} and first.summary["agent"] == "mine.py"
    for kind, value in [(RunRecord, first.record), (Summary, first.summary)]:
        check(kind, value)
    check(list[HeardLine], read_jsonl(first.path / "calls.jsonl"))
    check(list[JournalLine], read_jsonl(first.path / "journal.jsonl"))
    assert not any(b"sk-not-to" in file.read_bytes() for file in first.path.iterdir())

    _, second = recorded(code.format([11, 1]), "--verdicts", "graded.csv")
    assert main("export", first.path, "--format", "share", "--output", "copy").returncode == 0
    assert not any(b"PRIVATE" in file.read_bytes() for file in Path("copy").iterdir())
    assert ipw.load("copy").queries.joules.tolist() == queries.joules.tolist()
    (pair,) = ipw.compare(["copy", second.path]).pairs
    assert pair["questions"] == 2 and pair["accuracy"]["value"] == 0
    assert main("export", first.path, "--format", "markdown", "--format", "perfetto").returncode == 0
    assert "tool calculator" in main("report", first.path, "--query", 1).stdout
    refused = main("resume", first.path)
    assert refused.returncode == 2 and "Record the program again" in refused.stderr


@pytest.mark.slow
def test_conversations_that_start_alike_stay_two_and_a_retry_stays_in_its_own(recorded, server):
    first, second = call("calculator", expression="a"), call("calculator", expression="b")
    second["choices"][0]["message"]["tool_calls"][0]["id"] = "other"
    server.script = [
        first,
        fail(503, "Busy."),
        second,
        say("A", usage=(10, 1)),
        fail(503, "Busy."),
        say("B", usage=(10, 2)),
    ]
    _, results = recorded("""
        a, b = turns("Same?"), turns("Same?")
        for conversation in (a, b, b, a, b, b):
            next(conversation)
    """)
    queries = results.queries
    assert queries.lm_calls.tolist() == [2, 4] and queries.output_tokens.tolist() == [6, 7]
    assert queries.tool_calls.tolist() == [1, 1] and queries.status.tolist() == ["ok", "ok"]
    assert queries["flags"].fillna("").tolist() == ["", "retried server_fault"] and "server_fault" in codes(results)
    assert results.summary["accuracy"]["value"] is None and results.summary["joules_per_query"]["value"] > 0


@pytest.mark.slow
def test_calls_without_the_header_are_booked_apart(recorded):
    ended, results = recorded("""
        ask("What is 0?")
        ask("What is 1?", query="a")
        ask("What is 2?", query="b")
        ask("What is 3?", query="a")
    """)
    books, outside = results.summary["books"], results.summary["outside_queries"]
    assert results.queries[["query_id", "lm_calls"]].values.tolist() == [["a", 4], ["b", 2]]
    assert outside["calls"] == 2 and books["between_joules"] >= outside["joules"] > 0 == books["interrupted_joules"]
    assert books["seen_joules"] == pytest.approx(results.queries.joules.sum() + books["between_joules"])
    assert "Outside every query" in ended.stdout and "calls_outside_queries" in codes(results)


@pytest.mark.slow
def test_a_request_with_several_prompts_is_shared_by_their_lengths(recorded, server):
    body = {"choices": [{"text": "x", "finish_reason": "stop"}], "usage": {"prompt_tokens": 41, "completion_tokens": 8}}
    server.script = lambda request: time.sleep(0.05) or Raw(body)
    _, results = recorded('post({"prompt": [[1] * 10, [2] * 30]}, "completions")')
    queries = results.queries
    assert queries.input_tokens.tolist() == [10, 31] and set(results.spans.attribution) == {"shared"}
    assert queries.joules[1] == pytest.approx(3 * queries.joules[0]) and queries.joules[0] > 0
    assert queries.lm_joules.tolist() == pytest.approx(results.spans.joules.tolist())
    assert queries.joules.sum() == pytest.approx(results.summary["books"]["seen_joules"])


@pytest.mark.slow
def test_what_a_failed_command_did_is_kept(recorded):
    Path("graded.csv").write_text("query_id,correct\n1,true\n")
    os.utime("graded.csv", (0, 0))
    code = 'ask("What is 1?"); next(turns("What is 2?")); os.kill(os.getpid(), 9)'
    ended, results = recorded(code, "--verdicts", "graded.csv", status=1)
    assert "killed by signal 9" in ended.stderr and {"command_failed", "queries_cut_short"} <= codes(results)
    assert len(results.queries) == 1 and results.summary["scored"] == 0
    assert results.summary["books"]["interrupted_joules"] > 0


def test_a_command_that_goes_round_the_proxy_is_told_so(recorded):
    assert "OPENAI_BASE_URL" in recorded("", status=1)[0].stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name the command"),
        (["--", "python x.py"], "separate words"),
        (["--temperature", 0, "true"], "as they are"),
    ],
)
def test_a_mistake_is_refused_before_a_folder_is_made(main, flags, arguments, words):
    ended = main(*flags, *arguments)
    assert ended.returncode == 2 and words in ended.stderr and not Path("results").exists()


WAITS = """
    import signal
    signal.signal(signal.SIGINT, lambda *_: open("signals", "a").write("."))
    ask("What is 1?")
    open("ready", "w").close()
    while not os.path.exists("signals"):
        time.sleep(0.01)
    time.sleep(0.3)
"""


@pytest.mark.slow
def test_nothing_outlives_a_kill_and_the_folder_opens(flags, program, server, main):
    server.script = lambda request: time.sleep(30 * ("2" in question_of(request))) or use_calculator(request)
    with Background(*flags, *program('ask("What is 1?"); time.sleep(0.3); ask("What is 2?")')) as background:
        wait_until(lambda: len(server.requests) == 3)
        background.kill()
    (folder,) = Path("results").iterdir()
    assert "calls_not_gathered" in codes(ipw.load(folder))
    summary = json.loads(main("report", folder, "--json").stdout)
    assert (summary["queries"], summary["finished"]) == (1, False) and summary["totals"]["joules"] > 0


@pytest.mark.slow
def test_a_command_that_is_killed_leaves_its_queries_and_no_child(recorded):
    code = """
        ask("What is 1?")
        if child := os.fork():
            with open("child", "w") as file:
                file.write(str(child))
            os.kill(os.getpid(), 9)
        time.sleep(60)
    """
    ended, results = recorded(code, status=1)
    assert "killed by signal 9" in ended.stderr and len(results.queries) == 1
    with contextlib.suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(Path("child").read_text())).status() == psutil.STATUS_ZOMBIE


def test_no_remedy_names_what_only_ipw_run_has_and_no_scorer_wipes_the_verdicts(recorded, main):
    ended, results = recorded('ask("One?"); open("v.csv", "w").write("query_id,correct\\n1,1")', "--verdicts", "v.csv")
    assert "Make your program stream." in ended.stdout and "--stream" not in ended.stdout
    refused = main("report", results.path, "--scorer", "exact")
    assert refused.returncode == 2 and "--verdicts" in refused.stderr
    assert ipw.load(results.path).summary["correct"] == 1


@pytest.mark.slow
def test_a_signal_to_ipw_reaches_the_command_once(flags, program):
    with Background(*flags, *program(WAITS), start_new_session=True) as background:
        wait_until(Path("ready").exists)
        os.killpg(background.process.pid, signal.SIGINT)
        assert background.finish().returncode == 130 and not background.family()
    assert Path("signals").read_text() == "." and len(ipw.load(next(Path("results").iterdir())).queries) == 1


@pytest.mark.slow
def test_the_command_reads_the_terminal_and_gets_its_ctrl_c_once(flags, program):
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
    command = program('    open("typed", "w").write(input())' + WAITS)
    line = [sys.executable, "-c", login, sys.executable, "-m", "ipw", *flags, *command]
    with subprocess.Popen(line, stdin=os.dup(theirs)) as process:
        try:
            os.write(ours, b"hello\n")
            wait_until(Path("ready").exists)
            os.write(ours, b"\x03")
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert (Path("typed").read_text(), Path("signals").read_text()) == ("hello", ".")


@pytest.mark.slow
@pytest.mark.parametrize("at_once", [1, 4])
def test_joules_are_as_near_the_truth_as_those_of_a_run(simulated_gpu, tmp_path, main, program, at_once):
    machine = Machine.drawn(np.random.default_rng(0))
    machine, gpu = dataclasses.replace(machine, step_seconds=0.004, prefill_tokens_per_second=2e4), simulated_gpu()
    rng, errors = np.random.default_rng(1), {}
    questions = [json.dumps([number, sizes(rng)]) for number in range(12)]
    code = f"""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor({at_once}) as pool:
            for question in {questions}:
                pool.submit(ask, question, tool="look_up", tool_seconds=0.02)
                time.sleep(0.05)
    """
    for way in ("run", "record"):
        with contextlib.closing(SimulatedServer(machine, gpu, as_planned)) as server:
            if way == "run":
                results = run_against(
                    server, tmp_path, np.random.default_rng(1), 12, concurrency=at_once, idle_seconds=0
                )
            else:
                flags = ["--model", "scripted", "--base-url", server.url, "--sensors", "nvml", "--idle-seconds", 0]
                results = ipw.load(json.loads(main("record", *flags, "--json", *program(code)).stdout)["path"])
        errors[way] = np.median(abs(results.queries.joules / truth_of(results, server, gpu)[0] - 1))
    print(errors)
    assert errors["record"] < max(0.05, 2 * errors["run"])
