"""Warnings about how a dataset was read. They are shown at once, and kept with the run."""

import contextlib
import logging
from collections.abc import Iterator
from contextvars import ContextVar

from ipw._records.note import Note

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
