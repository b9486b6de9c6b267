"""The shape of a question, and of a dataset."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ipw._settings.dataset import DatasetSettings
from ipw.errors import UsageError

LETTERS = tuple("ABCDEFGHIJ")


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
    # Its file and row, for a message. It is no part of the fingerprint.
    place: str = ""


@dataclass(frozen=True, slots=True)
class Dataset:
    """A source of questions. `read` gets the settings with `split` filled in."""

    about: str
    read: Callable[[DatasetSettings], Iterable[Question]]
    scorer: str
    tools: tuple[str, ...] = ("calculator",)
    # The first is the default.
    splits: tuple[str, ...] = ()
    # Where its answers are published, as ORG/NAME or another part of an address. The web tools refuse these.
    answers_at: tuple[str, ...] = ()
    # Which of the settings that find and pick rows apply, besides `split`.
    takes: tuple[str, ...] = ("data_path", "encoding", "sheet")
    # Turns a chosen question's attachment into a local file.
    fetch: Callable[[DatasetSettings, str], Path] = lambda settings, attachment: Path(attachment)


def multiple_choice(
    id: str, text: str, options: Sequence[str], letter: str, category: str | None, place: str
) -> Question:
    """A question with its options lettered below it, for the `choice` scorer."""
    if not 2 <= len(options) <= len(LETTERS) or letter not in LETTERS[: len(options)]:
        raise UsageError(f"{place} needs 2 to 10 options, and one of their letters as its answer. Correct it.")
    text += "\n" + "".join(f"\n{mark}. {option}" for mark, option in zip(LETTERS, options, strict=False))
    prompt = f"{text}\n\nThink step by step. End with a line 'FINAL ANSWER: ' and the letter of the right option."
    return Question(id, text, prompt, letter, category, place=place)
