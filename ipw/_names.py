"""Names, for messages and for the record."""

import difflib
from collections.abc import Iterable
from typing import Any


def suggestion(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest known name, failing that `otherwise`, or all of them."""
    known = list(known)
    if nearest := difflib.get_close_matches(name.lower(), known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return otherwise or f"Choose from: {', '.join(known) or '(none)'}."


def name_of(given: Any) -> str:
    """What a run's record calls something that was given by name, or as an object."""
    if isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"
