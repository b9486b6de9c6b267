"""The default for a user's file."""

import re

from ipw.scoring import _exact, _number
from ipw.scoring._case import Case, Verdict
from ipw.scoring._numerals import numeral_of


def score(case: Case) -> Verdict:
    """number where the truth is a number, else exact."""
    as_text = _exact.score(case)
    if as_text.correct or not numeral_of(case.expected):
        return as_text
    if re.match(r"0\d", case.expected):
        # A code such as 007 is found like a number, but its zeros count.
        given = _number.number_in(case)
        return Verdict(given.text, given.text == case.expected) if given else Verdict(None, False)
    return _number.score(case)
