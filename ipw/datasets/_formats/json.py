"""JSON Lines and JSON, read one value at a time. A number keeps the digits that it was written with."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from ipw.datasets._formats.row import MOST_ROW_CHARACTERS, Records, Unreadable, key_of, too_long
from ipw.errors import UsageError

STARTS = re.compile(r'[\s\ufeff]*(?:\{\s*"|\[\s*[{"])')
_BETWEEN = re.compile(r"[\s\ufeff,]*")
_CHUNK_CHARACTERS = 1 << 18


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(cells := dict(pairs)) < len(pairs):
        twice = (name for name, count in Counter(name for name, _ in pairs).items() if count > 1)
        cells |= dict.fromkeys(twice, Unreadable("is given twice. Keep one."))
    return cells


# pandas writes an empty cell as NaN.
_DECODER = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda name: None if name == "NaN" else name,
    object_pairs_hook=_object,
)


def read(name: str, text: TextIO, columns: frozenset[str]) -> Records:
    """Objects or strings: one after another, in an array, or in an object's one list."""
    values = _values(name, text)
    match head := list(itertools.islice(values, 2)):
        case [(place, dict(value))] if "item" not in place and (items := _wrapped(value, columns)):
            rows: Iterable[tuple[str, Any]] = ((f"item {number}", item) for number, item in enumerate(items, 1))
        case _:
            rows = (row for row in itertools.chain(head, values) if row[1] not in ({}, "", None))
    for place, row in rows:
        if not isinstance(row, dict | str):
            raise UsageError(f'{name}, {place} holds {row!r:.60}. Write a row as {{"question": ..., "answer": ...}}.')
        yield place, row if isinstance(row, dict) else {"question": row}


def _wrapped(value: dict[str, Any], columns: frozenset[str]) -> list[Any] | None:
    """The rows in something like {"version": 1, "questions": [...]}, unless `value` is a row itself."""
    lists = {name: cell for name, cell in value.items() if isinstance(cell, list)}
    if len(lists) != 1 or any(key_of(name) in columns - {"id"} for name in value.keys() - lists):
        return None
    ((name, items),) = lists.items()
    return items if key_of(name) in columns or all(isinstance(item, dict) for item in items) else None


def _values(name: str, text: TextIO) -> Iterator[tuple[str, Any]]:
    """The values at the top of a file, or in its array. `json.load` would hold them all, so a window moves on."""
    window, at, end, line, count, opened, closed = "", 0, 0, 1, 0, False, False

    def broken(cause: str, position: int = 0) -> UsageError:
        where = line + window[at:position].rstrip().count("\n")
        return UsageError(f"{name}, line {where} is not valid JSON: {cause}. Correct it there.")

    while True:
        end = _BETWEEN.match(window, end).end()  # type: ignore[union-attr]
        line, at, first = line + window.count("\n", at, end), end, window[end : end + 1]
        if first and closed:
            raise broken("More follows the array")
        if (first == "[" and not (opened or count)) or (first == "]" and opened):
            opened, closed, end = True, opened, end + 1
            continue
        if first not in '{["n':
            raise broken("Expecting an object")
        try:
            value, end = _DECODER.raw_decode(window, at)
        except RecursionError:
            raise broken("It nests too deeply") from None
        except json.JSONDecodeError as error:
            # Unless the fault lies at the window's edge, more text will not mend it.
            cut_off = error.msg.startswith("Unterminated") or error.pos > len(window) - 16
            if cut_off and len(window) - at > MOST_ROW_CHARACTERS:
                raise too_long(name, line) from None
            if cut_off and (more := text.read(max(_CHUNK_CHARACTERS, len(window) - at))):
                window, at, end = window[at:] + more, 0, 0
            elif first or opened != closed:
                raise broken(error.msg.removesuffix(" at") if first else "The array never ends", error.pos) from None
            else:
                return
        else:
            count += 1
            yield f"line {line}, item {count}" if opened else f"line {line}", value
