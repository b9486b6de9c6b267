"""Find a scorer by name, and apply it so that no reply can stop a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ipw._names import name_of, resolve
from ipw.errors import UsageError
from ipw.scoring import _BUILT_IN
from ipw.scoring._case import Case, Verdict, final_answer


@dataclass(frozen=True, slots=True)
class Scorer:
    """A scoring rule, and the name that its verdicts are stored under."""

    name: str
    rule: Callable[[Case], Verdict]

    def verdict(self, question: str, reply: str | None, expected: str | None) -> Verdict:
        """`reply` is None for a query that failed, which makes it wrong."""
        if reply is None:
            return Verdict(None, None if expected is None else False)
        if expected is None:
            return Verdict(final_answer(reply), None)
        try:
            return self.rule(Case(question, reply, expected))
        except Exception as error:
            return Verdict(final_answer(reply), None, f"{type(error).__name__}: {error}")


def find_scorer(given: Any) -> Scorer:
    """A built-in by name, or the user's `function(answer, expected) -> bool`, itself or as module:function."""
    function = resolve("scorer", given, _BUILT_IN) if isinstance(given, str) else given
    if not callable(function):
        raise UsageError(f"The scorer {given!r} is no function. Give function(answer, expected) -> bool.")
    if given in _BUILT_IN:
        return Scorer(given, function)

    def rule(case: Case) -> Verdict:
        answer = final_answer(case.reply)
        return Verdict(answer, bool(function(answer, case.expected)))

    return Scorer(name_of(given), rule)
