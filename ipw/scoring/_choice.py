"""The same letter of a multiple-choice question."""

import re

from ipw.scoring._case import Case, Verdict, after_marker, boxed, final_answer, own_part, unstyled
from ipw.scoring._exact import plain

_MOST_CHARACTERS = 20_000
_MARKUP = re.compile(r"[*_`$]|\\[()\[\]]")
_LETTER = r"""(?:(?i:option|choice|letter)\ )?
    (?: [(\["'{]\ ?([A-Ja-j])\ ?[)\]"'}]
      | \b([a-j])(?=\)|\.?\ {0,9}$)
      | \b(?![AI]\ (?!(?:because|since|as|is|or|and|which)\b)[a-z]|I\ (?:DO|CAN|AM))([A-J])(?![\w'\u2019+]|[-.]\w) )"""
# "A or B" and "A, B" pick nothing.
_ONE = rf"{_LETTER}(?!,?\ or\ \(?[A-J]\b|(?:,\ ?|/|,?\ and\ )\(?[A-J](?:[).,]|\ {{0,9}}$|\ (?:or|and)\ ))"
_ENDS_ON_SEVERAL = re.compile(r" or .{0,8}$|\([A-J]\)(?:,|,? and) \([A-J]\)\.?$")
_LEADING = re.compile(rf"[\s:>#-]*+{_ONE}", re.X | re.M)
_ANSWER = r"(?:answer|(?:correct|best|right)\ (?:option|choice))"
_PHRASES = [
    re.compile(pattern, re.X | re.M)
    for pattern in (
        rf"(?i:\b{_ANSWER}(?:\ is|\ would\ be|[\ \"]?:|>))[\s:-]{{0,9}}{_ONE}",
        rf"{_LETTER}\ is\ (?:the\ )?(?:correct|right|best)\b",
        rf"(?i:\b(?:choose|pick|select|go\ with)\ ){_ONE}",
    )
]
# A line that is nothing but a choice: "C", "(C)" or "C. Oslo".
_LINE = re.compile(r"^ {0,9}\(?([A-J])(?:[).:].*)?\s{0,9}$|\A\(?([a-j])[).]?\Z", re.M)
_OPTION = re.compile(r"^\(?([A-J])[).] (.+)$", re.M)


def score(case: Case) -> Verdict:
    """The same letter, from A to J."""
    if not (truth := re.fullmatch(r"\(?([A-J])[).]?", case.expected.strip().upper())):
        raise ValueError(f"The expected answer {case.expected!r:.60} is no letter. Choose another --scorer.")
    reply = own_part(case.reply)
    letter = _option_named(case.question, final_answer(reply)) or _letter_in(reply)
    return Verdict(letter, letter == truth[1])


def _letter_in(reply: str) -> str | None:
    marked = after_marker(reply)
    text = reply[-_MOST_CHARACTERS:] if marked is None else marked[:_MOST_CHARACTERS]
    box = boxed(text)
    text = _MARKUP.sub("", unstyled(text)).strip()
    for direct in (box and unstyled(box), marked and text):
        if direct and (found := _LEADING.match(direct)):
            return "".join(found.groups("")).upper()
    for phrase in _PHRASES:
        if letters := phrase.findall(text):
            return "".join(letters[-1]).upper()
    # A list of the options is no choice, so what is left must name one letter alone.
    last_line = text.rpartition("\n")[2]
    for letters in (_LINE.findall(text), re.findall(r"(?<!\w)\(([A-J])\)\.?$|\b[Oo]ption ([A-J])\.?$", last_line)):
        named = {"".join(letter).upper() for letter in letters}
        if len(named) == 1 and not _ENDS_ON_SEVERAL.search(last_line):
            return named.pop()
    return None


def _option_named(question: str, answer: str) -> str | None:
    """The letter of the one option whose text is the answer, unless that is a letter itself."""
    wanted = plain(answer)
    letters = [letter for letter, text in _OPTION.findall(question) if plain(text) == wanted]
    return letters[0] if len(letters) == 1 and not re.fullmatch(r"\(?[a-j]\)?", wanted) else None
