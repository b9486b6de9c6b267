"""One record of a data file, and its cells as text."""

import ast
import datetime
import decimal
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ipw.errors import UsageError

# What a format's reader yields: where a record stands ("line 3"), and its cells by column.
Records = Iterator[tuple[str, dict[str, Any]]]
# A row holds more than its question, and JSON can spend six characters on one.
MOST_ROW_CHARACTERS = 16_000_000


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A cell with no value. It stops a run only if its column is used."""

    cause_and_remedy: str
    written: str = ""


class SemicolonCells(dict[str, Any]):
    """A row of a file with semicolons, which spreadsheets write where the comma is the decimal mark."""


class Row(NamedTuple):
    """One record, and where it stands."""

    number: int
    place: str
    cells: dict[str, Any]
    # The names that a column's numbers stand for, where the hub gives them.
    classes: Mapping[str, Sequence[str]] = {}

    def text(self, column: str) -> str:
        """A cell that must be filled."""
        if (text := self.optional(column)) is not None:
            return text
        if column in self.cells:
            raise UsageError(f"{self.place} has nothing under {column!r}. Fill it in, or delete the row.")
        raise UsageError(f"{self.place} has no {column!r} (found: {', '.join(self.cells):.200}). Check the file.")

    def optional(self, column: str) -> str | None:
        """A cell as text, or None where it is absent or blank."""
        if type(value := self.cells.get(column)) is str:
            return value if value and not value.isspace() else None
        if isinstance(value, Unreadable):
            raise UsageError(f"{self.place}: the cell under {column!r} {value.cause_and_remedy}")
        if isinstance(value, list | dict | bytes):
            raise UsageError(f"{self.place}: {column!r} holds {value!r:.60}, which is not one text. Make it one.")
        return text_of(value) or None

    def nested(self, column: str) -> Any:
        """A list or a mapping. A table holds one as JSON, or as Python prints it."""
        if isinstance(value := self.cells.get(column), list | dict):
            return value
        text = self.text(column)
        for parse in (json.JSONDecoder(parse_float=str).decode, ast.literal_eval):
            try:
                if isinstance(value := parse(text), list | dict):
                    return value
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
        raise UsageError(f"{self.place}: {column!r} holds {text!r:.60}, not a list or a mapping. Write it as JSON.")


def text_of(value: Any) -> str:
    """A typed cell as its author sees it."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        # Spreadsheets show 15 digits, and a column of whole numbers with a gap is stored as floats.
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def too_long(name: str, line: int) -> UsageError:
    """The refusal of a row that is too long to be read at all."""
    return UsageError(f"{name}, line {line} starts a row of over 16 MB. Keep to one question a row, of at most 1 MB.")


def key_of(name: str) -> str:
    """A column's name without letter case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()
