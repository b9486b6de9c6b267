"""Excel workbooks."""

import datetime
import itertools
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from ipw._names import suggestion
from ipw.datasets._formats import table
from ipw.datasets._formats.row import Records, Unreadable, text_of
from ipw.errors import UsageError

_MOST_UNPACKED_BYTES = 500_000_000


def read(name: str, file: IO[bytes], sheet: str | None, columns: frozenset[str]) -> Records:
    """The rows of `sheet`, or of the one sheet that has a header."""
    from ipw.datasets._formats.workbook import opened

    try:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _MOST_UNPACKED_BYTES:
            raise UsageError(f"{name} unpacks to more than 500 MB, the limit. Save it as CSV.")
        with opened(file) as book:
            yield from _records(name, book, sheet, columns)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{name} is no whole xlsx workbook ({error!s:.100}). Save it as xlsx or CSV.") from error


def sheets(file: IO[bytes]) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Each sheet's title, and its rows as text. A cell with no value shows its error or its formula."""
    from ipw.datasets._formats.workbook import opened

    with opened(file) as book:
        for sheet in book(False).worksheets:
            rows = (cells for _, cells in _grid(book, sheet.title))
            yield sheet.title, ([cell if isinstance(cell, str) else cell.written for cell in row] for row in rows)


def _records(file: str, book: Callable[[bool], Any], sheet: str | None, columns: frozenset[str]) -> Records:
    sheets = {each.title: each.sheet_state for each in book(False).worksheets}
    if sheet and sheet not in sheets:
        raise UsageError(f"{file} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    names = [sheet] if sheet else [name for name, state in sheets.items() if state == "visible"]
    heads = {name: list(itertools.islice(_grid(book, name), table.HEAD_ROWS)) for name in names}
    headers = {name: table.find_header(head, columns) for name, head in heads.items() if head}
    if not headers:
        return
    chosen = max(headers, key=lambda name: headers[name][0])
    (named, _), index = headers[chosen]
    if len(rivals := [name for name, ((count, _), _) in headers.items() if count >= max(min(named, 2), 1)]) > 1:
        raise UsageError(f"{file} has questions on several sheets: {', '.join(rivals)}. Name one with --sheet.")
    header = heads[chosen][index][1]
    # A sheet leaves out the empty cells that end a row, and a note beside the table belongs to no column.
    rows = itertools.islice(_grid(book, chosen), index + 1, None)
    grid = ((place, (cells + [""] * len(header))[: len(header)]) for place, cells in rows)
    yield from table.records(file, grid, header, columns)


def _grid(book: Callable[[bool], Any], name: str) -> Iterator[tuple[str, list[Any]]]:
    """The rows that are not empty. openpyxl gives formulas or their results, so a sheet with any is read twice."""
    results = None
    for number, row in enumerate(_rows(book(False)[name]), 1):
        cells = [_shown(cell) for cell in row]
        if formulas := [index for index, cell in enumerate(row) if cell.data_type == "f"]:
            results = results or enumerate(_rows(book(True)[name]), 1)
            computed = next(same for at, same in results if at == number)
            for index in formulas:
                known = computed[index].value is not None or computed[index].data_type in ("s", "str")
                formula = str(getattr(row[index].value, "text", row[index].value))
                unknown = Unreadable("is a formula with no stored result. Save the file in a spreadsheet.", formula)
                cells[index] = _shown(computed[index]) if known else unknown
        if table.filled(cells):
            yield f"row {number}", cells


def _rows(sheet: Any) -> Iterator[Any]:
    # Some programs write a wrong size, at which openpyxl would stop.
    sheet.reset_dimensions()
    return sheet.iter_rows()


def _shown(cell: Any) -> str | Unreadable:
    value = cell.value
    if cell.data_type == "e":
        return Unreadable(f"shows the error {value}. Correct it.", value)
    if isinstance(value, str):
        from openpyxl.utils.escape import unescape

        return unescape(value).replace("\r\n", "\n")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        value = f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if cell.data_type == "d" and "s" not in cell.number_format.lower():
        return text_of(value).removesuffix(":00")
    if cell.data_type == "n" and value is not None:
        # A code, such as 007 or 00501-0001, is a number that its format pads with zeros.
        if re.fullmatch("0[0 -]*0", code := cell.number_format.replace("\\", "")) and value == abs(int(value)):
            digits = text_of(value).zfill(code.count("0"))
            return code.replace("0", "{}").format(*digits) if len(digits) == code.count("0") else digits
        if re.fullmatch("[0#.,]+%", cell.number_format):
            return text_of(value * 100.0) + "%"
    return text_of(value)
