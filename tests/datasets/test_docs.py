from pathlib import Path

from ipw.scoring._scorer import find_scorer
from tests.support.docs import blocks
from tests.support.questions import pairs
from tests.support.server import say


def example(language, holding):
    return next(block for block in blocks("docs/datasets.md", language) if holding in block)


def test_the_example_file_loads():
    Path("q.csv").write_text(example("csv", "question"))
    assert [answer for _, answer in pairs("q.csv")] == ["391", "007"]


def test_the_example_scorer_scores():
    Path("near.py").write_text(example("python", "within_one_percent"))
    scorer = find_scorer("near:within_one_percent")
    assert [scorer.verdict("", reply, "100").correct for reply in ("100.5", "102", "no")] == [True, False, False]


def test_the_example_with_options_loads():
    Path("q.jsonl").write_text(example("json", "choices"))
    assert pairs("q.jsonl") == [("Which is in Peru?\n\nA. Oslo\nB. Lima\nC. Bern", "B")]


def test_the_example_dataset_runs(run, server, monkeypatch, tmp_path):
    Path("sums_example.py").write_text(example("python", "SUMS"))
    monkeypatch.syspath_prepend(tmp_path)
    server.script = lambda request: say("It is 4.")
    assert run(dataset="sums_example:SUMS").queries.correct.tolist() == [True, False]
