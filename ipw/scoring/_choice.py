"""The same letter of a multiple-choice question."""

import re

from ipw.scoring._case import Case, Verdict
from ipw.scoring._exact import plain
from ipw.scoring._markup import as_typed, unstyled
from ipw.scoring._statements import Statement, last_statement, own_part

_MOST_CHARACTERS = 20_000
_MARKUP = re.compile(r"[*_`$]|\\[()\[\]]")
_LETTER = r"""(?:(?i:option|choice|letter)\ )?
    (?: [(\["'{]\ ?([A-Ja-j])\ ?[)\]"'}]
      | \b([a-j])(?=\)|\.?\ {0,9}$)
      | \b(?![AI]\ (?!(?:because|since|as|is|or|and|which)\b)[a-z]|I\ (?:DO|CAN|AM))([A-J])
        (?![\w'\u2019+^]|[-.]\w|\ ?(?:[=\u2248+\xd7]|\\(?:approx|c[au]p|cdot|times|[gln]eq?|to)\b)) )"""
# "A or B" and "A, B" pick nothing.
_ONE = rf"{_LETTER}(?!,?\ or\ \(?[A-J]\b|(?:,\ ?|/|,?\ and\ )\(?[A-J](?:[).,]|\ {{0,9}}$|\ (?:or|and)\ ))"
_ENDS_ON_SEVERAL = re.compile(r" or .{0,8}$|\([A-J]\)(?:,|,? and) \([A-J]\)\.?$")
_LEAD = r"[\s:>#-]*+(?:(?:therefore|thus|clearly|indeed|actually|probably|(?:most\ )?likely),?\ )?"
_ANY_LEADING = re.compile(_LEAD + _LETTER, re.X | re.M)
_LEADING = re.compile(_LEAD + _ONE, re.X | re.M)
_HINTS = [
    re.compile(pattern, re.X | re.M)
    for pattern in (
        rf"{_LETTER}\ is\ (?:the\ )?(?:correct|right|best)\b",
        rf"(?i:\b(?:choose|pick|select|go\ with|answer\ is)\ ){_ONE}",
    )
]
# A line that is nothing but a choice: "C", "(C)" or "C. Oslo".
_LINE = re.compile(r"^ {0,9}\(?([A-J])(?:[).:].*)?\s{0,9}$|\A\(?([a-j])[).]?\Z", re.M)
_OPTION = re.compile(r"^\(?([A-J])[).] (.+)$", re.M)


def score(case: Case) -> Verdict:
    """The same letter, from A to J."""
    if not (truth := re.fullmatch(r"\(?([A-J])[).]?", case.expected.strip().upper())):
        raise ValueError(f"The expected answer {case.expected!r:.60} is no letter. Choose another --scorer.")
    letter = _letter_in(case)
    return Verdict(letter, letter == truth[1])


def _letter_in(case: Case) -> str | None:
    reply, options = own_part(case.reply), [(letter, plain(text)) for letter, text in _OPTION.findall(case.question)]

    def names_one(statement: Statement) -> object:
        if statement.mark == "line":
            return re.fullmatch(r"\(?[A-J]\)?\.?", _bare(statement.text[:20]))
        return _ANY_LEADING.match(_bare(statement.text[:300])) or _option_named(options, statement.words)

    if not (statement := last_statement(reply, names_one, truncated=case.truncated)):
        return None if case.truncated else _option_named(options, reply) or _implied(_bare(reply[-_MOST_CHARACTERS:]))
    text = _bare(statement.text[:_MOST_CHARACTERS])
    if named := _option_named(options, statement.words):
        return named
    if found := _LEADING.match(text):
        return "".join(found.groups("")).upper()
    return _implied(text) if statement.mark == "final" else None


def _bare(text: str) -> str:
    return _MARKUP.sub("", unstyled(as_typed(text))).strip()


def _implied(text: str) -> str | None:
    """The letter of a text that states none."""
    for hint in _HINTS:
        if letters := hint.findall(text):
            return "".join(letters[-1]).upper()
    # A list of the options is no choice, so what is left must name one letter alone.
    last_line = text.rpartition("\n")[2]
    for letters in (_LINE.findall(text), re.findall(r"(?<!\w)\(([A-J])\)\.?$|\b[Oo]ption ([A-J])\.?$", last_line)):
        named = {"".join(letter).upper() for letter in letters}
        if len(named) == 1 and not _ENDS_ON_SEVERAL.search(last_line):
            return named.pop()
    return None


def _option_named(options: list[tuple[str, str]], answer: str) -> str | None:
    """The letter of the one option whose text is the answer, unless that is a letter itself."""
    wanted = plain(answer)
    letters = [letter for letter, text in options if text == wanted]
    return letters[0] if len(letters) == 1 and not re.fullmatch(r"\(?[a-j]\)?", wanted) else None
