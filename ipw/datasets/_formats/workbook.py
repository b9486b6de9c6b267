"""Open a workbook with its texts on disk. openpyxl would hold them all in memory, even in its read-only mode."""

import array
import contextlib
import tempfile
import warnings
from collections.abc import Iterator
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

_ITEM, _RUN, _TEXT = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("si", "r", "t"))


@contextlib.contextmanager
def open_workbook(source: IO[bytes], *, results: bool) -> Iterator[Any]:
    """A read-only workbook. With `results`, a formula's cell holds its stored result."""

    def read_strings() -> None:
        if part := reader.package.find(SHARED_STRINGS):
            with reader.archive.open(part.PartName[1:]) as xml:
                reader.shared_strings = _Texts(xml, file)

    with source, tempfile.TemporaryFile() as file:
        reader = ExcelReader(source, read_only=True, data_only=results)
        reader.read_strings = read_strings
        with warnings.catch_warnings(action="ignore"):
            reader.read()
        yield reader.wb


class _Texts:
    """The list of texts that a workbook's cells point into."""

    def __init__(self, xml: IO[bytes], file: IO[bytes]) -> None:
        self._file, self._ends = file, array.array("Q", [0])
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
