"""Stream the rows of a data file. No cell is ever guessed to be a number, a date or a null."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._formats import csv, json, parquet, text, xlsx
from ipw.datasets._formats.row import Records, Row, key_of
from ipw.errors import UsageError

SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".txt")


def read_rows(path: Path, settings: DatasetSettings, columns: Iterable[str]) -> Iterator[Row]:
    """The rows of a file of any name. A table's header is the row that names most of `columns`."""
    try:
        for number, (place, cells) in enumerate(_records(path, settings, frozenset(map(key_of, columns))), 1):
            yield Row(number, f"{path}, {place}", cells)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}. Check the file.") from error


def _records(path: Path, settings: DatasetSettings, columns: frozenset[str]) -> Records:
    with path.open("rb") as file:
        magic = file.read(4)
    suffix = path.suffix.lower()
    if magic == b"PK\x03\x04":
        return xlsx.read(path, settings.sheet, columns)
    if settings.sheet:
        raise UsageError(f"{path} is no workbook, so it has no sheets. Leave out --sheet.")
    if magic == b"PAR1" or suffix == ".parquet":
        return parquet.read(path)
    if magic.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF", b"{\\rt")):
        raise UsageError(f"{path} is in a format that ipw does not read. Save it as one of {', '.join(SUFFIXES)}.")
    with text.opened(path, settings.encoding) as stream:
        start = stream.read(4096)
    if suffix in (".json", ".jsonl", ".ndjson") or (suffix not in (".csv", ".tsv") and json.STARTS.match(start)):
        return json.read(path, settings.encoding, columns)
    return csv.read(path, settings.encoding, columns, may_be_list=suffix not in (".csv", ".tsv"))
