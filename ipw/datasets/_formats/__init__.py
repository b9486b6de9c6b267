"""Stream the rows of a data file. No cell is ever guessed to be a number, a date or a null."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path, PurePath

from ipw.datasets._formats import csv, json, parquet, xlsx
from ipw.datasets._formats.row import Records, Row, key_of
from ipw.errors import UsageError

SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".txt")


def read_rows(
    path: Path, columns: Iterable[str], encoding: str | None, sheet: str | None, name: str = ""
) -> Iterator[Row]:
    """The rows of a file, which may go by another `name`. A table's header is the row that names most of `columns`."""
    name = name or str(path)
    try:
        with ExitStack() as stack:
            records = _records(name, path, stack, frozenset(map(key_of, columns)), encoding, sheet)
            for number, (place, cells) in enumerate(records, 1):
                yield Row(number, f"{name}, {place}", cells)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror or error}. Check the file.") from error
    except UnicodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 8] if isinstance(error, UnicodeDecodeError) else 0
        raise UsageError(
            f"{name} is not {encoding or 'UTF-8'} text ({f'near {near!r}' if near else error}).\n"
            "Save it as UTF-8, or name its encoding: --encoding cp1252 for Excel's CSV, utf-16 for Unicode text."
        ) from error


def _records(
    name: str, path: Path, stack: ExitStack, columns: frozenset[str], encoding: str | None, sheet: str | None
) -> Records:
    file = stack.enter_context(path.open("rb"))
    magic, suffix = file.read(4), PurePath(name).suffix.lower()
    if magic == b"PK\x03\x04":
        return xlsx.read(name, file, sheet, columns)
    if sheet:
        raise UsageError(f"{name} is no workbook, so it has no sheets. Leave out --sheet.")
    if magic == b"PAR1" or suffix == ".parquet":
        return parquet.read(name, file)
    if magic.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF", b"{\\rt")):
        raise UsageError(f"{name} is in a format that ipw does not read. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        text = stack.enter_context(path.open(encoding=encoding or "utf-8"))
    except LookupError:
        raise UsageError(f"There is no encoding {encoding!r}. Give --encoding one such as cp1252 or utf-16.") from None
    if "\0" in (start := text.read(4096)):
        raise UnicodeError("it holds NUL bytes")
    text.seek(0)
    if suffix in (".json", ".jsonl", ".ndjson") or (suffix not in (".csv", ".tsv") and json.STARTS.match(start)):
        return json.read(name, text, columns)
    return csv.read(name, text, columns, may_be_list=suffix not in (".csv", ".tsv"))
