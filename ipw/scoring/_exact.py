"""The same text."""

import re
import unicodedata

from ipw.scoring._case import Case, Verdict
from ipw.scoring._markup import as_typed, unboxed, unmarked, unstyled
from ipw.scoring._statements import final_answer, stated_words

_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def score(case: Case) -> Verdict:
    """The same text, but for letter case, spacing, markup, quotes and a closing full stop."""
    answer = final_answer(case.reply, truncated=case.truncated)
    if "\n" in case.expected.strip() and (statement := stated_words(case.reply, truncated=case.truncated)):
        answer = statement.text.strip()
    # The truth itself may read like a statement.
    if not case.truncated and case.reply.strip(" .\n").casefold() == case.expected.strip(" .\n").casefold():
        answer = case.reply.strip()
    return Verdict(answer or None, bool(answer) and plain(answer) == plain(case.expected))


def plain(text: str) -> str:
    """What is left of `text` to compare."""
    if re.match(r"(?:\$\$?|\\[(\[])? ?\\boxed", text):
        text = unboxed(text)
    text = unmarked(unstyled(as_typed(text)))
    text = " ".join(unicodedata.normalize("NFC", text).casefold().translate(_QUOTES).split())
    quoted = re.fullmatch(r"([\"'])(.+)\1\.?", text)
    return (quoted[2] if quoted else text).removesuffix(".")
