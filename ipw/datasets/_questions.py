"""The questions of one run: checked whole, chosen, and kept on disk so that memory stays flat."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import itertools
import json
import logging
import marshal
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ipw._parts import built_in, named_by
from ipw._records.questions import DatasetFacts
from ipw._settings.dataset import DatasetSettings
from ipw.datasets import _checked, _find
from ipw.datasets._choices import MultipleChoice
from ipw.datasets._dataset import Question
from ipw.datasets._notes import keeping_notes
from ipw.errors import UsageError

_MOST_ATTACHMENT_BYTES = 100_000_000
_SECONDS_BETWEEN_NOTES = 3.0

_log = logging.getLogger("ipw")

_IN_ORDER = "SELECT rowid FROM rows ORDER BY rowid"
# Each category's questions are spread evenly over the order, so any first part of it is a proportional sample.
# Each category starts at a random phase, or else a small one would never come early.
_SAMPLED = """SELECT rowid FROM rows ORDER BY
    (row_number() OVER (PARTITION BY category ORDER BY lot) - phase) / count(*) OVER (PARTITION BY category), lot"""
_CHOSEN = "SELECT row, question, place, path FROM chosen CROSS JOIN rows ON rows.rowid = row ORDER BY chosen.rowid"


class Questions:
    """Iterates over the chosen questions, as often as asked. Attachments are local paths.

    `earlier` has the counts of a run before each time that it was extended. Its questions keep their places.
    """

    def __init__(self, settings: DatasetSettings, earlier: Sequence[int] = ()) -> None:
        self._settings, self._earlier = settings, list(earlier)
        with keeping_notes() as notes:
            self._open(settings)
        if notes:
            self.facts["warning_records"] = [note.record() for note in notes]

    def _open(self, settings: DatasetSettings) -> None:
        self._name, self._seed, most = settings.dataset, settings.seed, settings.max_queries
        given = {setting: getattr(settings, setting) for setting in _find.OFFERED}
        own_scorer = settings.scorer == "judge" or settings.scorer not in (None, *built_in("scorer"))
        hub = None
        if self._name.startswith("hf:"):
            from ipw.datasets._hf import from_hub

            subset, revision = given.pop("subset"), given.pop("revision")
            hub = from_hub(self._name, subset, settings.split, revision, own_scorer=own_scorer)
        self.dataset = hub.dataset if hub else _find.find(self._name, own_scorer=own_scorer)
        _find.check(self._name, self.dataset, given)
        self._given = given | {"split": settings.split or _find.default_split(self.dataset)}
        # Such a dataset has as many questions as are asked for, so a seed orders each size anew.
        self.is_made_to_size = "max_queries" in inspect.signature(self.dataset.read).parameters
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE rows (id TEXT UNIQUE, category, lot, phase, place, question, path)")
        try:
            available = self._load(most)
            self.count = min(available, most or available)
            self._choose()
            # What the run stores about its questions.
            self.facts = DatasetFacts(
                name=self._name,
                split=self._given["split"],
                available=available,
                count=self.count,
                selection="all" if self.count == available else "first" if self._seed is None else "sample",
                fingerprint=self._fingerprint(self.count),
            )
            if self._earlier:
                self.facts["extended_from"] = self._earlier
            if hub:
                self.facts["commit"], self.facts["subset"] = hub.commit, hub.subset
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[Question]:
        for _, stored, _, path in self._database.execute(_CHOSEN):
            id, text, prompt, expected, category, _ = marshal.loads(stored)
            attachment = path and marshal.loads(path)
            yield Question(id, text, prompt=prompt, expected=expected, category=category, attachment=attachment)

    def fingerprint_at(self, counts: Sequence[int]) -> str:
        """That of the first questions, in a run that has had each of these counts in turn and is to have these."""
        if not self.is_made_to_size or list(counts) in (self._earlier, [*self._earlier, self.count]):
            return self.facts["fingerprint"] if counts[-1] == self.count else self._fingerprint(counts[-1])
        with contextlib.closing(Questions(self._settings, counts)) as grown:
            return grown.fingerprint_at(counts)

    def close(self) -> None:
        """Delete the copy on disk."""
        self._database.close()

    def _load(self, most: int | None) -> int:
        """Check every question, store those that may be chosen, and count them all."""
        read = functools.partial(self.dataset.read, **named_by(self.dataset.read, self._given))
        phase = functools.lru_cache(1024)(lambda category: self._lot([category]))
        count, noted, all_lettered, place, id = 0, 0, True, "", None

        def rows() -> Iterator[tuple[object, ...]]:
            nonlocal count, noted, all_lettered, place, id
            due = time.monotonic() + _SECONDS_BETWEEN_NOTES
            for count, (question, place, fields) in enumerate(_checked.checked(self._name, read), 1):
                id, category = fields[0], fields[4]
                all_lettered = all_lettered and isinstance(question, MultipleChoice)
                # A file's name need not be valid Unicode, which SQLite demands of text.
                where = place.encode(errors="backslashreplace").decode()
                if self._seed is None and most and count > most:
                    yield id, 0, 0, 0, where, 0
                else:
                    yield id, category, self._lot(id), phase(category), where, marshal.dumps(fields)
                if time.monotonic() >= due:
                    _log.info("Checking every question of %s: %s so far.", self._name, f"{count:,}")
                    due, noted = time.monotonic() + _SECONDS_BETWEEN_NOTES, count

        try:
            self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, NULL)", rows())
        except sqlite3.IntegrityError:
            (first,) = self._database.execute("SELECT place FROM rows WHERE id = ?", [id]).fetchone()
            first = first.rpartition(", ")[2]
            raise UsageError(f"{place} repeats the id {id!r:.80} of {first}. Give each question its own.") from None
        if noted:
            _log.info("Choosing from %s questions.", f"{count:,}")
        if not count:
            raise UsageError(f"{self._name} has no questions for these settings. Check the file and any filter.")
        if all_lettered and self.dataset.scorer == "auto":
            self.dataset = dataclasses.replace(self.dataset, scorer="choice")
        return count

    def _lot(self, name: object) -> float:
        """A number from 0 to 1 that the seed and `name` fix."""
        if self._seed is None:
            return 0
        return int.from_bytes(hashlib.blake2b(ascii((self._seed, name)).encode(), digest_size=6).digest()) / 2**48

    def _choose(self) -> None:
        self._database.execute("CREATE TABLE chosen (row INTEGER UNIQUE)")
        if self._earlier and self.is_made_to_size:
            smaller = dataclasses.replace(self._settings, max_queries=self._earlier[-1])
            with contextlib.closing(Questions(smaller, self._earlier[:-1])) as before:
                ids = ([question.id] for question in before)
                self._database.executemany("INSERT INTO chosen SELECT rowid FROM rows WHERE id = ?", ids)
        order = _IN_ORDER if self._seed is None else _SAMPLED
        self._database.execute(f"INSERT OR IGNORE INTO chosen {order} LIMIT ?", [self.count])
        self._database.execute("DELETE FROM chosen WHERE rowid > ?", [self.count])

    def _fingerprint(self, count: int) -> str:
        """Of the first `count` that are chosen, whose attachments this fetches."""
        digest, path = hashlib.sha256(), None
        for row, stored, place, _ in itertools.islice(self._database.execute(_CHOSEN), count):
            id, *_, attachment = fields = marshal.loads(stored)
            digest.update(json.dumps(fields).encode())
            if attachment:
                with _checked.explained(self._name):
                    path = Path(self.dataset.fetch(attachment, **named_by(self.dataset.fetch, self._given)))
                digest.update(_attachment_digest(path, f"{place}: the attachment of question {id}"))
                self._database.execute("UPDATE rows SET path = ? WHERE rowid = ?", [marshal.dumps(str(path)), row])
        if path:
            lacking = [tool for tool in ("read_file", "python") if tool not in self.dataset.tools]
            self.dataset = dataclasses.replace(self.dataset, tools=(*self.dataset.tools, *lacking))
        return digest.hexdigest()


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
