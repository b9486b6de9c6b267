"""The questions of one run: checked whole, chosen, and kept on disk so that memory stays flat."""

import dataclasses
import hashlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ipw._names import suggestion
from ipw._parts import resolve
from ipw._settings.dataset import DatasetSettings
from ipw.datasets import _BUILT_IN
from ipw.datasets._dataset import Dataset, Question
from ipw.datasets._file import from_file
from ipw.errors import UsageError

_MOST_QUESTION_BYTES = 1_000_000
_MOST_ATTACHMENT_BYTES = 100_000_000
_PARTICULAR = ("data_path", "level", "encoding", "sheet", "question_column", "answer_column", "id_column")

_IN_ORDER = "SELECT rowid FROM rows ORDER BY rowid LIMIT ?"
# Each category's questions are spread evenly over the order, so any first part of it is a proportional sample.
# Each category starts at a random phase, or else a small one would never come early.
_SAMPLED = """SELECT rowid FROM rows ORDER BY
    (row_number() OVER (PARTITION BY category ORDER BY lot) - phase) / count(*) OVER (PARTITION BY category), lot
    LIMIT ?"""
_CHOSEN = "SELECT row, question, place, path FROM chosen CROSS JOIN rows ON rows.rowid = row ORDER BY chosen.rowid"


class Questions:
    """Iterates over the chosen questions, as often as asked. Attachments are local paths."""

    def __init__(self, settings: DatasetSettings) -> None:
        self.dataset = _dataset(settings)
        self._settings = dataclasses.replace(settings, split=settings.split or next(iter(self.dataset.splits), None))
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE rows (id TEXT UNIQUE, category, lot, phase, place, question, path)")
        try:
            available = self._load()
            self.count = min(available, settings.max_queries or available)
            # What the run stores about its questions.
            self.facts: dict[str, Any] = {
                "name": settings.dataset,
                "split": self._settings.split,
                "available": available,
                "count": self.count,
                "selection": "all" if self.count == available else "first" if settings.seed is None else "sample",
                "fingerprint": self._choose(),
            }
            if self._database.execute("SELECT 1 FROM rows WHERE path NOT NULL LIMIT 1").fetchone():
                tools = dict.fromkeys([*self.dataset.tools, "read_file", "python"])
                self.dataset = dataclasses.replace(self.dataset, tools=tuple(tools))
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[Question]:
        for _, stored, _, path in self._database.execute(_CHOSEN):
            id, text, prompt, expected, category, _ = json.loads(stored)
            yield Question(id, text, prompt, expected, category, path and json.loads(path))

    def close(self) -> None:
        """Delete the copy on disk."""
        self._database.close()

    def _load(self) -> int:
        settings, count = self._settings, 0
        for count, question in enumerate(self.dataset.read(settings), 1):
            place, id, category = question.place or f"Question {count}", question.id, question.category
            fields = [id, question.text, question.prompt, question.expected, category, question.attachment]
            _check_text(place, question)
            # A file's name need not be valid Unicode, which SQLite demands.
            row = (id, category, self._lot(id), self._lot([category]), json.dumps(place), json.dumps(fields))
            try:
                self._database.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, NULL)", row)
            except sqlite3.IntegrityError:
                (first,) = self._database.execute("SELECT place FROM rows WHERE id = ?", [id]).fetchone()
                first = json.loads(first).rpartition(", ")[2]
                raise UsageError(f"{place} repeats the id {id!r:.80} of {first}. Give each question its own.") from None
        if not count:
            raise UsageError(f"{settings.dataset} has no questions for these settings. Check the file and any filter.")
        return count

    def _lot(self, name: object) -> float:
        """A number from 0 to 1 that the seed and `name` fix."""
        if (seed := self._settings.seed) is None:
            return 0
        return int.from_bytes(hashlib.blake2b(ascii((seed, name)).encode(), digest_size=6).digest()) / 2**48

    def _choose(self) -> str:
        """Fill `chosen`, and return the fingerprint of what it holds."""
        self._database.execute("CREATE TABLE chosen (row INTEGER)")
        order = _IN_ORDER if self._settings.seed is None else _SAMPLED
        self._database.execute(f"INSERT INTO chosen {order}", [self.count])
        digest = hashlib.sha256()
        for row, stored, place, _ in self._database.execute(_CHOSEN):
            digest.update(stored.encode())
            id, *_, attachment = json.loads(stored)
            if attachment:
                path = self.dataset.fetch(self._settings, attachment)
                digest.update(_attachment_digest(path, f"{json.loads(place)}: the attachment of question {id}"))
                self._database.execute("UPDATE rows SET path = ? WHERE rowid = ?", [json.dumps(str(path)), row])
        return digest.hexdigest()


def _check_text(place: str, question: Question) -> None:
    parts = {"question": question.text, "answer": question.expected, "id": question.id, "category": question.category}
    try:
        question.prompt.encode()
        long = [name for name, text in parts.items() if text and len(text.encode()) > _MOST_QUESTION_BYTES]
    except UnicodeEncodeError as error:
        raise UsageError(f"{place} holds half of a character, {error.object[error.start]!a}. Delete it.") from None
    if long:
        raise UsageError(f"{place}: the {long[0]} is longer than 1 MB, the limit. Shorten it, or use an attachment.")


def _attachment_digest(path: Path, what: str) -> bytes:
    try:
        if not path.is_file():
            raise UsageError(f"{what} is missing. Put it at {path}.")
        if path.stat().st_size > _MOST_ATTACHMENT_BYTES:
            raise UsageError(f"{what}, {path.name}, is larger than 100 MB, the limit. Attach a part of it.")
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise UsageError(f"{what} cannot be read: {error.strerror}. Check {path!s:.200}.") from error


def _dataset(settings: DatasetSettings) -> Dataset:
    name = settings.dataset
    if name in _BUILT_IN:
        dataset: Dataset = resolve("dataset", name)
    elif name.startswith("hf:"):
        from ipw.datasets._hf import from_hub

        dataset = from_hub(settings)
    elif (path := Path(name).expanduser()).is_file():
        dataset = from_file(path)
    elif path.is_dir():
        raise UsageError(f"{name} is a folder. Name a file in it, or a built-in dataset with --data-path {name}.")
    else:
        advice = "Check its path, or write hf:ORG/NAME." if "." in name or "/" in name else suggestion(name, _BUILT_IN)
        raise UsageError(f"{name!r} is no built-in dataset and no file. {advice}")
    for setting in _PARTICULAR:
        if getattr(settings, setting) is not None and setting not in dataset.takes:
            raise UsageError(f"--{setting.replace('_', '-')} does not apply to {name}. Leave it out, or set --dataset.")
    if settings.split and settings.split not in dataset.splits:
        raise UsageError(f"{name} has no split {settings.split!r}. {suggestion(settings.split, dataset.splits)}")
    return dataset
