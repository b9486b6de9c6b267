"""Nothing is paid for twice: runs and studies that grow, and pilots."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

import ipw
from ipw.errors import UsageError
from ipw.runs._runner import Runner
from ipw.runs._study.identity import identity_of
from ipw.runs._study.plan import read_plan
from scripts.simulate_plan import COSTS, coverage, reached
from tests.support.server import question_of, say
from tests.test_parts import install

ONE = {"model": ["a"]}


@pytest.fixture(autouse=True)
def _answers_one(server):
    server.script = lambda request: say("FINAL ANSWER: 1")


def questions(count, answer=lambda n: "1"):
    rows = [{"question": f"Question {n}?", "answer": answer(n), "category": f"c{n % 3}"} for n in range(count)]
    Path("q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "q.jsonl"


def asked(server):
    return Counter(map(question_of, server.requests))


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["arithmetic", "q.jsonl"])
def test_an_extended_run_asks_only_new_questions_in_every_pass(run, server, main, dataset):
    questions(9)
    folder = run(dataset=dataset, max_queries=3, repeats=2, seed=1).path
    assert main("resume", folder, "--max-queries=5").returncode == 0
    results = ipw.resume(folder, max_queries=7, repeats=3)
    assert list(asked(server).values()) == [3] * 7
    assert results.summary["finished"] and results.queries.groupby("query_id").size().tolist() == [3] * 7
    assert results.record["dataset"]["extended_from"] == [3, 5]
    with pytest.raises(UsageError, match="already has 7"):
        ipw.resume(folder, max_queries=6)


@pytest.mark.slow
def test_an_extension_that_died_goes_on_and_one_that_is_refused_changes_nothing(run, server, monkeypatch):
    folder = run(dataset=questions(6), max_queries=2).path
    before = (folder / "run.json").read_text()
    questions(6, str)
    with pytest.raises(UsageError, match="have changed"):
        ipw.resume(folder, max_queries=4)
    assert (folder / "run.json").read_text() == before
    questions(6)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Runner, "record", lambda _: exit())
        ipw.resume(folder, max_queries=50)
    assert not ipw.load(folder).summary["finished"]
    assert ipw.resume(folder).record["dataset"]["selection"] == "all" and list(asked(server).values()) == [1] * 6


@pytest.mark.slow
def test_a_study_that_grew_asks_only_what_is_new_also_in_a_folder_whose_identity_had_the_limit(plan, server):
    ipw.study(file := plan(grid=ONE, seed=1))
    (record,) = Path("results/s/cells").glob("*/cell.json")
    older = {"identity": identity_of(read_plan(file).cells[0], 2)}
    record.write_text(json.dumps(json.loads(record.read_text()) | older))
    for _ in range(2):
        assert len(ipw.study(plan(grid=ONE, seed=1, max_queries=4, repeats=2)).queries) == 8
        assert list(asked(server).values()) == [2] * 4
    assert len(ipw.study(plan(grid=ONE, seed=1, max_queries=1)).queries) == 1
    ipw.study(plan(grid=ONE, seed=1, max_queries=4, repeats=2))
    assert len(server.requests) == 9


@pytest.mark.slow
def test_passes_can_be_added_after_a_switch_to_another_packages_scorer(plan, server, tmp_path, monkeypatch):
    install(site := tmp_path / "site", "lenient", {"ipw.scorers": {"always": "always_right:score"}})
    (site / "always_right.py").write_text("def score(answer, truth):\n    return True\n")
    monkeypatch.syspath_prepend(site)
    ipw.study(plan(grid=ONE))
    study = ipw.study(plan(grid=ONE, scorer="always", repeats=2))
    assert not study.failures and study.queries.correct.all() and len(server.requests) == 4


@pytest.mark.slow
def test_request_parameters_are_axes(plan, server):
    grid = {"reasoning_effort": ["low"], "model_params.top_k": [1, 2], "model_params": [{"a": {"b": True}}]}
    study = ipw.study(plan(grid=grid, max_queries=1, model_params={"top_p": 0.5}))
    assert set(study.queries.cell) == {
        f"reasoning_effort=low, model_params.top_k={k}, model_params=a.b=True" for k in "12"
    }
    sent = {(own["reasoning_effort"], own["top_k"], own["a"]["b"], own["top_p"]) for own in server.requests}
    assert sent == {("low", 1, True, 0.5), ("low", 2, True, 0.5)}
    with pytest.raises(UsageError, match=r"both set model_params\.a"):
        read_plan(plan(grid={"model_params.a": [1], "model_params": [{"a": 2}]}))


@pytest.mark.slow
def test_a_pilot_samples_the_whole_file_and_its_command_asks_only_the_rest(server, main, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-test")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    # The file is sorted by cost.
    server.script = lambda request: say("1", usage=(10, 10 + 100 * int(question_of(request).split()[1].rstrip("?"))))
    flags = ["--model=gpt-4o", f"--dataset={questions(80)}", "--idle-seconds=0", "--sensors=estimate", "--agent=simple"]
    forecast = json.loads(main("plan", *flags, "--json").stdout)
    assert len(server.requests) == 30 and forecast["kwh"]["value"] is None
    assert forecast["runs"][0]["needed"]["metric"] == "usd_per_correct"
    summary = json.loads(main(*shlex.split(forecast["command"])[1:], "--json").stdout)
    assert list(asked(server).values()) == [1] * 80
    assert forecast["usd"]["low"] < summary["totals"]["cost_usd"] < forecast["usd"]["high"] < 2 * forecast["usd"]["low"]


@pytest.mark.slow
def test_a_studys_pilot_is_paid_for_once(plan, server, main):
    file = plan(dataset=questions(8, lambda n: n % 2), max_queries=None, repeats=2, grid={"model": ["a", "b"]})
    shown = main("plan", file, "--pilot=4", "--electricity-price=0.2").stdout
    assert "The whole study: 32 queries" in shown and "electricity alone" in shown and "No number of passes" in shown
    assert "unfinished" not in shown and "Too few questions" not in shown
    forecast = ipw.plan(file, pilot=4)
    assert len(server.requests) == 16 and forecast["kwh"]["value"] == sum(
        own["kwh"]["value"] for own in forecast["runs"]
    )
    # The pilot's second pass is no part of the first one's progress.
    progress = re.findall(r"(\d+)/(\d+) done", main("study", file).stderr)
    assert ("8", "8") in progress and all(int(done) <= int(planned) for done, planned in progress)
    assert len(ipw.study(file).queries) == len(server.requests) == 32


@pytest.mark.parametrize("costs", ["log-normal, sigma 1", "5% loop at 10x"])
def test_the_outcome_is_inside_the_range(costs):
    inside, width = coverage(COSTS[costs], 200, 3, trials=1000)
    assert inside >= 0.87 and width < 3


def test_the_advised_size_gives_about_the_interval_that_was_asked_for():
    assert 0.09 < reached(0.8, trials=100)[1] < 0.11
