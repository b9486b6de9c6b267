"""The same number."""

import re
from fractions import Fraction

from ipw.scoring._case import Case, Verdict, after_marker

_NUMBER = re.compile(r"(?:(?<![\w)])-)?\$?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,1000}|(?<![\w.])(?=\.\d))(?:\.\d{1,1000})?")
_INVENTED = re.compile(r"\n\s*(?:Question|Q):")


def score(case: Case) -> Verdict:
    """The same number, however it is written."""
    own = _INVENTED.split(case.reply)[0]
    marked = own.rpartition("####")[2] if "####" in own else after_marker(own)
    numbers = _NUMBER.findall(marked or "")[:1] or _NUMBER.findall(own)[-1:]
    if not numbers:
        return Verdict(None, False)
    return Verdict(_digits(numbers[0]), value_of(numbers[0]) == value_of(case.expected))


def value_of(text: str) -> Fraction | None:
    """The number that `text` is, if it is one."""
    return Fraction(_digits(text.strip())) if _NUMBER.fullmatch(text.strip()) else None


def _digits(number: str) -> str:
    return number.replace(",", "").replace("$", "")
