from pathlib import Path

from tests.support.docs import blocks
from tests.support.questions import pairs


def example(language, holding):
    return next(block for block in blocks("docs/datasets.md", language) if holding in block)


def test_the_example_file_loads():
    Path("q.csv").write_text(example("csv", "question"))
    assert [answer for _, answer in pairs("q.csv")] == ["391", "007"]


def test_the_example_with_options_loads():
    Path("q.jsonl").write_text(example("json", "choices"))
    assert pairs("q.jsonl") == [("Which is in Peru?\n\nA. Oslo\nB. Lima\nC. Bern", "B")]
