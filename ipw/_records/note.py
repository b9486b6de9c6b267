"""A warning, as data before it is a sentence."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict


class WarningRecord(TypedDict):
    """A `Note` in JSON."""

    code: str
    cause: str
    remedy: str


class Warned(TypedDict):
    """The same warnings twice, in the same order: as sentences for people, and as records for programs."""

    warnings: list[str]
    warning_records: list[WarningRecord]


@dataclass(frozen=True, slots=True)
class Note:
    """`code` is for programs, never changes, and has an entry in the manual. The other two are whole sentences."""

    code: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()

    def record(self) -> WarningRecord:
        """For JSON."""
        return {"code": self.code, "cause": self.cause, "remedy": self.remedy}


def warned(notes: Iterable[Note]) -> Warned:
    """Each note once, for JSON."""
    distinct = dict.fromkeys(notes)
    return {"warnings": [str(note) for note in distinct], "warning_records": [note.record() for note in distinct]}


def sensor_notes(sentences: Iterable[str], records: Iterable[WarningRecord]) -> list[Note]:
    """The sensors' warnings. Older folders and remote meters have sentences alone, the first of which is the cause."""
    notes = [Note(**record) for record in records]
    recorded = {str(note) for note in notes}
    for first, stop, rest in (sentence.partition(". ") for sentence in sentences if sentence not in recorded):
        notes.append(Note("sensor_warning", f"{first}{stop}".strip(), rest or "See ipw doctor."))
    return notes
