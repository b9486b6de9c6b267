"""Take questions from a dataset's own code, and let through only those that can be asked and stored."""

import contextlib
import datetime
import numbers
import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ipw.datasets._dataset import Placed, Question, prompt_of
from ipw.datasets._formats.row import text_of
from ipw.errors import IpwError, UsageError

_CALLERS = (str(Path(__file__).parent), contextlib.__file__)
_MOST_BYTES = 1_000_000
_FIELDS = ("id", "text", "prompt", "expected", "category", "attachment")
_LIMITED = {"text": "question", "expected": "answer", "id": "id", "category": "category"}

# The values of `_FIELDS`. The fingerprint is taken of these, in this order.
Fields = list[str | None]


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """Word whatever the code of the dataset `name` raises as one message, with its line."""
    try:
        yield
    except IpwError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        # The first beyond the code that called it.
        frame = next((each for each in frames if not each.filename.startswith(_CALLERS)), frames[-1])
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:500].rstrip('.')}"
        raise UsageError(
            f"The dataset {name} failed: {cause}.\nSee {frame.filename}, line {frame.lineno}, or check its data."
        ) from error


def checked(name: str, read: Callable[[], object]) -> Iterator[tuple[Question, str, Fields]]:
    """Each question that `read` gives, with its place and its fields as text."""
    with explained(name):
        if not isinstance(questions := read(), Iterable):
            raise UsageError(f"The read of {name} gave a {type(questions).__name__}. Make it yield each Question.")
        for number, question in enumerate(questions, 1):
            place = question.place if isinstance(question, Placed) else f"{name}, question {number}"
            if not isinstance(question, Question):
                raise UsageError(f"{place} is {question!r:.60}. Yield an ipw.datasets.Question(id=..., text=...).")
            values = question.id, question.text, prompt_of(question), question.expected, question.category
            fields = [*values, question.attachment]
            if not (isinstance(question, Placed) and _is_plain(fields)):
                fields = [_text(place, *each) for each in zip(_FIELDS, fields, strict=True)]
            yield question, place, fields


def _is_plain(fields: Fields) -> bool:
    """Short ASCII text, as most rows of a large file are, needs no closer look."""
    for text in fields:
        if text is not None and not (type(text) is str and text.isascii() and 0 < len(text) <= _MOST_BYTES):
            return False
    return True


def _text(place: str, field: str, value: object) -> str | None:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str | numbers.Number | datetime.date | None):
        raise UsageError(f"{place}: {field} is {value!r:.60}, which is not one text. Make it a str or a number.")
    # The empty string first, so that a subclass, such as an enum's member, gives its plain text.
    if not (text := "".join(["", text_of(value)])).strip():
        if field in ("id", "text", "prompt"):
            raise UsageError(f"{place} has no {field}. Give it one.")
        return None
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise UsageError(f"{place} holds half of a character, {error.object[error.start]!a}. Delete it.") from None
    if size > _MOST_BYTES and field in _LIMITED:
        raise UsageError(
            f"{place}: the {_LIMITED[field]} is longer than 1 MB, the limit. Shorten it, or use an attachment."
        )
    return text
