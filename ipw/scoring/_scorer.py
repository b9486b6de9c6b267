"""Find a scorer by name, and apply it so that no reply can stop a run."""

import functools
import inspect
import numbers
import re
from collections.abc import Awaitable, Callable, Sized
from dataclasses import dataclass
from typing import Any

from ipw._names import name_of
from ipw._parts import resolve
from ipw.errors import UsageError
from ipw.scoring import _BUILT_IN, _math
from ipw.scoring._case import Case, Verdict
from ipw.scoring._statements import before_the_cut, final_answer, marked_final

# No further token would change it, and a cap of one token is a usual way to ask for it.
_ENDS_ON_A_CHOICE = re.compile(r"(?:\A\s{0,3}|FINAL ANSWER: )[A-H]\Z")


@dataclass(frozen=True, slots=True)
class Scorer:
    """A scoring rule, and the name that its verdicts are stored under."""

    name: str
    rule: Callable[[Case], Verdict]
    # It calls a model, so it must wait until metering is over.
    needs_judge: bool = False
    # The partial credit of a query that failed, where the rule gives any.
    failed_score: float | None = None

    def verdict(self, question: str, reply: str | None, expected: str | None, *, truncated: bool = False) -> Verdict:
        """`reply` is None for a query that failed, which makes it wrong. It is `truncated` if the cap cut it off."""
        truncated = truncated and not _ENDS_ON_A_CHOICE.search((reply or "")[-30:])
        reply = reply and (before_the_cut(reply) if truncated else reply)
        if expected is None:
            return Verdict(final_answer(reply or "", truncated=truncated) or None, None)
        if reply is None:
            return Verdict(None, False, score=self.failed_score)
        try:
            return self.rule(Case(question, reply, expected, truncated))
        except (Exception, SystemExit) as error:
            return Verdict(final_answer(reply, truncated=truncated) or None, None, f"{type(error).__name__}: {error}")


def find_scorer(given: Any, judge: Callable[[str], str] | None = None) -> Scorer:
    """A built-in by name, or the user's function, itself or by its name.

    `judge` sends a prompt to the judge's model and returns its reply.
    """
    function = resolve("scorer", given) if isinstance(given, str) else given
    if not (isinstance(given, str) and given in _BUILT_IN):
        return _users(name_of(given), function)
    if given == "judge":
        if judge is None:
            raise UsageError("The judge scorer needs a model. Name one with --judge-model, or choose another --scorer.")
        return Scorer(given, functools.partial(function, judge=judge), needs_judge=True)
    if given == "math":
        _math.prepare()
    return Scorer(given, function, failed_score=0.0 if given == "f1" else None)


def _users(name: str, function: Any) -> Scorer:
    takes_a_case = _takes_a_case(name, function)

    def rule(case: Case) -> Verdict:
        # Its kind of answer may be code or an essay, so only a FINAL ANSWER narrows a whole reply.
        final = marked_final(case.reply)
        answer = final.words if final else case.reply.strip()
        if case.truncated and not (answer := final_answer(case.reply, truncated=True)):
            return Verdict(None, False)
        result = function(case) if takes_a_case else function(answer, case.expected)
        if not isinstance(result, Verdict):
            return Verdict(answer or None, *_graded(name, result))
        if result.correct is None:
            raise ValueError(result.error or f"{name} gave no verdict")
        if result.correct not in (True, False):
            raise ValueError(f"{name} gave a Verdict whose correct is {result.correct!r:.60}, not a bool")
        taken = (answer if result.correct else None) if result.answer is None else str(result.answer)
        score = None if result.score is None else _graded(name, float(result.score))[2]
        return Verdict(taken, bool(result.correct), score=score)

    return Scorer(name, rule)


def _takes_a_case(name: str, function: Any) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:
        return False  # Some functions written in C have no signature.
    except TypeError:
        signature = inspect.Signature()
    one, two = (_can_take(signature, count) for count in (1, 2))
    if not (one or two):
        raise UsageError(f"The scorer {name} is no function(answer, expected), nor a function(case). Give one.")
    # Such as `score(case, strict=False)`.
    first = next(iter(signature.parameters.values()))
    return one and (not two or first.name == "case" or first.annotation in (Case, "Case"))


def _can_take(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def _graded(name: str, result: Any) -> tuple[bool, None, float | None]:
    """A `Verdict`'s `correct`, `error` and `score`."""
    # A pair such as (False, "why"), or a grade of 2 out of 5, would count as true.
    is_number = isinstance(result, numbers.Real)
    if isinstance(result, Sized | Awaitable) or (is_number and not 0 <= result <= 1):
        raise ValueError(f"{name} returned {result!r:.60}, not a bool or a number from 0 to 1")
    if is_number and not isinstance(result, numbers.Integral):
        return bool(result == 1), None, float(result)
    return bool(result), None, None
