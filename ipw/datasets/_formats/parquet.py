"""Parquet."""

from typing import Any, BinaryIO

from ipw.datasets._formats.row import Records
from ipw.errors import UsageError

# A longer list is an embedding or a signal, and holds neither an answer nor options.
_MOST_ITEMS = 100


def read(name: str, file: BinaryIO) -> Records:
    """Its rows, a few at a time."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            rows = (row for batch in table.iter_batches(256, use_threads=False) for row in rows_of(batch))
            for number, row in enumerate(rows, 1):
                yield f"row {number}", row
    except (pyarrow.ArrowException, UnicodeError) as error:
        remedy = "Save or download it again; in a clone, run git lfs pull."
        raise UsageError(f"{name} is no whole Parquet file ({error!s:.100}).\n{remedy}") from error


def rows_of(batch: Any) -> list[dict[str, Any]]:
    """The rows of an Arrow table or batch. Widened as it stands, a float32 of 0.1 would be 0.10000000149."""
    rows: list[dict[str, Any]] = batch.to_pylist()
    for field in batch.schema:
        for row in rows if "float" in str(field.type) else ():
            row[field.name] = _as_written(row[field.name], field.type)
    return rows


def _as_written(value: Any, kind: Any) -> Any:
    import numpy as np

    if isinstance(value, dict):
        return {key: _as_written(item, kind[key].type) for key, item in value.items()}
    if isinstance(value, list) and hasattr(kind, "value_type") and len(value) <= _MOST_ITEMS:
        return [_as_written(item, kind.value_type) for item in value]
    if not isinstance(value, float) or (kind := getattr(kind, "value_type", kind)).bit_width == 64:
        return value
    narrow = np.float32 if kind.bit_width == 32 else np.float16
    if value.is_integer():
        # 2**30 is stored exactly, and 1e11 is not.
        return rounded if narrow(rounded := float(f"{value:.6g}")) == value else value
    shortest = float(str(narrow(value)))
    # Such as 1.0625, which a float16 holds exactly and prints as 1.062.
    return value if len(str(value)) <= len(str(shortest)) + 1 else shortest
