import re

import pytest

from ipw.scoring._scorer import find_scorer
from tests.support.files import outside_data, read_jsonl

QUESTION = "Which is Norway's capital?\n\nA. Bergen\nB. Bodø\nC. Oslo\nD. Tromsø"


def letter(reply, question=QUESTION):
    return find_scorer("choice").verdict(question, reply, "C").answer


@pytest.mark.parametrize(
    "reply",
    [
        "ANSWER: **C**",
        "the answer is (C)",
        "C",
        "c",
        "(C)",
        "**C.** Oslo",
        "C) Oslo, since A is a port.",
        "A is wrong, and so is B.\n\nC",
        "**Answer:** C",
        "Answer:\n\n**C. Oslo**",
        "The answer is option C.",
        "The answer is: [c]",
        "The correct option is C, not D.",
        "The answer is C because A is a port.",
        "Option C is correct.",
        "<answer>C</answer>",
        '{"answer": "C"}',
        "I would choose C.",
        "The answer is (B). No, wait: the answer is (C).",
        "The answer is C. A common mistake is B.",
        "The answer is C.\nThis answer is a guess.",
        "We take the closest one, which is (C).",
        "So $\\boxed{C}$",
        "\\boxed{\\text{(C) Oslo}}",
        "The answer is $\\textbf{(C)}$.",
        "Thought: the answer is B?\nFinal Answer: C",
        "FINAL ANSWER: c",
        "FINAL ANSWER: The answer is C",
        "FINAL ANSWER: Oslo",
        "FINAL ANSWER: I think the answer is C",
        "The answer is (C).\n\nQuestion: And Sweden's?\nThe answer is (A).",
    ],
)
def test_the_letter_is_found(reply):
    assert letter(reply) == "C"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I do not know.",
        "A capital is a city.",
        "The answer is a city.",
        "The answer is Canberra.",
        "The answer is C++.",
        "The answer is C or D.",
        "FINAL ANSWER: (C) or (D)",
        "FINAL ANSWER: A, C",
        "FINAL ANSWER: (A), (C)",
        "FINAL ANSWER: B or C depending on the year",
        "FINAL ANSWER: I DON'T KNOW",
        "A. Bergen\nB. Bodø\nC. Oslo",
        "The answer is (C)?\nFINAL ANSWER: none of them",
    ],
)
def test_no_letter_is_guessed(reply):
    assert letter(reply) is None


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [("The answer is A because it is.", "A"), ("FINAL ANSWER: I", "I"), ("The answer is A\nas shown.", "A")],
)
def test_a_and_i_are_letters_too(reply, wanted):
    assert letter(reply) == wanted


def test_an_option_that_starts_like_a_letter_is_not_that_letter():
    assert letter("FINAL ANSWER: E. coli", "Which?\n\nA. Yeast\nB. E. coli") == "B"
    assert letter("FINAL ANSWER: B", "Which blood group?\n\nA. B\nB. O") == "B"


def test_mmlu_pro_letters_agree_with_the_authors_wherever_the_reply_has_their_phrase():
    rows = read_jsonl(outside_data("mmlu-pro/llama-3.1-8b-instruct-outputs.jsonl"))
    phrased = [row for row in rows if re.search(r"answer is \(?[A-J]", row["generated_text"])]
    assert len(phrased) == 131
    assert [letter(row["generated_text"], "") for row in phrased] == [row["pred"] for row in phrased]
    # Of the other nine, eight run on until they are cut off.
    assert [letter(row["generated_text"], "") for row in rows if row not in phrased].count(None) == 8
