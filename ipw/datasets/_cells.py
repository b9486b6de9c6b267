"""Verdicts and amounts, as people and spreadsheets write them in a table."""

import math
import re
from collections.abc import Sequence

from ipw.datasets._formats.row import Row, SemicolonCells
from ipw.errors import UsageError

# A spreadsheet saves a truth value in its own language.
_RIGHT = "true t yes y correct c right pass passed wahr vrai verdadero verdadeiro vero waar sant prawda"
_WRONG = "false f no n incorrect i wrong fail failed falsch faux falso onwaar falskt fałsz"
_WORDS = dict.fromkeys(_RIGHT.split(), 1.0) | dict.fromkeys(_WRONG.split(), 0.0)
_UNKNOWN = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-"])
_DRESS = re.compile(r"^(?:us)?\$|^usd|(?:\$|usd|j)$|['\u2019]")
_NUMBER = r"\+?(?=.?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+)(?:[{1}]\d*)?(?:e[-+]?\d+)?"
# With a decimal point, and with a decimal comma.
_FORMS = re.compile(_NUMBER.format(",", ".")), re.compile(_NUMBER.format(".", ","))


def score_of(row: Row, column: str) -> float | None:
    """A verdict from 0 to 1, or None where there is none."""
    if (word := (row.optional(column) or "").strip().casefold()) in _UNKNOWN:
        return None
    try:
        score = _WORDS[word] if word in _WORDS else float(word.replace(",", "."))
    except ValueError:
        score = math.nan
    if not 0 <= score <= 1:
        raise UsageError(f"{row.place}: {word!r:.40} is no verdict. Write true or false, 1 or 0, or leave it empty.")
    return score


def amounts_of(rows: Sequence[Row], column: str) -> list[float]:
    """A column of numbers of 0 or more, with NaN for unknown. The whole column tells which mark is the decimal one."""
    texts = ["".join((row.optional(column) or "").casefold().split()) for row in rows]
    # An accountant's format shows zero as a dash.
    bare = {
        text: "0" if text == "$-" else _DRESS.sub("", text) for text in dict.fromkeys(texts) if text not in _UNKNOWN
    }

    def refusal(text: str, why: str) -> UsageError:
        place = rows[texts.index(text)].place
        return UsageError(f"{place}: {text!r:.40} under {column!r} {why}. Write it as 1234.5, or leave it empty.")

    no_point, no_comma = (next((t for t, own in bare.items() if not form.fullmatch(own)), None) for form in _FORMS)
    if no_point and no_comma:
        if wrong := next((t for t, own in bare.items() if not any(form.fullmatch(own) for form in _FORMS)), None):
            raise refusal(wrong, "is no number of 0 or more")
        raise refusal(no_point, f"has another decimal mark than {no_comma!r:.40}")
    if not (no_point or no_comma):
        marks = ",." if rows and isinstance(rows[0].cells, SemicolonCells) else ","
        if either := next((text for text in bare if any(mark in text for mark in marks)), None):
            raise refusal(either, "may have a decimal mark or a mark for thousands")
    plain = str.maketrans(",", ".", ".") if no_point else str.maketrans("", "", ",")
    values = {text: float(own.translate(plain)) for text, own in bare.items()}
    if huge := next((text for text, value in values.items() if value > 1e30), None):
        raise refusal(huge, "is too large")
    return [values.get(text, math.nan) for text in texts]
