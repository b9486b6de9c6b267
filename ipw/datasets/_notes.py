"""Warnings about how a dataset was read. They are shown at once, and kept with the run."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

from ipw._records.note import Note

_MOST_PLACES = 10
_kept: ContextVar[list[Note]] = ContextVar("notes")


@contextlib.contextmanager
def keeping_notes() -> Iterator[list[Note]]:
    """The notes that are made during the block, each once."""
    token = _kept.set([])
    try:
        yield _kept.get()
    finally:
        _kept.reset(token)


def warn(note: Note) -> None:
    """Make a note."""
    if note not in (kept := _kept.get([])):
        kept.append(note)
        logging.getLogger("ipw").warning("Note: %s", note)


class Places:
    """The rows that a note is about, as in "line 2, line 7 and 31 more". It names no file, since a run is shared."""

    def __init__(self) -> None:
        self.first: list[str] = []
        self._count = 0

    def add(self, place: str) -> None:
        """One more row."""
        self._count += 1
        if self._count <= _MOST_PLACES:
            self.first.append(place.rpartition(", ")[2])

    def __str__(self) -> str:
        more = self._count - len(self.first)
        return ", ".join(self.first) + (f" and {more:,} more" if more else "")
