"""What a scorer takes and gives."""

import re
from dataclasses import dataclass

_MARKER = re.compile(r"final[ _]answer[*_ ]*:", re.IGNORECASE)
_MARKS = re.compile(r"\*\*|`")
_WRAPPED = re.compile(r"\A([*_]+)(.+)\1\Z")


@dataclass(frozen=True, slots=True)
class Case:
    """A reply to a question whose answer is known."""

    question: str
    reply: str
    expected: str


@dataclass(frozen=True, slots=True)
class Verdict:
    """`answer` is what was taken from the reply. `correct` is None, with an `error`, where scoring failed."""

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
    lines = (_WRAPPED.sub(r"\2", _MARKS.sub("", line).strip()) for line in rest.splitlines())
    return next(filter(None, lines), "")
