"""A user's own file of questions, and which of its columns holds what."""

import dataclasses
import functools
import json
import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._formats.row import Row, key_of
from ipw.errors import UsageError

_log = logging.getLogger("ipw")

# For each role, the usual names, then those that count only where none of the usual ones is there.
_NAMES = {
    "question": ("question questions questiontext prompt prompts query problem", "input instruction task text q"),
    "answer": (
        "answer answers finalanswer correctanswer expected expectedanswer expectedoutput gold goldanswer goldenanswers "
        "groundtruth truth referenceanswer target",
        "reference solution ideal label output a",
    ),
    "id": ("id", "questionid queryid taskid uniqueid qid uid"),
    "category": ("category", "subject topic"),
    "attachment": ("attachment", "filename"),
}
_WITH_FLAGS = ("question", "answer", "id")
_MOST_SPELLINGS = 10_000


def from_file(path: Path) -> Dataset:
    """The dataset in a local file. Attachments are named from its folder."""
    return Dataset(
        "Your own questions.",
        lambda settings: questions_in([path], settings),
        scorer="auto",
        takes=("encoding", "sheet", *(f"{role}_column" for role in _WITH_FLAGS)),
        fetch=lambda settings, attachment: _beside(path, attachment),
    )


def _beside(questions: Path, attachment: str) -> Path:
    path = questions.parent.resolve() / attachment
    # In the hub's cache, the questions and their attachments are all links into one other folder.
    target, folders = Path(os.path.realpath(path)), (questions.parent.resolve(), questions.resolve().parent)
    if not any(map(target.is_relative_to, folders)) or target == questions.resolve():
        raise UsageError(
            f"{attachment!r} cannot be attached: it is a link to {target}.\n"
            "Put the file itself in or below the folder of the questions."
        )
    return path


def questions_in(paths: Iterable[Path], settings: DatasetSettings) -> Iterator[Question]:
    """The questions of files that are parts of one table."""
    named = {role: name for role in _WITH_FLAGS if (name := getattr(settings, f"{role}_column"))}
    wanted = [name for role in _WITH_FLAGS for name in ([named[role]] if role in named else _usual(role))]
    if "answer" in named and named["answer"] == named.get("question"):
        raise UsageError("--question-column and --answer-column name the same column. Give each its own.")
    found: dict[str, str | None] = {}
    spellings: dict[str, str] = {}

    # The rows of a JSON file need not all have the same keys.
    @functools.lru_cache(64)
    def roles_of(columns: tuple[str, ...]) -> dict[str, str]:
        roles = _roles(columns, named, settings.dataset)
        found.update(dict.fromkeys(filter(None, columns)) | found | {name: role for role, name in roles.items()})
        return roles

    rows = (row for path in paths for row in read_rows(path, settings, wanted))
    for number, row in enumerate(rows, 1):
        if "question" not in (roles := roles_of(tuple(row.cells))):
            if number > 1:
                raise UsageError(f"{row.place} has no question. Add one, or delete the row.")
            raise _no_column(settings.dataset, "question", named, row.cells)
        yield _question(row, roles, number, settings, spellings)
    for role in named.keys() - found.values() if found else ():
        raise _no_column(settings.dataset, role, named, found)
    if unused := ", ".join(name for name, role in found.items() if not role):
        advice = "" if "answer" in found.values() else " If one holds the answers, name it with --answer-column."
        _log.info("Columns that are not used: %.200s.%s", unused, advice)


def _usual(role: str) -> list[str]:
    return " ".join(_NAMES[role]).split()


def _roles(columns: tuple[str, ...], named: dict[str, str], file: str) -> dict[str, str]:
    taken, roles = {key_of(name) for name in named.values()}, {}
    for role, tiers in _NAMES.items():
        if named.get(role) in columns:
            roles[role] = named[role]
            continue
        for keys in [{key_of(named[role])}] if role in named else [set(tier.split()) - taken for tier in tiers]:
            matches = [column for column in columns if key_of(column) in keys]
            if len(matches) > 1 and role in _WITH_FLAGS:
                raise UsageError(
                    f"{file} has several columns that could hold the {role}: {', '.join(matches)}.\n"
                    f"Name one with --{role}-column."
                )
            if matches:
                roles[role] = matches[0]
                break
    return roles


def _no_column(place: str, role: str, named: dict[str, str], columns: Iterable[str]) -> UsageError:
    lacks = f"column {named[role]!r}" if role in named else f"{role} column"
    return UsageError(
        f"{place} has no {lacks} (found: {', '.join(filter(None, columns)):.200}).\n"
        f"Name it with --{role}-column NAME. A table needs a row of column names above its questions."
    )


def _question(
    row: Row, roles: dict[str, str], number: int, settings: DatasetSettings, spellings: dict[str, str]
) -> Question:
    if isinstance(answers := row.cells.get(roles.get("answer", "")), list | dict) and "answer" in roles:
        row = dataclasses.replace(row, cells=row.cells | {roles["answer"]: _one_answer(answers, settings)})
    text = row.text(roles["question"]).strip()
    id = row.text(roles["id"]).strip() if "id" in roles else str(number)
    expected, category, attachment = (
        (row.optional(roles[role]) or "").strip() or None if role in roles else None
        for role in ("answer", "category", "attachment")
    )
    if category and len(spellings) < _MOST_SPELLINGS:
        # "Maths" and "maths." are one category, under its first spelling.
        category = spellings.setdefault(unicodedata.normalize("NFKC", category).casefold().rstrip("."), category)
    if not attachment:
        return Question(id, text, text, expected, category, place=row.place)
    # A file of questions may come from anyone, and what it attaches is sent to the model.
    path = PureWindowsPath(attachment)
    if path.anchor or ".." in path.parts or path.as_posix() == Path(settings.dataset).name:
        raise UsageError(
            f"{row.place}: {attachment!r} cannot be attached.\n"
            "Put the attachment in or below the folder of the questions, and give its path from there."
        )
    return Question(id, text, f"{text}\n\nAttached file: {path.name}", expected, category, path.as_posix(), row.place)


def _one_answer(answers: list[object] | dict[str, object], settings: DatasetSettings) -> object:
    """A list of one is its item. More may be alternatives or parts, which only the user's own scorer can know."""
    if isinstance(answers, list) and len(answers) < 2:
        return answers[0] if answers else None
    own = callable(settings.scorer) or ":" in str(settings.scorer) or settings.scorer == "judge"
    return json.dumps(answers, ensure_ascii=False, default=str) if own else answers
