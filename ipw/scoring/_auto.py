"""The default for a user's file."""

from ipw.scoring import _exact, _number
from ipw.scoring._case import Case, Verdict


def score(case: Case) -> Verdict:
    """number where the truth is a number, else exact."""
    return (_exact if _number.value_of(case.expected) is None else _number).score(case)
