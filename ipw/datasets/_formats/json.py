"""JSON Lines and JSON, read one value at a time. A number keeps the digits that it was written with."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from ipw.datasets._formats import text
from ipw.datasets._formats.row import Records, Unreadable, key_of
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


def read(path: Path, encoding: str | None, columns: frozenset[str]) -> Records:
    """Objects or strings: one after another, in an array, or in an object's one list."""
    with text.opened(path, encoding) as stream:
        values = _Values(path, stream)
        for place, value in values:
            if isinstance(value, dict) and values.was_whole_file() and (items := _wrapped(value, columns)):
                yield from (_record(path, f"item {number}", item) for number, item in enumerate(items, 1))
            elif value not in ({}, "", None):
                yield _record(path, place, value)


def _wrapped(value: dict[str, Any], columns: frozenset[str]) -> list[Any] | None:
    """The rows in something like {"version": 1, "questions": [...]}, unless `value` is a row itself."""
    lists = {name: cell for name, cell in value.items() if isinstance(cell, list)}
    if len(lists) != 1 or any(key_of(name) in columns - {"id"} for name in value.keys() - lists):
        return None
    ((name, items),) = lists.items()
    return items if key_of(name) in columns or all(isinstance(item, dict) for item in items) else None


def _record(path: Path, place: str, value: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(value, dict | str):
        raise UsageError(f'{path}, {place} holds {value!r:.60}. Write a row as {{"question": ..., "answer": ...}}.')
    return place, value if isinstance(value, dict) else {"question": value}


class _Values:
    """The values at the top of a file, or in its array, from a window that moves over the text."""

    def __init__(self, path: Path, stream: TextIO) -> None:
        self._path, self._stream = path, stream
        self._window, self._at, self._line, self._count = "", 0, 1, 0

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        if in_array := self._peek() == "[":
            self._move(self._at + 1)
        while (first := self._peek()) and not (in_array and first == "]"):
            self._count += 1
            place = f"line {self._line}" + f", item {self._count}" * in_array
            if first not in '{["n':
                raise self._broken(self._at, "Expecting an object")
            yield place, self._value()
        if in_array:
            self._move(self._at + len(first))
            if not first or self._peek():
                raise self._broken(self._at, "More follows the array" if first else "The array never ends")

    def was_whole_file(self) -> bool:
        """Whether the value just given is all that the file holds."""
        return self._count == 1 and not self._peek()

    def _peek(self) -> str:
        """The first character of what comes next, or nothing at the end of the file."""
        while True:
            self._move(_BETWEEN.match(self._window, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._window) or not self._widen():
                return self._window[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._window, self._at)
            except RecursionError:
                raise self._broken(self._at, "It nests too deeply") from None
            except json.JSONDecodeError as error:
                # Unless the fault lies at the window's edge, more text will not mend it.
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._window) - 16
                if cut_off and len(self._window) - self._at > text.MOST_ROW_CHARACTERS:
                    raise text.too_long(self._path, self._line) from None
                position = error.pos
                if not (cut_off and self._widen()):
                    raise self._broken(position, error.msg.removesuffix(" at")) from None
            else:
                self._move(end)
                return value

    def _move(self, to: int) -> None:
        self._line += self._window.count("\n", self._at, to)
        self._at = to

    def _widen(self) -> bool:
        if more := self._stream.read(max(_CHUNK_CHARACTERS, len(self._window) - self._at)):
            self._window, self._at = self._window[self._at :] + more, 0
        return bool(more)

    def _broken(self, position: int, cause: str) -> UsageError:
        line = self._line + self._window[self._at : position].rstrip().count("\n")
        return UsageError(f"{self._path}, line {line} is not valid JSON: {cause}. Correct it there.")
