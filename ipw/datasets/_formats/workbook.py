"""Open a workbook with its texts on disk. openpyxl would hold them all in memory, even in its read-only mode."""

import array
import contextlib
import functools
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

_ITEM, _RUN, _TEXT = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("si", "r", "t"))


@contextlib.contextmanager
def opened(source: IO[bytes]) -> Iterator[Callable[[bool], Any]]:
    """Gives the read-only workbook with its formulas, or for True with their results. Each is opened on first use."""

    @functools.cache
    def book(results: bool) -> Any:
        reader = ExcelReader(source, read_only=True, data_only=results)

        def read_strings() -> None:
            if part := reader.package.find(SHARED_STRINGS):
                reader.shared_strings = _Texts(reader.archive.open(part.PartName[1:]), file)

        reader.read_strings = read_strings
        with warnings.catch_warnings(action="ignore"):
            reader.read()
        return reader.wb

    with tempfile.TemporaryFile() as file:
        yield book


class _Texts:
    """The list of texts that a workbook's cells point into."""

    def __init__(self, xml: IO[bytes], file: IO[bytes]) -> None:
        self._file, self._ends = file, array.array("Q", [file.seek(0, os.SEEK_END)])
        events = iterparse(xml, ("start", "end"))
        _, root = next(events)
        for event, item in events:
            if event == "end" and item.tag == _ITEM:
                # A cell with mixed formatting is made of runs.
                text = "".join(part.findtext(_TEXT, "") for part in (item, *item.findall(_RUN)))
                self._ends.append(self._ends[-1] + file.write(text.encode()))
                root.clear()

    def __getitem__(self, index: int) -> str:
        start = self._file.seek(self._ends[index])
        return self._file.read(self._ends[index + 1] - start).decode()
