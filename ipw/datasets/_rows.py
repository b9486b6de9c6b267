"""Stream the rows of a data file, and find a built-in dataset's file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipw.errors import UsageError


@dataclass(frozen=True, slots=True)
class Row:
    """One record, and where it stands."""

    number: int
    place: str
    cells: dict[str, Any]

    def text(self, column: str) -> str:
        """A cell that must be there."""
        if (text := self.optional(column)) is None:
            raise UsageError(f"{self.place} has no {column!r} (found: {', '.join(self.cells)}). Check the file.")
        return text

    def optional(self, column: str) -> str | None:
        """A cell as text, or None where it is absent or empty."""
        value = self.cells.get(column)
        return None if value is None or value == "" else value if isinstance(value, str) else json.dumps(value)


def read_rows(path: Path) -> Iterator[Row]:
    """The rows of a Parquet or JSON Lines file, whatever its name."""
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    for number, (place, cells) in enumerate(_parquet(path) if is_parquet else _json_lines(path), 1):
        yield Row(number, f"{path}, {place}", cells)


def _parquet(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    import pyarrow.parquet

    rows = (row for batch in pyarrow.parquet.ParquetFile(path).iter_batches(1024) for row in batch.to_pylist())
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    yield f"line {number}", dict(json.loads(line, parse_float=str, parse_int=str).items())
                except (ValueError, AttributeError) as error:
                    raise UsageError(f"{path}, line {number} is no JSON object ({error}). Correct it.") from error


def locate(repository: str, data_path: str | None, *files: str) -> Path:
    """The first of `files` in the hub's repository, or in a local copy of any part of it."""
    if data_path is None:
        from ipw._hub import MissingFileError, download

        for file in files[:-1]:
            try:
                return download(repository, file, kind="dataset")
            except MissingFileError:
                continue
        return download(repository, files[-1], kind="dataset")
    root = Path(data_path).expanduser()
    if not root.exists():
        raise UsageError(f"There is no {data_path}. Give --data-path a folder or a file that exists.")
    tails = (root.joinpath(*parts[i:]) for file in files for parts in [file.split("/")] for i in range(len(parts)))
    if found := next((path for path in (root, *tails) if path.is_file()), None):
        return found
    raise UsageError(f"{data_path} holds no {' or '.join(files)}. Give --data-path a copy of {repository}.")
