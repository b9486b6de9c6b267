import itertools
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import ipw
from ipw.analysis._compare import compare
from tests.support.files import read_jsonl, write_jsonl
from tests.support.recorded import ESTIMATE, GPU, recorded
from tests.support.server import call, fail, observations, question_of, say

TEXT_COLUMNS = ["answer", "expected", "error", "dataset"]


@pytest.mark.slow
def test_a_shareable_copy_leaks_no_text_and_gives_the_same_figures(run, server, main, tmp_path):
    def lookup(words: str) -> str:
        """Look it up."""
        if "2" in words:
            raise ValueError("PRIVATE failure")
        return "PRIVATE observation"

    def script(request):
        number = question_of(request)[-1]
        if number == "4":
            return fail(400, "PRIVATE refusal")
        if observations(request):
            return say(f"PRIVATE thought\nFINAL ANSWER: PRIVATE {number}")
        return call("PRIVATE_name" if number == "3" else "lookup", words=f"PRIVATE {number}")

    server.script = script
    rows = [{"question": f"PRIVATE question {n}", "answer": "PRIVATE 1"} for n in "1234"]
    file = write_jsonl(tmp_path / "PRIVATE" / "q.jsonl", rows)
    original = run(dataset=str(file), tools=[lookup], instructions="PRIVATE instructions")
    for _ in range(2):
        assert main("export", original.path, "--format", "share", "--output", "public").stdout == "public\n"
    for path in (tmp_path / "public").iterdir():
        text = pd.read_parquet(path).to_json() if path.suffix == ".parquet" else path.read_text()
        assert not re.search(f'PRIVATE|{re.escape(str(tmp_path))}|{re.escape(server.url)}|"host"', text), path.name
    copy = ipw.load("public")
    pd.testing.assert_frame_equal(copy.queries.drop(columns=TEXT_COLUMNS), original.queries.drop(columns=TEXT_COLUMNS))
    assert copy.summary["joules_per_correct"] == original.summary["joules_per_correct"]
    assert [(tool["tool"], tool["errors"]) for tool in copy.summary["by_tool"]] == [("(withheld)", 1), ("lookup", 1)]
    assert compare([original, copy]).pairs[0]["cost_per_correct"]["value"] == 1
    assert main("report", "public").returncode == 0


@pytest.mark.slow
def test_a_shareable_copy_keeps_no_folder_and_no_commands_arguments(main):
    line = "A='PRIVATE PRIVATE' /opt/me/bot PRIVATE"
    run = recorded([10], agent=line, agent_command=line, model="/opt/me/Qwen")
    for _ in range(2):
        assert main("export", run, "--format", "share", "--output", "public").returncode == 0
    assert "PRIVATE" in run.name and not any(b"PRIVATE" in path.read_bytes() for path in Path("public").iterdir())
    summary = ipw.load("public").summary
    assert (summary["agent"], summary["model"]) == ("bot", "Qwen")


@pytest.mark.slow
def test_a_gaia_submission_has_each_question_once(run, server, main, tmp_path):
    rows = [{"task_id": name, "Question": name, "Level": 1, "Final answer": "?", "file_name": ""} for name in "ab"]
    write_jsonl(tmp_path / "gaia" / "2023" / "test" / "metadata.jsonl", rows)
    server.script = lambda request: say("FINAL ANSWER: 007") if question_of(request)[0] == "a" else fail(400, "no")
    path = run(agent="simple", dataset="gaia", data_path="gaia", split="test", repeats=2).path
    assert main("export", path, "--format", "gaia", "--repeat", 1).returncode == 0
    assert read_jsonl(path / "export" / "submission.jsonl") == [
        {"task_id": "a", "model_answer": "007"},
        {"task_id": "b", "model_answer": ""},
    ]


@pytest.mark.slow
def test_with_no_format_all_that_apply_are_written(main):
    run = recorded([[100, 200], [100, 200]], [True, False], devices=[GPU, ESTIMATE], model="a_b|$c$ <d>", apart=True)
    assert main("export", run, "--carbon-intensity", 360).returncode == 0
    folder = run / "export"
    assert {path.name for path in folder.iterdir()} == {"table.md", "table.tex", "plots", "trace.json", "share"}

    markdown, latex = ((folder / name).read_text() for name in ("table.md", "table.tex"))
    # 600 J is 1/6000 kWh.
    assert "| CO2e per correct answer | 0.0600 g" in markdown and r"a\_b\|\$c\$ \<d\>" in markdown
    assert "energy counter of Simulated GPU and estimated, not measured," in markdown and "in 2 passes" in markdown
    assert r"a\_b\textbar{}\$c\$ \textless{}d" in latex and not re.search(r"(?<!\\)%", latex)

    assert (folder / "plots" / "power.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(folder / "plots" / "frontier.svg").getroot().tag.endswith("svg")

    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    watts = [event["args"]["watts"] for event in events if event["ph"] == "C"]
    assert len(watts) > 100 and watts == pytest.approx([100] * len(watts), rel=1e-3)
    queries = [event for event in events if event["name"].startswith("query")]
    assert [event["args"]["joules"] for event in queries] == pytest.approx([200, 400, 200, 400])
    assert [event["ts"] for event in queries] == pytest.approx([0, 1e6, 3e6, 4e6], abs=1e4)


@pytest.mark.slow
def test_slices_of_a_trace_never_overlap_in_a_lane(run, main):
    path = run(max_queries=6, concurrency=3).path
    main("export", path, "--format", "perfetto", "--output", "t.json")
    events = [event for event in json.loads((path.parents[1] / "t.json").read_text())["traceEvents"] if "dur" in event]
    assert len(events) == 6 * 4
    for one, other in itertools.combinations(events, 2):
        assert one["tid"] != other["tid"] or one["ts"] + one["dur"] <= other["ts"]


def test_several_runs_make_one_table(main, tmp_path):
    runs = recorded([10, 20, 30]), recorded([50, 100, 150], devices=[GPU, ESTIMATE])
    options = ["--label", "small", "--label", "large", "--basis", "gpu"]
    main("export", *runs, "--format", "markdown", "--output", "both.md", *options)
    text = (tmp_path / "both.md").read_text()
    assert "| small | 1 | 100%" in text and "large takes 5.0x" in text and text.count("Intervals are 95%") == 2


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("--format latx", "Did you mean 'latex'?"),
        ("--format gaia", "--dataset gaia"),
        ("RUN --format share", "one at a time"),
        ("--format share --output RUN", "a new folder"),
        ("--format perfetto --output RUN/journal.jsonl", "must stay"),
        ("--format markdown --output RUN/run.json/x", "another --output"),
        ("--basis gpu", "two runs or more"),
        ("--carbon-intensity nan", "0 or more"),
    ],
)
def test_a_mistake_is_refused_and_harms_nothing(main, arguments, remedy):
    run = recorded([10])
    before = {path: path.read_bytes() for path in run.iterdir()}
    ended = main("export", run, *(word.replace("RUN", str(run)) for word in arguments.split()))
    assert ended.returncode == 2 and remedy in ended.stderr
    assert {path: path.read_bytes() for path in run.iterdir()} == before
