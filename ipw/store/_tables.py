"""A table as Parquet, which holds text exactly, and as CSV, which a spreadsheet may open."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

_FORMULA = r"^(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r])"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def table_writers(frame: pd.DataFrame) -> dict[str, Callable[[Path], None]]:
    """For each suffix, a function that writes `frame` to a path."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    escaped = pa.table([_escaped(column) for column in table.columns], names=table.column_names)
    return {
        "parquet": lambda path: pyarrow.parquet.write_table(table, path),
        "csv": lambda path: pyarrow.csv.write_csv(escaped, path, pyarrow.csv.WriteOptions(quoting_header="none")),
    }


def _escaped(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    is_formula = pc.and_not(pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _PLAIN_NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)
