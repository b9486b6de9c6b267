"""What a scorer takes and gives, and the ways in which a reply marks its answer.

A reply can be megabytes of one repeated character, so every pattern in this package must run in linear time.
"""

import re
from dataclasses import dataclass

# With a colon anywhere, or as a heading on a line of its own.
_MARKER = re.compile(r"final[ _]answer[*_ ]{0,9}[:\uff1a]|^[#*_ ]{0,9}final answer[*_ \r]{0,9}$", re.I | re.M)
_OPENS_BLOCK = re.compile(r"\s*+(?:```\w*+|\$\$|\\\[)\s*+")
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_BRACE = re.compile(r"\\.|[{}]")
_ANSWERED = re.compile(r"####[ $-]{0,3}\d|\\boxed|answer(?: is|[*_ ]{0,9}:)", re.I)
_NEXT_QUESTION = re.compile(r"(?:\bQuestion|^[ *]{0,9}(?:Q|Problem))\*{0,2}:", re.M)
_STYLE = re.compile(r"\\(?:text|math)[a-z]{0,6}\{([^{}]*+)\}")


@dataclass(frozen=True, slots=True)
class Case:
    """A reply to a question whose answer is known."""

    question: str
    reply: str
    expected: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """`answer` is what was taken from the reply, or None if nothing could be.

    `correct` is None, with an `error`, where scoring failed.
    """

    answer: str | None
    correct: bool | None
    error: str | None = None
    # Partial credit from 0 to 1, where the scorer gives any.
    score: float | None = None


def after_marker(reply: str) -> str | None:
    """All that follows the last FINAL ANSWER marker, in any letter case."""
    parts = _MARKER.split(reply)
    return parts[-1] if len(parts) > 1 else None


def final_answer(reply: str) -> str:
    """The first line that follows the last marker, without markdown; else the whole reply."""
    if (rest := after_marker(reply)) is None:
        return reply.strip()
    lines = (unmarked(line) for line in rest.strip().splitlines() if not _OPENS_BLOCK.fullmatch(line))
    return next(filter(None, lines), "")


def unmarked(text: str) -> str:
    """`text` without markdown's bold, italics and code marks."""
    # The stars of 2**3 are a power.
    text = re.sub(r"(?<![A-Za-z\d)])\*\*|\*\*(?![A-Za-z\d(])|`", "", text).strip()
    wrapped = re.fullmatch(r"(__|[*_])(.+)\1(\.?)", text)
    return wrapped[2] + wrapped[3] if wrapped else text


def unstyled(text: str) -> str:
    r"""`text` without LaTeX's \text, \mathbf and their like."""
    return _STYLE.sub(r"\1", _STYLE.sub(r"\1", text))


def boxed(text: str) -> str | None:
    r"""What the last \boxed{} holds."""
    parts, depth = _BOX.split(text), 1
    for brace in _BRACE.finditer(parts[-1] if len(parts) > 1 else ""):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return parts[-1][: brace.start()].strip()
    return None


def own_part(reply: str) -> str:
    """`reply` without the further questions that a base model invents once it has answered."""
    answered = _ANSWERED.search(reply)
    invented = answered and _NEXT_QUESTION.search(reply, answered.end())
    return reply[: invented.start()] if invented else reply
