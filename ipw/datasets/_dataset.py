"""The shape of a question, and of a dataset."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ipw._settings.dataset import DatasetSettings


@dataclass(frozen=True, slots=True)
class Question:
    """One question. `expected` is None where the answer is not known."""

    id: str
    text: str
    # The user's message: the question inside the dataset's own wording.
    prompt: str
    expected: str | None = None
    category: str | None = None
    attachment: str | None = None


@dataclass(frozen=True, slots=True)
class Dataset:
    """A source of questions. `read` gets the settings with `split` filled in."""

    about: str
    read: Callable[[DatasetSettings], Iterable[Question]]
    scorer: str
    tools: tuple[str, ...] = ("calculator",)
    # The first is the default.
    splits: tuple[str, ...] = ()
    # Which of the settings that pick rows apply, besides `split`.
    takes: tuple[str, ...] = ("data_path",)
    # Turns a chosen question's attachment into a local file.
    fetch: Callable[[DatasetSettings, str], Path] = lambda settings, attachment: Path(attachment)
