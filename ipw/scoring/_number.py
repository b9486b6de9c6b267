"""The same number."""

import itertools
import re

from ipw.scoring._case import Case, Verdict, after_marker, boxed, own_part
from ipw.scoring._numerals import Numeral, in_digits, numeral_of, numerals, simplified

_MOST_CHARACTERS = 20_000
# GSM8K's mark is also markdown's fourth heading, as in "#### 2. Add the rest".
_HASHES = re.compile(r"####(?=[ *]{0,9}-?\.?\d)(?![ *]{0,9}\d++[.):] +\S)")
_PHRASE = re.compile(r'(?i:\banswer\*{0,2} is\b(?! not)|(?<!the )\banswer[*"]{0,2}:|<answer>)|^A:', re.M)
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
    if not (given := number_in(case.reply)):
        return Verdict(None, False)
    values = {given.value}
    if given.scale and given.scale in case.question.lower():
        values.add(given.unscaled)
    if given.percent != truth.percent:
        values.add(given.value / 100 if given.percent else given.value * 100)
    return Verdict(given.text, truth.value in values)


def number_in(reply: str) -> Numeral | None:
    """The number that a reply gives as its answer: the one that it marks, else the one that it ends on."""
    reply = own_part(reply)
    marked = after_marker(reply)
    text = reply[-_MOST_CHARACTERS:] if marked is None else marked[:_MOST_CHARACTERS]
    if text.strip().isdecimal():
        return numeral_of(text.strip())
    if box := boxed(text):
        return _stated(simplified(box))
    text = simplified(text)
    if marked is not None:
        return _first_stated(_PARAGRAPH_END.split(text, maxsplit=1)[0])
    for mark in (_HASHES, _PHRASE):
        parts = mark.split(text)
        if len(parts) > 1 and (number := _first_stated(parts[-1], ahead=1)):
            return number
    sentences = [sentence for sentence in _SENTENCE_END.split(text.strip()) if not _FAREWELL.match(sentence)]
    last = next((sentence for sentence in reversed(sentences) if numerals(sentence)), None)
    return _stated(last or in_digits("".join(sentences[-1:])), leading=False)


def _first_stated(text: str, ahead: int = 3) -> Numeral | None:
    """The number in the first of the next `ahead` sentences that has one."""
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if re.search(r"\w", sentence)][:ahead]
    first = next(filter(numerals, sentences), None)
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
    return found[0] if leading and starts else found[-1]


def _results(text: str) -> list[Numeral]:
    """The numbers in `text`, unless they are all parts of one sum, range, list or hedge, such as "3 + 4"."""
    found = numerals(text)
    gaps = [text[left.found.end() : right.found.start()].strip() for left, right in itertools.pairwise(found)]
    return [] if gaps and all(map(_JOINER.fullmatch, gaps)) else found
