import importlib.util
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ipw.errors import UsageError
from ipw.scoring import _math
from ipw.scoring._scorer import find_scorer
from tests.support.files import outside_data, read_jsonl

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("math_verify"), reason="the extra math is missing")


def verdict(reply, truth):
    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(find_scorer("math").verdict, "", reply, truth).result()


@needs_extra
@pytest.mark.parametrize(
    ("reply", "truth", "correct"),
    [
        (r"So $\boxed{0.5}$, after 3 steps.", r"\frac{1}{2}", True),
        (r"\boxed{\frac{1}{3}}", r"\frac{1}{2}", False),
        (r"\boxed{3} is wrong: \boxed{\sqrt{8}}", r"2\sqrt{2}", True),
        (r"\boxed{(3, \pi/2)}", r"\left( 3, \frac{\pi}{2} \right)", True),
        (r"\boxed{(\pi/2, 3)}", r"\left( 3, \frac{\pi}{2} \right)", False),
        (r"\boxed{Evelyn}", r"\text{Evelyn}", True),
        (r"\boxed{\$32,\!348}", "32348", True),
        ("Thought: expand.\nFinal Answer: (x+1)^2", "x^2+2x+1", True),
        ("Final Answer: $90$", r"90^\circ", True),
        ("Final Answer: 12 square units", "12", True),
        (r"Final Answer: The final answer is $\frac{3}{6}$. I hope it is correct.", "0.5", True),
        ("We add them.\n\nThe sum is 14.", "14", True),
        ("The sum is 14.\n\nI hope that helps!", "14", True),
        (r"\boxed{-8}", "8", False),
    ],
)
def test_values_are_compared_and_not_their_spelling(reply, truth, correct):
    assert verdict(reply, truth).correct is correct


@needs_extra
def test_a_reply_without_mathematics_has_no_answer():
    found = verdict("I do not know.", "3")
    assert (found.answer, found.correct) == (None, False)


@pytest.mark.slow
@needs_extra
def test_an_answer_that_never_computes_is_wrong_and_the_next_is_scored(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_math, "_LIMIT_SECONDS", 0.5)
        found = verdict(r"\boxed{9^{9^{9^{9}}}}", "3")
    assert found.correct is False and "0.5 s" in found.error
    assert verdict(r"\boxed{6/2}", "3").correct


@pytest.mark.slow
@needs_extra
def test_every_reference_solution_of_math500_is_correct():
    rows, scorer = read_jsonl(outside_data("math500/test.jsonl")), find_scorer("math")
    assert len(rows) == 500
    # The space keeps the truth from being the very text in the box, so that math-verify must compare them.
    assert [row for row in rows if not scorer.verdict("", row["solution"], row["answer"] + " ").correct] == []


def test_a_missing_extra_is_refused_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(UsageError, match=re.escape(f'{sys.executable} -m pip install ".[math]"')):
        find_scorer("math")
