"""The same text."""

import unicodedata

from ipw.scoring._case import Case, Verdict, final_answer


def score(case: Case) -> Verdict:
    """The same text, but for letter case, spacing and a closing full stop."""
    answer = final_answer(case.reply)
    return Verdict(answer, _plain(answer) == _plain(case.expected))


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).removesuffix(".")
