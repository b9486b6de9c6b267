"""Append-only files of JSON lines."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar, cast

from ipw._secrets import environment_keys, scrubbed_json
from ipw.errors import UsageError

_Line = TypeVar("_Line")


class Appender(Generic[_Line]):
    """Adds lines, each with one write. A line that an earlier process left torn is cut off first."""

    def __init__(self, path: Path) -> None:
        self._keys = environment_keys()
        self._file = path.open("a+b", buffering=0)
        end = size = self._file.seek(0, os.SEEK_END)
        while end:
            start = self._file.seek(max(0, end - 65536))
            end = start + self._file.read(end - start).rfind(b"\n") + 1
            if end > start:
                break
        if end < size:
            self._file.truncate(end)

    def add(self, entry: _Line) -> None:
        """Append one line."""
        rest = scrubbed_json(entry, self._keys, str).encode() + b"\n"
        while rest:
            rest = rest[self._file.write(rest) :]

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

    def appender(self) -> Appender[_Line]:
        """Open it for more lines."""
        return Appender(self._path)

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
