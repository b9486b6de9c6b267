import importlib.util
import json
import operator
import random

import pytest

from ipw.runs._scoring import verdict_line
from ipw.scoring._scorer import find_scorer

QUESTION = "Which?\n\nA. Bergen\nB. Oslo\nC. Bern\nD. Lima"


def verdict(scorer, reply, truth, **cut):
    if scorer == "math" and not importlib.util.find_spec("math_verify"):
        pytest.skip("the extra math is missing")
    return find_scorer(scorer, judge).verdict(QUESTION, reply, truth, **cut)


def judge(prompt):
    data = json.loads(prompt.split("\n\n")[1])
    return "CORRECT" if data["reference"] in data["response"] else "INCORRECT"


NUMBERS, WORDS = "auto number math", "auto exact f1 gaia"
RIGHT = [
    ("choice", "\\boxed{E = 12\\,\\text{J}}\n\n**Answer: D**", "D"),
    ("choice", "**Answer: D**, as \\boxed{E = 12\\,\\text{J}}", "D"),
    ("choice", "\\boxed{A}? No. The answer is Oslo.", "B"),
    ("choice", "The answer is A? No, (B) is the correct answer.", "B"),
    ("choice", "'FINAL ANSWER: B'", "B"),
    ("choice", "'FINAL ANSWER: ' B", "B"),
    ("choice", "\u201cThe answer is B\u201d.", "B"),
    ("choice", "Answer: B\nI was to end with 'FINAL ANSWER: ' and a letter.", "B"),
    (f"{NUMBERS} {WORDS}", "At first \\boxed{12}. That was a slip, and the answer is 18.", "18"),
    (f"{NUMBERS} {WORDS}", "FINAL ANSWER: 12\nWait, no. The answer is 18.", "18"),
    (f"{NUMBERS} {WORDS}", "\\boxed{18}. The answer is rounded to 2 places.", "18"),
    (f"{NUMBERS} {WORDS}", "'FINAL ANSWER: 18'", "18"),
    (f"{NUMBERS} {WORDS}", "\\boxed{18} \\boxed{18}", "18"),
    (f"{NUMBERS} {WORDS}", "\\boxed{12}? The answer is not 12, it is 18.", "18"),
    (f"{NUMBERS} {WORDS}", "\\boxed{18}. To check the answer: 2 * 10 = 20", "18"),
    (f"{NUMBERS} {WORDS}", "FINAL ANSWER: 18\nSo the answer is 18 crates.", "18"),
    (NUMBERS, "The answer is 12?\nQuestion: how many?\nFINAL ANSWER: 18", "18"),
    (NUMBERS, "\\boxed{- 5}", "-5"),
    (NUMBERS, "The answer is 18 crates.", "18"),
    ("choice", "\\boxed{B}\n\\boxed{A \\cup C}", "B"),
    (NUMBERS, "\\boxed{18}\nAnswer: D", "18"),
    (f"math {WORDS}", "The roots are $\\boxed{2}$ and $\\boxed{5}$.", "2, 5"),
    ("math", "$x = \\boxed{5}$ or $x = \\boxed{2}$", "2, 5"),
    ("math", "Final Answer: The side is 3\\sqrt{5}", "\\sqrt{45}"),
    ("math", "The answer is 3\u221a5 in all.", "3\\sqrt{5}"),
    (WORDS, "FINAL ANSWER: Oslo\nThe answer is easy to find.", "Oslo"),
    (WORDS, "The answer is St. Paul. It lies north.", "St. Paul"),
    (WORDS, '{"answer": "Oslo", "sure": true}', "Oslo"),
    (WORDS, "'FINAL ANSWER: O'Brien'.", "O'Brien"),
    ("exact", "The answer is blowing", "The answer is blowing"),
    *[(f"{NUMBERS} exact", f"FINAL ANSWER: {minus}5", "-5") for minus in "\u2010\u2011\u2012\u2014\u2212\ufe63\uff0d"],
    (NUMBERS, "FINAL\xa0ANSWER: \uff11\uff12\uff0e\uff15", "12.5"),
    ("number", "It is \u0661\u066c\u0662\u0663\u0664.", "1234"),
    ("number", "It is 1\u2007234.", "1234"),
    ("number", "The answer is\u201418.", "18"),
    *[
        (f"{NUMBERS} {WORDS}", f"{answer}\n\n{afterword}", "18")
        for answer in ("FINAL ANSWER: 18", "So \\boxed{18}.")
        for afterword in (
            "If there were 4 crates, the answer would be 24.",
            "Confidence in this answer: 95%",
            "Steps to get the answer:\n1. Take 3 crates.",
            "A common wrong answer is 20.",
            "One might think the answer is 20.",
            "As a fraction of all, the answer is 0.33.",
            "```python\nanswer = 0\n```",
        )
    ],
    (NUMBERS, "\\boxed{12} was the wrong answer, the answer is 18.", "18"),
    (NUMBERS, "\\boxed{12}. Wait, if all are sold, the answer would be 18.", "18"),
    ("choice", "If drag is left out, the answer would be B.", "B"),
    ("number", "## Worked answer:\n1. She has 16 eggs.\n2. She makes $18.", "18"),
    *[(WORDS, reply, "Oslo") for reply in ("(FINAL ANSWER: Oslo)", "[FINAL ANSWER: Oslo]")],
    ("number", "\\boxed{90^\\circ}", "90"),
]
WRONG = [
    *[
        (NUMBERS, f"{start} 3{rest}", "3")
        for start in ("Final Answer: The side is", "Maybe \\boxed{3}. The answer is", "It has 3 sides. One is")
        for rest in (
            "\\sqrt{5}",
            " \u221a5",
            " pi",
            "^{n}",
            "^{1/2}",
            " squared",
            "\xbd",
            " times the square root of 5",
        )
    ],
    (NUMBERS, "FINAL ANSWER: \u20115", "5"),
    (NUMBERS, "FINAL ANSWER: The root is 3i", "3"),
    ("auto number", "FINAL ANSWER: \xb13", "3"),
    (f"{NUMBERS} {WORDS}", "\\boxed{2} or \\boxed{5}", "5"),
    ("choice", "\\boxed{A}, \\boxed{B}", "B"),
    ("choice", "\\boxed{B}? The answer is B or C.", "B"),
    ("choice", "\\boxed{E = 12}", "E"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("cases", "correct"), [(RIGHT, True), (WRONG, False)])
def test_the_last_statement_of_the_right_kind_counts(cases, correct):
    cases = [(scorer, reply, truth) for scorers, reply, truth in cases for scorer in scorers.split()]
    assert [case for case in cases if verdict(*case).correct is not correct] == []


UNFINISHED = [
    "Three crates might make @, but I should first",
    "It might be @.\nBut first",
    "Maybe the answer is @. But first",
    "If so, the answer would be @. But first",
    "The answer is not known yet. Take (@).\n@\n",
    "@",
    "FINAL ANSWER: @",
    "FINAL ANSWER: 1@.",
    "FINAL ANSWER:\n@",
    "The answer is @ or",
    "#### @",
    "\\boxed{@",
    "\\boxed{@} and \\boxed{",
]
FINISHED = [
    "FINAL ANSWER: @\nLet me check with 7 and",
    "FINAL ANSWER: @\nFINAL ANSWER: 7",
    "FINAL ANSWER: @\nFINAL ANSWER:\n",
    "**FINAL ANSWER: @**",
    "The answer is @. To check, take 7",
    "The answer is @ because the other",
    "So $\\boxed{@}",
    "So $\\boxed{@}$. Again: \\boxed{7",
]


@pytest.mark.parametrize(
    "scorer", [*["auto", "number", "math", "exact", "f1", "gaia", "choice", "judge"], operator.eq, lambda case: 1]
)
def test_a_cut_reply_counts_only_for_an_answer_stated_before_the_cut(scorer):
    truth = "B" if scorer == "choice" else "18"
    found = {each: verdict(scorer, each.replace("@", truth), truth, truncated=True) for each in UNFINISHED + FINISHED}
    whole = ["@", "FINAL ANSWER: @"] * (scorer == "choice")
    assert {each for each in found if found[each].correct} == {*FINISHED, *whole}
    assert {each for each in found if found[each].answer is None} == set(UNFINISHED) - set(whole)


@pytest.mark.parametrize(("stop_reason", "correct"), [("answered", True), ("truncated", False)])
def test_the_journal_says_whether_a_reply_was_cut(stop_reason, correct):
    end = {"attempt": 1, "query_id": "1", "repeat": 0, "question": "?", "reply": "Maybe 18, but", "expected": "18"}
    assert verdict_line(find_scorer("number"), end | {"stop_reason": stop_reason})["correct"] is correct


THOUGHTS = [
    "\nFINAL ANSWER: @\n",
    "Maybe \\boxed{@}.",
    "$\\boxed{@}$",
    "the answer is @?",
    "Answer: @",
    "Take (@),",
    "#### @",
    "\\boxed{@",
    "@",
]
ENDINGS = ["FINAL ANSWER: @", "'FINAL ANSWER: @'", "So the answer is @.", "**Answer:** @", "So $\\boxed{@}$."]


@pytest.mark.parametrize(
    ("scorers", "values"),
    [("auto number gaia", ["18", "-5", "2.5"]), ("choice", "ABD"), (WORDS, ["Oslo", "New York", "Bern"])],
)
def test_reasoning_before_an_answer_never_changes_its_verdict(scorers, values):
    chance = random.Random(1)
    for _ in range(200):
        scorer, given, truth = chance.choice(scorers.split()), chance.choice(values), chance.choice(values)
        thoughts = [each.replace("@", chance.choice([*values, "C", "12"])) for each in chance.choices(THOUGHTS, k=4)]
        reply = "".join(each + chance.choice([" ", "\n", "\n\n"]) for each in thoughts)
        reply += chance.choice(ENDINGS).replace("@", given)
        assert verdict(scorer, reply, truth).correct is (given == truth), (scorer, reply)


@pytest.mark.parametrize("unit", ["\\boxed{1}, ", "answer is ", "'Answer: ", "A: 1\n", "verdict ", "\u2011", " "])
def test_statements_that_run_on_are_scored(unit):
    """Work for each statement that grew with the reply would take far longer here."""
    reply = unit * 8000 + "?"
    for scorer, truth in [("number", "77"), ("choice", "J"), ("gaia", "x")]:
        assert not verdict(scorer, reply, truth, truncated=scorer == "gaia").correct
    assert find_scorer("judge", lambda prompt: reply).verdict("", "a", "b").error


@pytest.mark.parametrize("reply", ["B", " B", "It floats.\nFINAL ANSWER: B"])
def test_a_choice_is_whole_at_the_cap(reply):
    assert find_scorer("choice").verdict("Which?", reply, "B", truncated=True).correct
