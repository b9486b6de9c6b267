"""Multiple choice: letter a question's options, and work out which of them its answer means."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ipw._records.note import Note
from ipw.datasets._dataset import Placed, prompt_of
from ipw.datasets._formats.row import Row, Unreadable, text_of
from ipw.datasets._notes import warn
from ipw.errors import UsageError

LETTERS = tuple("ABCDEFGHIJ")
_ASK = "Think step by step. End with a line 'FINAL ANSWER: ' and the letter of the right option."
_LABEL = re.compile(r"[A-Za-z]|[0-9]{1,2}")
_LETTERED = re.compile(r"\(?([A-Ja-j])(?:[.):] *(.*))?", re.S)
_LABELLED = re.compile(r"\A\(?\w[.):] *")
# A column of options is used unasked if more than this part of the first rows' answers point at one.
_JUDGED_ROWS, _MOST_OF_THEM = 1000, 0.8
_MOST_UNSETTLED = 10_000
_OR_WITHOUT = "or ask without options: --choices-column none."


@dataclass(frozen=True, slots=True, kw_only=True)
class MultipleChoice(Placed):
    """A question whose answer is a letter."""


class Options(NamedTuple):
    """A row's options, with the labels that it gives them, if any."""

    texts: list[str]
    labels: list[str]


def multiple_choice(question: Placed, options: Sequence[str], letter: str | None) -> MultipleChoice:
    """The question with its options lettered below it, for the `choice` scorer."""
    if not 2 <= len(options) <= len(LETTERS) or letter not in (None, *LETTERS[: len(options)]):
        raise UsageError(f"{question.place} needs 2 to 10 options, and one of their letters as its answer. Correct it.")
    text = question.text + "\n" + "".join(f"\n{mark}. {option}" for mark, option in zip(LETTERS, options, strict=False))
    return _as_choice(question, text, f"{text}{prompt_of(question).removeprefix(question.text)}\n\n{_ASK}", letter)


def _as_choice(of: Placed, text: str, prompt: str, letter: str | None) -> MultipleChoice:
    return MultipleChoice(
        of.id, text, prompt=prompt, expected=letter, category=of.category, attachment=of.attachment, place=of.place
    )


def options_in(row: Row, column: str) -> Options | None:
    """A list of texts; texts beside their labels, as columns or as records; or a mapping from label to text."""
    try:
        cell = row.nested(column)
    except UsageError:
        return None
    match cell:
        case {"text": list(texts), "label": list(labels)} if len(texts) == len(labels):
            pass
        case dict() if all(_LABEL.fullmatch(str(label)) for label in cell):
            # Parquet gives every row the keys of the longest.
            labels = [label for label, text in cell.items() if text is not None]
            texts = [cell[label] for label in labels]
        case list() if all(isinstance(item, dict) and {"text", "label"} <= item.keys() for item in cell):
            texts, labels = [item["text"] for item in cell], [item["label"] for item in cell]
        case list():
            texts, labels = cell, []
        case _:
            return None
    if len(texts) < 2 or any(isinstance(text, list | dict | bytes | Unreadable) for text in texts):
        return None
    return Options([text_of(text).strip() for text in texts], [text_of(label).strip() for label in labels])


def where_needed(rows: Iterator[tuple[Placed, Options | None]]) -> Iterator[tuple[Placed, Options | None]]:
    """The rows with their options if the answers point at those, and else without: they then stand on their own."""
    for first in rows:
        if first[1]:
            rows = itertools.chain(head := [first, *itertools.islice(rows, _JUDGED_ROWS)], rows)
            yield from rows if _are_needed(head) else ((question, None) for question, _ in rows)
            return
        yield first


