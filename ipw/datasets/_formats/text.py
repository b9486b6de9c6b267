"""Open a text file, and refuse what is not text in the stated encoding."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from ipw.errors import UsageError

# A row holds more than its question, and JSON can spend six characters on one.
MOST_ROW_CHARACTERS = 16_000_000


@contextlib.contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """The file, with any kind of line end read as a newline."""
    try:
        stream = path.open(encoding=encoding or "utf-8")
    except LookupError:
        raise UsageError(f"There is no encoding {encoding!r}. Give --encoding one such as cp1252 or utf-16.") from None
    with stream:
        try:
            if "\0" in stream.read(4096):
                raise UnicodeError("it holds NUL bytes")
            stream.seek(0)
            yield stream
        except UnicodeError as error:
            near = (
                error.object[max(error.start - 20, 0) : error.end + 8] if isinstance(error, UnicodeDecodeError) else 0
            )
            raise UsageError(
                f"{path} is not {encoding or 'UTF-8'} text ({f'near {near!r}' if near else error}).\n"
                "Save it as UTF-8, or name its encoding: --encoding cp1252 for Excel's CSV, utf-16 for Unicode text."
            ) from error


def lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Its lines. A byte-order mark is dropped from each, since files get joined end to end."""
    with opened(path, encoding) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MOST_ROW_CHARACTERS), ""), 1):
            if len(line) == MOST_ROW_CHARACTERS:
                raise too_long(path, number)
            yield line.removeprefix("\ufeff")


def too_long(path: Path, line: int) -> UsageError:
    """The refusal of a row that is too long to be read at all."""
    return UsageError(f"{path}, line {line} starts a row of over 16 MB. Keep to one question a row, of at most 1 MB.")
