"""The shape of a question, and of a dataset."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import PurePath
from typing import Any


@dataclass(frozen=True, slots=True)
class Question:
    """One question. `expected` is None where the answer is not known."""

    id: str
    text: str
    _: KW_ONLY
    expected: str | None = None
    # The user's message. By default the text, with the name of any attachment below it.
    prompt: str = ""
    category: str | None = None
    # A file's path, or whatever the dataset's `fetch` turns into one.
    attachment: str | None = None


def prompt_of(question: Question) -> str:
    """The user's message."""
    named = question.attachment and f"{question.text}\n\nAttached file: {PurePath(question.attachment).name}"
    return question.prompt or named or question.text


def _as_it_is(attachment: str) -> str:
    return attachment


@dataclass(frozen=True, slots=True, kw_only=True)
class Placed(Question):
    """A question from a file. Its place there is for messages, and no part of the fingerprint."""

    place: str


@dataclass(frozen=True, slots=True)
class Dataset:
    """A source of questions. `read` and `fetch` get, by keyword, those settings that they name, such as `split`."""

    about: str
    read: Callable[..., Iterable[Question]]
    _: KW_ONLY
    # The defaults of --scorer and --tool: names, module:attribute or functions.
    scorer: str | Callable[..., object] = "auto"
    tools: tuple[Any, ...] = ("calculator",)
    # The first is the default.
    splits: Sequence[str] = ()
    # Where its answers are published, as ORG/NAME or another part of an address. The web tools refuse these.
    answers_at: Sequence[str] = ()
    # Turns a chosen question's attachment, its first argument, into a local file.
    fetch: Callable[..., str | os.PathLike[str]] = _as_it_is

    def __post_init__(self) -> None:
        for field in ("tools", "splits", "answers_at"):
            # ("test") is one name, not four letters.
            given = getattr(self, field)
            object.__setattr__(self, field, tuple(given) if isinstance(given, list | tuple) else (given,))
