"""A study that is run again after its file, its questions or its folder changed."""

import hashlib
import io
import json
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import ipw
from ipw.runs._study.server import read_server
from tests.support.processes import Background, wait_until
from tests.support.server import say

ONE = {"model": ["a"]}


@pytest.fixture(autouse=True)
def _answers_one(server):
    server.script = lambda request: say("FINAL ANSWER: 1")


def questions(*answers, folder=".", **more):
    rows = [{"question": f"Question {n}?", "answer": answer, **more} for n, answer in enumerate(answers)]
    Path(folder, "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "q.jsonl"


def asked(server):
    models = [request["model"] for request in server.requests]
    server.requests.clear()
    return models


def compared(main, *arguments):
    ended = main(*arguments, "--json")
    assert ended.returncode == 0, ended.stderr
    return {run["label"]: run["accuracy"]["value"] for run in json.loads(ended.stdout)["runs"]}


@pytest.mark.slow
def test_edited_questions_are_asked_and_an_edit_that_is_undone_costs_nothing(plan, server, main):
    file = plan(dataset=questions("1", "1"), grid=ONE)
    assert ipw.study(file).queries.correct.tolist() == [True, True] and len(asked(server)) == 2
    questions("1", "2")
    assert "afresh: the questions of q.jsonl" in main("study", file, "--dry-run").stdout
    ended = main("study", file)
    assert ended.returncode == 0 and "model=a starts afresh: the questions of q.jsonl" in ended.stderr
    assert pd.read_csv("results/s/queries.csv").correct.tolist() == [True, False] and len(asked(server)) == 2
    questions("1", "1")
    assert ipw.study(file).queries.correct.tolist() == [True, True] and not asked(server)


@pytest.mark.slow
def test_an_edited_attachment_document_or_tool_is_noticed(plan, main):
    Path("docs").mkdir()
    Path("study_tool.py").write_text("def shout(text: str):\n    'Shout.'\n    return text.upper()\n")
    Path("docs/d.txt").write_text("old")
    Path("a.txt").write_text("old")
    file = plan(dataset=questions("1", attachment="a.txt"), knowledge="docs", tools=["study_tool:shout"], grid=ONE)
    assert not ipw.study(file).failures
    assert main("study", file, "--dry-run").stdout.endswith(", done\n")
    causes = {
        "study_tool.py": "file study_tool.py",
        "docs/d.txt": "documents of knowledge_search",
        "a.txt": "attachments",
    }
    for edited, cause in causes.items():
        Path(edited).write_text(Path(edited).read_text().replace("old", "new").replace("upper", "lower"))
        assert cause in main("study", file, "--dry-run").stdout


@pytest.mark.slow
def test_an_edit_is_noticed_after_a_kill_in_the_first_pass(plan, server, main):
    Path("study_tool.py").write_text("def shout(text: str):\n    'Shout.'\n    return text.upper()\n")
    file, killed = plan(dataset=questions("1", "1"), tools=["study_tool:shout"], grid=ONE), threading.Event()
    server.script = lambda request: (len(server.requests) < 2 or killed.wait()) and say("FINAL ANSWER: 1")
    with Background("study", file) as study:
        wait_until(lambda: len(server.requests) == 2)
        study.kill()
    killed.set()
    Path("study_tool.py").write_text(Path("study_tool.py").read_text().replace("upper", "lower"))
    ended = main("study", file)
    assert ended.returncode == 0 and "starts afresh: the file study_tool.py has changed" in ended.stderr


@pytest.mark.slow
def test_only_current_cells_are_compared_and_exported_by_name_as_often_as_asked(plan, server, main):
    shared = {"dataset": questions("1"), "agent": "simple"}
    ipw.study(plan(**shared, grid={"system": [{"name": "old", "model": "a"}, {"name": "b", "model": "b"}]}))
    asked(server)
    systems = [{"name": "new", "model": "a"}, {"name": "b", "model": "b", "temperature": 1}]
    ended = main("study", plan(**shared, concurrency=1, grid={"system": systems}))
    assert asked(server) == ["b"] and "system=b starts afresh: its temperature changed" in ended.stderr

    Path("results/s/cells/comparison.html").write_text("stray")
    Path("results/s/cells/export").mkdir()
    held = sorted(Path("results/s/cells").iterdir())
    for command, path in (("compare", "results/s"), ("compare", "results/s/cells"), ("report", "results/s")):
        assert compared(main, command, path) == {"system=new": 1, "system=b": 1}
    assert main("export", "results/s", "--format", "markdown").returncode == 0
    assert Path("export/table.md").read_text().count("\n| system=") == 2
    ended = main("compare", *held)
    assert ended.returncode == 0 and ended.stderr.count("no longer a cell") == 1
    assert sorted(Path("results/s/cells").iterdir()) == held


@pytest.mark.slow
def test_more_repeats_ask_only_the_new_passes_also_after_the_study_has_moved(plan, server, main, monkeypatch):
    ipw.study(plan(dataset=questions("1"), grid=ONE))
    assert "1 of 2 passes left" in main("study", plan(dataset="q.jsonl", repeats=2, grid=ONE), "--dry-run").stdout
    Path("moved").mkdir()
    for name in ("s.yaml", "q.jsonl", "results"):
        Path(name).rename(f"moved/{name}")
    monkeypatch.chdir("moved")
    (run,) = ipw.study("s.yaml").comparison.runs
    assert len(asked(server)) == 2 and run.queries.repeat.tolist() == [0, 1]
    assert run.summary["finished"] and run.record["config"]["repeats"] == 2
    Path("s.yaml").write_text(Path("s.yaml").read_text().replace("repeats: 2", "repeats: 1"))
    assert "afresh: its run has more passes" in main("study", "s.yaml", "--dry-run").stdout


@pytest.mark.slow
def test_another_scorer_only_scores_again(plan, server, main):
    shared = {"dataset": questions("1.0"), "grid": ONE}
    assert ipw.study(plan(**shared, scorer="number")).queries.correct.all() and asked(server)
    Path("study_scorer.py").write_text("def score(answer, expected): return False")
    file = plan(**shared, scorer="study_scorer:score")
    assert main("study", file, "--dry-run").stdout == "model=a: 1 queries, only to be scored\n"
    assert not ipw.study(file).queries.correct.any()
    Path("study_scorer.py").write_text("def score(answer, expected): return answer == '1'")
    del sys.modules["study_scorer"]
    assert ipw.study(file).queries.correct.all()
    assert main("study", file, "--dry-run").stdout == "model=a: 1 queries, done\n"

    assert compared(main, "report", "results/s", "--scorer", "choice") != {"model=a": 1}
    assert not pd.read_csv("results/s/queries.csv").correct.eq(True).any()
    assert ipw.study(plan(**shared)).comparison.runs[0].summary["scorer"] == "auto"
    assert not asked(server) and len(server.warm_ups) == 1
    assert "Cell model=a" in main("report", "results/s", "--query", "1").stdout


@pytest.mark.slow
def test_an_older_study_is_read_by_its_table_and_grows(plan, server, main):
    shared = {"dataset": questions("1"), "repeats": 1}
    ipw.study(plan(**shared, grid={"model": ["gone"]}))
    ipw.study(file := plan(**shared, grid={"model": ["a", "b"]}))
    # Its folders were named by every setting in the file, and it had neither study.json nor cell.json.
    settings = {"base_url": server.url, "max_queries": 2, "idle_seconds": 0.0, "sensors": ["estimate"]} | shared
    Path("results/s/study.json").unlink()
    for folder in list(Path("results/s/cells").iterdir()):
        (folder / "cell.json").unlink()
        text = json.dumps([settings | {"model": folder.name[:-9]}, None], sort_keys=True)
        folder.rename(folder.with_name(folder.name[:-8] + hashlib.sha256(text.encode()).hexdigest()[:8]))
    Path("results/s/cells/comparison.html").write_text("stray")
    assert compared(main, "compare", "results/s") == {"model=a": 1, "model=b": 1}
    assert main("study", file, "--dry-run").stdout.count(", done") == 2 and asked(server)
    assert len(ipw.study(file := plan(**shared | {"repeats": 2}, grid=ONE)).queries) == 2 and asked(server) == ["a"]
    assert main("study", file, "--dry-run").stdout == "model=a: 2 queries, done\n"


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_what_a_stream_cannot_encode_is_spelled_out(plan, main, monkeypatch, encoding):
    def printed(*arguments):
        streams = [io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2)]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", streams[0])
            patch.setattr(sys, "stderr", streams[1])
            status = main(*arguments).returncode
        return status, *(stream.buffer.getvalue().decode(encoding) for stream in streams)

    Path("q.jsonl").write_text(
        "".join(json.dumps({"question": c, "answer": "1", "category": c}) + "\n" for c in "数学")
    )
    status, out, err = printed("study", plan(dataset="q.jsonl", grid={"model": ["小"]}))
    assert status == 0 and r"model=\u5c0f" in out and r"model=\u5c0f" in err
    (run,) = Path("results/s/cells").iterdir()
    assert r"\u6570" in printed("report", run)[1]
    assert json.loads(printed("report", run, "--json")[1])["model"] == "小"
    assert r"\u5c0f" in printed("export", run, "--format", "markdown")[1]


def test_a_servers_command_keeps_its_backslashes_on_windows(monkeypatch):
    given = {
        "command": r'''C:\O'Neil\serve.exe -m "D:\my models\m#1.gguf" --dir="E:\a b"''',
        "wait_for": "http://127.0.0.1:1",
    }
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        words = read_server(given, "").command
    assert words == [r"C:\O'Neil\serve.exe", "-m", r"D:\my models\m#1.gguf", r"--dir=E:\a b"]
    assert read_server(given | {"command": r"serve 'a b' c\ d"}, "").command == ["serve", "a b", "c d"]
