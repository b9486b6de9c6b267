"""Append-only files of JSON lines."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Generic, TypeVar, cast

from ipw._records.lines import EndLine
from ipw.errors import UsageError
from ipw.store._hiding import Hider

_Line = TypeVar("_Line")


class Appender(Generic[_Line]):
    """Adds whole lines with one write. A line that an earlier process left torn is cut off first."""

    def __init__(self, path: Path, hider: Hider) -> None:
        self._hider, self._held = hider, bytearray()
        self._file = path.open("a+b", buffering=0)
        end = size = self._file.seek(0, os.SEEK_END)
        while end:
            start = self._file.seek(max(0, end - 65536))
            end = start + self._file.read(end - start).rfind(b"\n") + 1
            if end > start:
                break
        if end < size:
            self._file.truncate(end)

    def add(self, entry: _Line, end: EndLine | None = None) -> None:
        """Append one line, without keys. A verdict that was made before `end` was stored needs that too."""
        self.hold(entry, end)
        self.flush()

    def hold(self, entry: _Line, end: EndLine | None = None) -> None:
        """The same at the next `flush`. Among many busy threads, each write costs a wait for the GIL."""
        self._held += self._hider.json_of(entry, end).encode() + b"\n"

    def flush(self) -> None:
        """Write the lines that are held."""
        rest, self._held = self._held, bytearray()
        while rest:
            del rest[: self._file.write(rest)]

    def sync(self) -> None:
        """Make what is written outlast a power cut."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        """Close the file."""
        self._file.close()


class Log(Generic[_Line]):
    """One such file, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def appender(self, hider: Hider | None = None) -> Appender[_Line]:
        """Open it for more lines."""
        return Appender(self._path, hider or Hider())

    def replace(self, entries: Iterable[_Line]) -> None:
        """Write the file anew, whole or not at all."""
        partial, hider = self._path.with_name(f".{self._path.name}.new"), Hider()
        try:
            with partial.open("w") as file:
                file.writelines(hider.json_of(entry) + "\n" for entry in entries)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path)
        finally:
            partial.unlink(missing_ok=True)

    def __iter__(self) -> Iterator[_Line]:
        """A last line with no line end is a write that was cut short, and is dropped."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    return
                try:
                    entry = json.loads(line)
                except ValueError:
                    entry = None
                if not isinstance(entry, dict):
                    raise UsageError(
                        f"{self._path} is damaged at line {number}. Restore it from a copy, or delete that line."
                    )
                yield cast(_Line, entry)
