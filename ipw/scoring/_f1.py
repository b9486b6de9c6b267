"""Shared words, as HotpotQA and SQuAD count them."""

import re
import string
from collections import Counter

from ipw.scoring._case import Case, Verdict
from ipw.scoring._statements import final_answer

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ALL_OR_NOTHING = (["yes"], ["no"], ["noanswer"])


def score(case: Case) -> Verdict:
    """The same words without articles and punctuation; token F1 is the partial credit."""
    answer = final_answer(case.reply, truncated=case.truncated)
    given, wanted = _words(answer), _words(case.expected)
    if not answer or given == wanted or given in _ALL_OR_NOTHING or wanted in _ALL_OR_NOTHING:
        correct = bool(answer) and given == wanted
        return Verdict(answer or None, correct, score=float(correct))
    shared = (Counter(given) & Counter(wanted)).total()
    return Verdict(answer, False, score=2 * shared / (len(given) + len(wanted)))


def _words(text: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_PUNCTUATION)).split()
