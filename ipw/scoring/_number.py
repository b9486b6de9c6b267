"""The same number."""

import itertools
import re

from ipw.scoring._case import Case, Verdict
from ipw.scoring._numerals import EXPRESSION, Numeral, in_digits, numeral_of, numerals, simplified
from ipw.scoring._statements import Statement, last_statement, own_part

_MOST_CHARACTERS = 20_000
_BOLD = re.compile(r"\*\*([^*\n]++)\*\*")
_ASIDE = re.compile(r"\([^()]*+\)")
_EQUALS = re.compile(r"[=\u2248]|\\approx|\b(?:equals|is|gives)\b")
_JOINER = re.compile(r"[-+*x/:,\xf7]|\\div|or|to|plus|minus|times|(?:multiplied|divided) by")
_FAREWELL = re.compile(r"\s*+(?:Let me know|I hope|Feel free|Would you like)")
_PARAGRAPH_END = re.compile(r"(?<=[\w.!])\r?\n\r?\n")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")


def score(case: Case) -> Verdict:
    """The same number, however it is written."""
    if not (truth := numeral_of(case.expected)):
        raise ValueError(f"The expected answer {case.expected!r:.60} is no number. Choose another --scorer.")
    if not (given := number_in(case)):
        return Verdict(None, False)
    values = {given.value}
    if given.scale and given.scale in case.question.lower():
        values.add(given.unscaled)
    if given.percent != truth.percent:
        values.add(given.value / 100 if given.percent else given.value * 100)
    return Verdict(given.text, truth.value in values)


def number_in(case: Case) -> Numeral | None:
    """The number that a reply gives as its answer: the one that it states, else the one that it ends on."""
    reply = own_part(case.reply)
    if statement := last_statement(reply, _is_numeric, truncated=case.truncated):
        text = simplified(statement.text[:_MOST_CHARACTERS])
        if statement.mark == "box":
            return _stated(re.sub(r"\A- +", "-", text if numerals(text) else in_digits(text)))
        if statement.mark == "final" and not case.truncated:
            return _first_stated(_PARAGRAPH_END.split(text, maxsplit=1)[0])
        return _first_stated(text, ahead=1)
    if case.truncated:
        return None
    text = simplified(reply[-_MOST_CHARACTERS:]).strip()
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if not _FAREWELL.match(sentence)]
    last = next((each for each in reversed(sentences) if numerals(each) or EXPRESSION in each), None)
    return _stated(last or in_digits("".join(sentences[-1:])), leading=False)


def _is_numeric(statement: Statement) -> bool:
    """A range or a root is, too: it gives no number, but takes the place of an earlier one."""
    if statement.mark == "line":
        return len(statement.text) < 100 and bool(numeral_of(statement.text.strip("*_").removesuffix(".").strip("*_")))
    first = "".join(_sentences(simplified(statement.text[:300]))[:1])
    return statement.mark != "pick" and bool("\u03c0" in first or numerals(first) or numerals(in_digits(first)))


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if re.search(r"\w", sentence)]


def _first_stated(text: str, ahead: int = 3) -> Numeral | None:
    """The number in the first of the next `ahead` sentences that has one."""
    sentences = _sentences(text)[:ahead]
    first = next((each for each in sentences if numerals(each) or EXPRESSION in each), None)
    return _stated(first or in_digits("".join(sentences[:1])))


def _stated(sentence: str, *, leading: bool = True) -> Numeral | None:
    """The number that one sentence asserts. With `leading`, one at its very start outranks those after it."""
    if numerals(outside := _ASIDE.sub("", sentence)):
        sentence = outside
    if bold := [part for part in _BOLD.findall(sentence) if _results(part) and not part.endswith(":")]:
        sentence, leading = bold[-1], True
    if "=" in sentence or any(numerals(side) and not _results(side) for side in _EQUALS.split(sentence)):
        sentence, leading = next(filter(_results, reversed(_EQUALS.split(sentence))), ""), True
    if not (found := _results(sentence)):
        return None
    starts = not re.search(r"[^\W_]", re.sub("about|approximately|approx", "", sentence[: found[0].found.start()]))
    if leading and starts:
        return found[0]
    return None if EXPRESSION in sentence[found[-1].found.end() :] else found[-1]


def _results(text: str) -> list[Numeral]:
    """The numbers in `text`, unless they are all parts of one sum, range, list or hedge, such as "3 + 4"."""
    found = numerals(text)
    gaps = [text[left.found.end() : right.found.start()].strip() for left, right in itertools.pairwise(found)]
    return [] if gaps and all(map(_JOINER.fullmatch, gaps)) else found
