"""The same text."""

import re
import unicodedata

from ipw.scoring._case import Case, Verdict, after_marker, boxed, final_answer, unmarked, unstyled

_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def score(case: Case) -> Verdict:
    """The same text, but for letter case, spacing, markup, quotes and a closing full stop."""
    whole = after_marker(case.reply) if "\n" in case.expected.strip() else None
    answer = final_answer(case.reply) if whole is None else whole.strip()
    return Verdict(answer or None, bool(answer) and plain(answer) == plain(case.expected))


def plain(text: str) -> str:
    """What is left of `text` to compare."""
    if re.match(r"(?:\$\$?|\\[(\[])? ?\\boxed", text):
        text = boxed(text) or text
    text = " ".join(unicodedata.normalize("NFC", unmarked(unstyled(text))).casefold().translate(_QUOTES).split())
    quoted = re.fullmatch(r"([\"'])(.+)\1\.?", text)
    return (quoted[2] if quoted else text).removesuffix(".")
