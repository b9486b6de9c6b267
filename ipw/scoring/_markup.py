"""Take markdown, LaTeX and typography off a text.

A reply can be megabytes of one repeated character, so every pattern in this package must run in linear time.
"""

import re
import unicodedata

BOX = r"\\(?:boxed|fbox) ?\{"
_BRACE = re.compile(rf"(?P<box>{BOX})|\\.|[{{}}]")
_STYLE = re.compile(r"\\(?:text|math)[a-z]{0,6}\{([^{}]*+)\}")
# In order.
_TYPOGRAPHY = (
    (r"[\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]", ""),
    (r"[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]", " "),
    (
        r"[^\D0-9]|[\uff05\uff08\uff09\uff0b\uff21-\uff3a]|(?<=\d)[\uff0c\uff0e\uff0f](?=\d)",
        lambda found: _in_ascii(found[0]),
    ),
    (r"(?<![\w)] )(?<![\w)])\u2212 (?=\d)", "-"),
    # A long dash that hangs on the word before it is punctuation.
    (r"[\u02d7\u2010-\u2013\u2212\u2796\ufe63\uff0d]|(?<![^\s\d(\[{=$])[\u2014\u2015\ufe58]", "-"),
    (r"[\u2044\u2215]", "/"),
    (r"\u066b", "."),
    (r"\u066c", ","),
)


def _in_ascii(character: str) -> str:
    return str(int(character)) if character.isdecimal() else unicodedata.normalize("NFKC", character)


def as_typed(text: str) -> str:
    """`text` with a keyboard's digits, capitals, minus signs and spaces."""
    for pattern, replacement in () if text.isascii() else _TYPOGRAPHY:
        text = re.sub(pattern, replacement, text)
    return text


def unmarked(text: str) -> str:
    """`text` without markdown's bold, italics and code marks."""
    # The stars of 2**3 are a power.
    text = re.sub(r"(?<![A-Za-z\d)])\*\*|\*\*(?![A-Za-z\d(])|`", "", text).strip()
    wrapped = re.fullmatch(r"(__|[*_])(.+)\1(\.?)", text)
    return wrapped[2] + wrapped[3] if wrapped else text


def unstyled(text: str) -> str:
    r"""`text` without LaTeX's \text, \mathbf and their like."""
    return _STYLE.sub(r"\1", _STYLE.sub(r"\1", text))


def box_end(text: str, start: int) -> int | None:
    """Where the box whose content begins at `start` closes, unless another opens first."""
    depth = 1
    for brace in _BRACE.finditer(text, start):
        if brace["box"]:
            break
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.start()
    return None


def unboxed(text: str) -> str:
    """What the last box in `text` holds, or else `text`."""
    _, *boxes = re.split(BOX, text)
    return boxes[-1][:end].strip() if boxes and (end := box_end(boxes[-1], 0)) else text
