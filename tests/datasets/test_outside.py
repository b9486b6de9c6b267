import logging
import subprocess
import sys
from pathlib import Path

import pytest

from ipw.errors import UsageError
from tests.support.files import ROOT
from tests.support.questions import facts, load, pairs
from tests.support.server import say

SUM = 'Question(id="1", text="What is 2 + 2?", expected="4")'


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes the module `sums`, and gives the name of its dataset."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(body=f"yield {SUM}", parameters="", more="", above=""):
        Path("sums.py").write_text(
            f"from ipw.datasets import Dataset, Question\ndef read({parameters}):\n    {body}\n{above}\n"
            f"SUMS = Dataset(about='Sums.', read=read, {more})\n"
        )
        return "sums:SUMS"

    yield write
    sys.modules.pop("sums", None)


def test_a_package_declares_a_name_and_a_file_of_that_name_wins(module):
    module()
    Path("sums-1.0.dist-info").mkdir()
    Path("sums-1.0.dist-info/METADATA").write_text("Name: sums\nVersion: 1.0\n")
    Path("sums-1.0.dist-info/entry_points.txt").write_text("[ipw.datasets]\nsmall-sums = sums:SUMS\n")
    Path("small-sums").mkdir()
    assert [question.prompt for question in load("small-sums")] == ["What is 2 + 2?"]
    with pytest.raises(UsageError, match="Did you mean 'small-sums'"):
        load("small-sum")
    Path("small-sums").rmdir()
    for name in ("small-sums", "sums:SUMS"):
        Path(name).write_text("From the file?\n")
        assert pairs(name) == [("From the file?", None)]


@pytest.mark.parametrize("name", ["sums:v2.csv", "runs/12:30", "C:\\questions"])
def test_a_missing_path_with_a_colon_is_no_module(name):
    with pytest.raises(UsageError, match=r"no file. Check its path"):
        load(name)


def test_read_and_fetch_get_the_settings_that_they_name(module):
    Path("dev-n.txt").write_text("notes")
    name = module(
        "return [Question('1', repr((split, level, seed, size)), attachment='n.txt')]",
        "split, level=2, *, seed, size=9",
        "splits=['dev', 'test'], fetch=lambda file, split: f'{split}-{file}'",
    )
    (question,) = load(name, seed=5)
    assert question.prompt == "('dev', 2, 5, 9)\n\nAttached file: n.txt"
    assert Path(question.attachment).read_text() == "notes"


def test_without_a_list_of_splits_read_gets_any(module):
    assert pairs(module("yield Question('1', split)", "split='dev'"), split="odd") == [("odd", None)]
    assert facts("sums:SUMS")["split"] == "dev"


def test_numbers_become_text_and_blanks_unknown(module):
    name = module("yield from (Question(n, '?', expected=e, category=n) for n, e in enumerate([0, 2.5, ' ']))")
    assert [(q.id, q.expected, q.category) for q in load(name)] == [
        ("0", "0", "0"),
        ("1", "2.5", "1"),
        ("2", None, "2"),
    ]


OWN = "def odd(answer, expected): return answer == 'odd'\ndef twice(n: int) -> int:\n    'Doubles.'\n    return 2 * n"


@pytest.mark.parametrize("more", ["scorer=odd, tools=[twice]", "scorer='sums:odd', tools='sums:twice'"])
def test_its_scorer_and_tools_may_be_its_own(module, run, server, more):
    server.script = lambda request: say("odd")
    assert run(dataset=module(more=more, above=OWN)).queries.correct.tolist() == [True]
    assert [tool["function"]["name"] for tool in server.requests[-1]["tools"]] == ["twice"]


@pytest.mark.parametrize(
    ("written", "settings", "message"),
    [
        ({"body": "yield {'id': 1}"}, {}, r"question 1 is \{'id': 1\}. Yield an ipw.datasets.Question"),
        ({"body": "pass"}, {}, "gave a NoneType"),
        ({"body": f"yield {SUM}; 1 / 0"}, {}, r"sums:SUMS failed: ZeroDivisionError.*\nSee .*sums.py, line 3"),
        ({"body": "raise SystemExit(0)"}, {}, "failed: SystemExit"),
        ({"body": "yield Question('1', '?', '4')"}, {}, r"failed: TypeError.*\nSee .*sums.py, line 3"),
        ({"body": "yield Question('1', '?', expected=['a', 'b'])"}, {}, "expected is .* not one text"),
        ({"body": "yield Question(None, '?')"}, {}, "question 1 has no id"),
        ({"body": "yield Question(1, None)"}, {}, "question 1 has no text"),
        ({"body": f"yield {SUM}; yield Question(1, '?')"}, {}, "question 2 repeats the id '1' of question 1"),
        ({"body": "yield Question(1, '?', attachment='x')", "more": "fetch=int"}, {}, "fetch of sums:SUMS"),
        ({"body": "yield Question(1, '?', attachment='x')", "more": "fetch=lambda a: None"}, {}, "failed: TypeError"),
        ({"parameters": "settings"}, {}, r"'settings'.\n.*split, subset"),
        ({"above": "read = read()"}, {}, "is a generator. Give the function"),
        ({"more": "splits=('dev', 'test')"}, {}, "Give it a parameter split"),
        ({"more": "splits='dev'"}, {"split": "d"}, "no split 'd'"),
        ({"parameters": "**settings"}, {"split": "dev"}, "--split does not apply"),
        ({}, {"data_path": "."}, "--data-path does not apply"),
        ({}, {"dataset": "sums:read"}, "is a function, not a dataset"),
        ({}, {"dataset": "sums:SUM"}, "Cannot load the dataset 'sums:SUM'"),
        ({"more": "scorer='numbr'"}, {}, "Unknown scorer 'numbr'"),
    ],
)
def test_a_mistake_gets_one_message_before_metering(module, run, written, settings, message):
    with pytest.raises(UsageError, match=message):
        run(**{"dataset": module(**written)} | settings)
    assert not Path("results").exists()


def test_a_long_check_shows_its_progress_and_covers_rows_that_are_not_chosen(monkeypatch, caplog):
    monkeypatch.setattr("ipw.datasets._questions._SECONDS_BETWEEN_NOTES", 0)
    Path("q.csv").write_text("id,question\n1,a\n2,b\n3,c\n2,d\n")
    with caplog.at_level(logging.INFO, "ipw"), pytest.raises(UsageError, match="line 5 repeats the id '2' of line 3"):
        load("q.csv", max_queries=1)
    assert "q.csv: 3 so far" in caplog.text


def test_a_file_is_read_without_the_hubs_libraries():
    Path("q.csv").write_text("question\na\n")
    code = (
        "import sys, ipw.datasets._questions as q; q.Questions(q.DatasetSettings(dataset='q.csv'));"
        "print(sys.modules.keys() & {'datasets', 'huggingface_hub', 'pyarrow', 'pandas', 'openpyxl', 'pydantic'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env={"PYTHONPATH": str(ROOT)}).strip() == b"set()"
