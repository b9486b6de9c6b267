"""Parquet."""

from typing import BinaryIO

from ipw.datasets._formats.row import Records
from ipw.errors import UsageError


def read(name: str, file: BinaryIO) -> Records:
    """Its rows, a few at a time."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            rows = (row for batch in table.iter_batches(256, use_threads=False) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield f"row {number}", row
    except (pyarrow.ArrowException, UnicodeError) as error:
        remedy = "Save or download it again; in a clone, run git lfs pull."
        raise UsageError(f"{name} is no whole Parquet file ({error!s:.100}).\n{remedy}") from error
