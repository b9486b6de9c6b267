from pathlib import Path

from ipw.datasets import _BUILT_IN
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


def test_the_example_benchmark_runs(run, server, monkeypatch, tmp_path):
    Path("capitals_example.py").write_text(example("python", "DATASET"))
    Path("test.csv").write_text("country,capital,region\nNorway,Oslo,Europe\nPeru,Lima,America\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(_BUILT_IN, "capitals", "capitals_example:DATASET")
    server.script = lambda request: say("FINAL ANSWER: Oslo")
    queries = run(dataset="capitals", data_path=".").queries
    assert queries.correct.tolist() == [True, False] and queries.category.tolist() == ["Europe", "America"]
