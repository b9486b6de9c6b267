from pathlib import Path

import pytest

from ipw.errors import UsageError
from tests.support.files import write_jsonl
from tests.support.questions import load, opened, pairs
from tests.support.server import say

CITIES = ["Oslo", "Lima", "Bern"]
NUMBERS = ["2", "1", "12"]


def table(options, answers, **more):
    return write_jsonl(
        Path("q.jsonl"), [{"question": "Which?", "choices": options, "answer": a} | more for a in answers]
    )


@pytest.mark.parametrize(
    ("options", "answers", "letters"),
    [
        (CITIES, [1, 2, 0], "BCA"),
        (CITIES, [1, 2, 3], "ABC"),
        (CITIES, ["b", "(C)", "A. Oslo"], "BCA"),
        (CITIES, ["Bern", "lima"], "CB"),
        (NUMBERS, [2, 1, 12], "ABC"),
        (NUMBERS, [2, 1, 0], "CBA"),
        (["B", "A", "O"], ["A", "O"], "BC"),
        (["co", "CO", "Co"], ["Co"], "C"),
        ({"A": "Oslo", "B": "Lima", "C": None}, ["B"], "B"),
        ({"text": CITIES, "label": ["1", "2", "3"]}, ["2"], "B"),
        ([{"text": "Oslo", "label": "B"}, {"text": "Lima", "label": "A"}], ["A"], "B"),
        ("['Oslo', 'Lima']", ["B"], "B"),
    ],
)
def test_the_rows_show_how_an_answer_names_its_option(options, answers, letters):
    with opened(table(options, answers), choices_column="choices") as questions:
        assert "".join(question.expected for question in questions) == letters
        assert questions.dataset.scorer == "choice"


@pytest.mark.parametrize(
    ("options", "answers", "question"),
    [
        (CITIES, ["Bern", "A"], "Which?"),
        (CITIES, ["Rome"], "Which?"),
        (CITIES, [None], "Which?"),
        (NUMBERS, ["2", "1"], "Which?"),
        ([*CITIES * 4], ["Bern"], "Which?"),
        (["short", "english"], ["2", "4"], "Which?"),
        (CITIES, ["b"], "Which? A) Oslo B) Lima C) Bern"),
        (CITIES, ["1", "3"], "Reply with the number: 1) Oslo 2) Lima 3) Bern"),
        (["A. Oslo", "B. Lima"], ["B"], "Which? (A)Oslo (B)Lima"),
    ],
)
def test_a_table_whose_answers_need_no_options_is_read_without_them(options, answers, question, caplog):
    with opened(table(options, answers, question=question)) as questions:
        assert [(own.prompt.partition("\n")[0], own.expected) for own in questions] == [(question, a) for a in answers]
        assert [own.text for own in questions] == [question] * len(answers) and questions.dataset.scorer == "auto"
    assert ("--choices-column" in caplog.text) == (question == "Which?")


def test_the_first_row_does_not_decide_for_the_others():
    rows = [{"question": text, "choices": CITIES, "answer": "B"} for text in ("A. Oslo B. Lima C. Bern", "Which?")]
    assert pairs(write_jsonl(Path("q.jsonl"), rows))[1] == ("Which?\n\nA. Oslo\nB. Lima\nC. Bern", "B")
    assert pairs(table(CITIES, [0, 2], question="A. Oslo B. Lima C. Bern"))[1] == ("A. Oslo B. Lima C. Bern", "C")
    with pytest.raises(UsageError, match="line 10"):
        load(table(CITIES, "ABCABCABCE"))


def test_options_that_were_not_shown_are_a_warning_of_the_run(run, server):
    server.script = [say("Lima")]
    assert run(dataset=table(CITIES, ["Lima"])).summary["warning_records"][0]["code"] == "options_not_shown"


def test_one_position_that_is_no_options_text_shows_that_all_are_positions():
    assert [truth for _, truth in pairs(table(NUMBERS, [2, 1, 0]))] == ["C", "B", "A"]


def test_arc_mixes_letters_and_numbers_as_labels():
    rows = [
        {"question": "Which?", "choices": {"text": CITIES, "label": list(labels)}, "answerKey": key}
        for labels, key in [("ABC", "C"), ("123", "1")]
    ]
    text = "Which?\n\nA. Oslo\nB. Lima\nC. Bern"
    assert pairs(write_jsonl(Path("q.jsonl"), rows)) == [(text, "C"), (text, "A")]


@pytest.mark.parametrize(
    ("options", "answers", "settings", "message"),
    [
        (CITIES, [1, 2], {}, r"line 1.*may be B \(counted from 0\) or A \(counted from 1\)"),
        (CITIES, [0, 3], {}, "line 2.*in the way of the rows above"),
        (CITIES, ["A", "Rome"], {}, r"line 2.*names none of its options.\n.*--choices-column none"),
        (list("abcdefghijk"), ["1"], {}, "11 options"),
        ("Oslo or Lima", ["A"], {"choices_column": "choices"}, "not a list of options"),
        (CITIES, ["A"], {"choices_column": "endings"}, "no column 'endings'"),
    ],
)
def test_an_answer_that_is_in_doubt_is_refused(options, answers, settings, message):
    with pytest.raises(UsageError, match=message):
        load(table(options, answers), **{"choices_column": "choices"} | settings)


def test_the_column_can_be_named_or_left_out():
    path = table(CITIES, ["Lima"], endings=["Lima", "Rome"])
    assert pairs(path, choices_column="endings") == [("Which?\n\nA. Lima\nB. Rome", "A")]
    assert pairs(path, choices_column="none") == [("Which?", "Lima")]


def test_a_column_that_holds_no_list_is_pointed_out(caplog):
    assert pairs(table("Oslo|Lima", ["B", "A"])) == [("Which?", "B"), ("Which?", "A")]
    assert caplog.text.count("the model does not see it") == 1


def test_options_in_a_table_stay_text_and_rows_without_keep_their_order():
    Path("q.csv").write_text('question,options,answer\na,"[1.10, 2.50]",1\nb,,Oslo\nc,"[""007"", ""x""]",0\n')
    with opened("q.csv") as questions:
        read = [(question.text, question.expected) for question in questions]
        assert read == [("a\n\nA. 1.10\nB. 2.50", "B"), ("b", "Oslo"), ("c\n\nA. 007\nB. x", "A")]
        assert questions.dataset.scorer == "auto"


def test_options_that_the_question_lists_are_not_listed_again():
    (question,) = load(table(CITIES, ["B"], question="Which? A) Oslo B) Lima C) Bern"), choices_column="choices")
    assert question.prompt == "Which? A) Oslo B) Lima C) Bern"


def test_a_scorer_that_is_named_wins(run, server):
    server.script = lambda request: say("I pick B.")
    assert not run(dataset=table(CITIES, ["B"]), scorer="exact").queries.correct.any()


def test_only_a_closing_number_after_four_hashes_is_a_worked_answer():
    answers = {"So 2.\n#### 1,000": "1,000", "Half. #### -0.5": "-0.5", "#### 1": None, "Write\n#### Title": None}
    path = write_jsonl(Path("q.jsonl"), [{"question": "?", "answer": answer} for answer in answers])
    assert [truth for _, truth in pairs(path)] == [truth or answer for answer, truth in answers.items()]
