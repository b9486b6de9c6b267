"""Turn a name that the user typed into the thing that it names."""

import difflib
import pkgutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ipw.errors import UsageError


def suggestion(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest known name, failing that `otherwise`, or all of them."""
    known = list(known)
    if nearest := difflib.get_close_matches(name.lower(), known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return otherwise or f"Choose from: {', '.join(known) or '(none)'}."


def resolve(kind: str, name: str, table: Mapping[str, str]) -> Any:
    """Import a built-in by its name in `table`, or the user's own by `module:attribute`."""
    if name in table:
        return pkgutil.resolve_name(table[name])
    if ":" not in name:
        raise UsageError(f"Unknown {kind} {name!r}. {suggestion(name, table)}")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(
            f"Cannot load the {kind} {name!r}: {type(error).__name__}: {error}.\n"
            "Write module:attribute, for a module that is installed or in the current folder."
        ) from error


def name_of(given: Any) -> str:
    """What a run's record calls something that was given by name, or as an object."""
    if isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"
