import pytest

from ipw.scoring._gaia import matches
from ipw.scoring._statements import final_answer
from tests.support.files import outside_data, read_jsonl


def test_every_recorded_verdict_of_the_official_scorer_is_met():
    cases = read_jsonl(outside_data("gaia-scorer-cases.jsonl"))
    assert cases
    assert [case for case in cases if matches(case["answer"], case["truth"]) != case["correct"]] == []


@pytest.mark.parametrize(
    ("answer", "truth", "correct"),
    [("$1,000", "1000", True), ("1000", "1,000", False), ("St. Paul", "st paul", True), ("a., b", "a, b", False)],
)
def test_the_truth_picks_the_rule(answer, truth, correct):
    assert matches(answer, truth) is correct


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("FINAL ANSWER: 1\nNo wait.\nfinal answer: 2\nBye.", "2"),
        ("**FINAL ANSWER:** Oslo", "Oslo"),
        ("**Final Answer**: `a_b`", "a_b"),
        ("**FINAL ANSWER: 3 * 4**", "3 * 4"),
        ("FINAL ANSWER: *Oslo*", "Oslo"),
        ("FINAL ANSWER: A*", "A*"),
        ("FINAL ANSWER:\n\nOslo", "Oslo"),
        (" two\nlines ", "two\nlines"),
    ],
)
def test_the_answer_follows_the_last_marker(reply, answer):
    assert final_answer(reply) == answer
