"""What a scorer takes and gives."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Case:
    """A reply to a question whose answer is known."""

    question: str
    reply: str
    expected: str
    # The reply was cut at the token cap. It comes without its unfinished end, and only a stated answer may count.
    truncated: bool = False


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
