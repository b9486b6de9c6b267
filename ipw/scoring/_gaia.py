"""GAIA's official rule. Its quirks are kept, so that results are comparable."""

import math
import re
import string

from ipw.scoring._case import Case, Verdict
from ipw.scoring._statements import final_answer


def score(case: Case) -> Verdict:
    """GAIA's official rule."""
    answer = final_answer(case.reply, truncated=case.truncated)
    return Verdict(answer or None, bool(answer or not case.truncated) and matches(answer, case.expected))


def matches(answer: str, truth: str) -> bool:
    """The truth alone picks the rule: number, list or text."""
    if _parsed(truth) is not None or not re.search("[,;]", truth):
        return _same(answer, truth, ignored=string.punctuation)
    answers, truths = re.split("[,;]", answer), re.split("[,;]", truth)
    return len(answers) == len(truths) and all(_same(a, t, ignored="") for a, t in zip(answers, truths, strict=True))


def _same(answer: str, truth: str, ignored: str) -> bool:
    if (wanted := _parsed(truth)) is not None:
        given = _parsed(re.sub("[$%,]", "", answer))
        return (math.inf if given is None else given) == wanted
    plain = [re.sub(r"\s", "", text).lower().translate(str.maketrans("", "", ignored)) for text in (answer, truth)]
    return plain[0] == plain[1]


def _parsed(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
