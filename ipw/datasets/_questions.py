"""The questions of one run: checked whole, chosen, and kept on disk so that memory stays flat."""

import dataclasses
import hashlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ipw._names import resolve, suggestion
from ipw._settings.dataset import DatasetSettings
from ipw.datasets import _BUILT_IN, _file
from ipw.datasets._dataset import Dataset, Question
from ipw.errors import UsageError

_IN_ORDER = "SELECT question FROM rows ORDER BY rowid LIMIT ?"
# Each category's questions are spread evenly over the order, so any first part of it is a proportional sample.
_SAMPLED = """SELECT question FROM rows JOIN (
    SELECT rowid AS row, lot AS tie, (row_number() OVER (PARTITION BY category ORDER BY lot) - 0.5)
        / count(*) OVER (PARTITION BY category) AS turn
    FROM rows ORDER BY turn, tie LIMIT ?) ON rows.rowid = row ORDER BY turn, tie"""


class Questions:
    """Iterates over the chosen questions, as often as asked. Attachments are local paths."""

    def __init__(self, settings: DatasetSettings) -> None:
        self.dataset = _dataset(settings)
        self._settings = dataclasses.replace(settings, split=settings.split or next(iter(self.dataset.splits), None))
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE rows (id TEXT PRIMARY KEY, category, lot, question)")
        self._database.execute("CREATE TABLE chosen (question)")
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
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[Question]:
        for (stored,) in self._database.execute("SELECT question FROM chosen ORDER BY rowid"):
            yield Question(*json.loads(stored))

    def close(self) -> None:
        """Delete the copy on disk."""
        self._database.close()

    def _load(self) -> int:
        settings, count = self._settings, 0
        for count, question in enumerate(self.dataset.read(settings), 1):
            lot = hashlib.blake2b(ascii((settings.seed, question.id)).encode(), digest_size=8).digest()
            row = (
                ascii(question.id),
                ascii(question.category),
                lot,
                json.dumps(dataclasses.astuple(question)),
            )
            try:
                self._database.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", row)
            except sqlite3.IntegrityError:
                raise UsageError(f"Question {count} repeats the id {question.id!r}. Give each its own.") from None
        if not count:
            raise UsageError(f"{settings.dataset} has no questions for these settings. Check the file and any filter.")
        return count

    def _choose(self) -> str:
        """Fill `chosen`, and return the fingerprint of what it holds."""
        digest = hashlib.sha256()
        for (stored,) in self._database.execute(_IN_ORDER if self._settings.seed is None else _SAMPLED, [self.count]):
            question = Question(*json.loads(stored))
            digest.update(stored.encode())
            if question.attachment:
                path = self.dataset.fetch(self._settings, question.attachment)
                if not path.is_file():
                    raise UsageError(f"The attachment of question {question.id} is missing. Put it at {path}.")
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
                stored = json.dumps(dataclasses.astuple(dataclasses.replace(question, attachment=str(path))))
            self._database.execute("INSERT INTO chosen VALUES (?)", [stored])
        return digest.hexdigest()


def _dataset(settings: DatasetSettings) -> Dataset:
    name = settings.dataset
    if name in _BUILT_IN:
        dataset: Dataset = resolve("dataset", name, _BUILT_IN)
    elif Path(name).expanduser().is_file():
        dataset = _file.DATASET
    else:
        advice = "Check its path." if "." in name or "/" in name else suggestion(name, _BUILT_IN)
        raise UsageError(f"{name!r} is no built-in dataset and no file. {advice}")
    for setting in ("data_path", "level"):
        if getattr(settings, setting) is not None and setting not in dataset.takes:
            raise UsageError(f"--{setting.replace('_', '-')} does not apply to {name}. Leave it out, or set --dataset.")
    if settings.split and settings.split not in dataset.splits:
        raise UsageError(f"{name} has no split {settings.split!r}. {suggestion(settings.split, dataset.splits)}")
    return dataset