def _are_needed(head: list[tuple[Placed, Options | None]]) -> bool:
    ways, unseen = Counter[str](), []
    for question, options in head:
        if options:
            meanings = _meanings(question.expected, options) if question.expected is not None else {}
            # Options that the question letters are of no use to an answer that is a number.
            misled = _lists(question, options.texts) and "as a label" not in meanings and "as its text" not in meanings
            if misled or not all(_LABELLED.sub("", text) in question.text for text in options.texts):
                ways.update(meanings.keys())
                unseen.append(question)
    answered, as_text = sum(question.expected is not None for question in unseen), ways.pop("as its text", 0)
    if (pointing := max(ways.values(), default=0)) > max(as_text, _MOST_OF_THEM * answered):
        return True
    if unseen:
        why = "may be the options' own text" if pointing else "are not the options' letters or positions"
        cause = f"The questions were asked without their options, since the answers {why}."
        warn(Note("options_not_shown", cause, "To show them, name their column with --choices-column."))
    return False


def lettered(rows: Iterable[tuple[Placed, Options | None]]) -> Iterator[Placed]:
    """The questions, with their options. All answers must name theirs in one way, which the rows themselves show.

    A 2 may be the second option, the third, or the one that reads 2. Rows wait until others leave one meaning.
    """
    ways: set[str] | None = None
    waiting: list[tuple[Placed, Options | None, dict[str, int]]] = []
    for question, options in rows:
        if not (options or waiting):
            yield question
            continue
        if options and (count := len(options.texts)) > len(LETTERS):
            raise UsageError(f"{question.place} has {count} options, and the most is 10.\nDrop some, {_OR_WITHOUT}")
        meanings = _meanings(question.expected, options) if options and question.expected is not None else None
        if meanings is not None and not (ways := meanings.keys() & (meanings if ways is None else ways)):
            how = " in the way of the rows above" if meanings else ""
            raise UsageError(
                f"{question.place}: the answer {question.expected!r:.60} names none of its options{how}.\n"
                f"Give all answers as letters, as numbers or as the options' text, {_OR_WITHOUT}"
            )
        waiting.append((question, options, meanings or {}))
        while waiting and len(meant := {at for way, at in waiting[0][2].items() if way in (ways or ())}) < 2:
            question, options, _ = waiting.pop(0)
            yield (
                _with_options(question, options.texts, LETTERS[meant.pop()] if meant else None) if options else question
            )
        if len(waiting) > _MOST_UNSETTLED:
            break
    for question, _, meanings in waiting[:1]:
        either = " or ".join(f"{LETTERS[at]} ({way})" for way, at in meanings.items() if way in (ways or ()))
        raise UsageError(
            f"{question.place}: the answer {question.expected!r:.60} may be {either}, and no other row tells which.\n"
            'Write the answers as letters, or label the options as the answers do: {"1": "first", "2": "second"}.'
        )


def _meanings(answer: str, options: Options) -> dict[str, int]:
    """The option that `answer` names, for each way in which it can be read."""
    texts, labels = options
    if answer in labels:
        return {"as a label": labels.index(answer)}
    meanings = {}
    if found := _LETTERED.fullmatch(answer):
        letter = found[1].upper()
        at = (labels if letter in labels else LETTERS).index(letter)
        if not found[2] or [found[2]] == texts[at : at + 1]:
            meanings["as a label"] = at
    if re.fullmatch("[0-9]{1,2}", answer):
        meanings |= {"counted from 0": int(answer), "counted from 1": int(answer) - 1}
    for spelled in (str.casefold, str):
        if spelled(answer) in (spellings := [*map(spelled, texts)]):
            meanings["as its text"] = spellings.index(spelled(answer))
    return {way: at for way, at in meanings.items() if 0 <= at < len(texts)}


def _lists(question: Placed, texts: Sequence[str]) -> bool:
    marked = zip(LETTERS, texts, strict=False)
    return all(any(f"{mark}{stop} {text}" in question.text for stop in ".):") for mark, text in marked)


def _with_options(question: Placed, texts: Sequence[str], letter: str | None) -> MultipleChoice:
    if _lists(question, texts):
        return _as_choice(question, question.text, prompt_of(question), letter)
    return multiple_choice(question, texts, letter)
