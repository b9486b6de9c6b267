"""CSV, TSV and a plain list of questions."""

import contextlib
import csv
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import TextIO

from ipw.datasets._formats import table
from ipw.datasets._formats.row import MOST_ROW_CHARACTERS, Records, too_long
from ipw.errors import UsageError

_SEPARATORS = ",\t;|"
# In a table of one column, a comma is part of the question.
_NO_SEPARATOR = "\x1f"


def read(name: str, text: TextIO, columns: frozenset[str], *, may_be_list: bool) -> Records:
    """The separator is the one that gives the best header. Without a header, a list has a question on each line."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_CHARACTERS))
    head = list(itertools.islice(filter(str.strip, _lines(name, text)), table.HEAD_ROWS))
    # Each line is split alone, so that a stray quote in a title cannot swallow the header.
    splits = {mark: [("", _split(line, mark)) for line in head] for mark in _SEPARATORS}
    headers = {mark: table.find_header(grid, columns) for mark, grid in splits.items()}
    separator = max(headers, key=lambda mark: headers[mark][0])
    (named, _), index = headers[separator]
    header = splits[separator][index][1] if head else []
    lines = enumerate(_lines(name, text), 1)
    tabbed = bool(head) and all("\t" in line.strip() for line in head)
    if may_be_list and named < 2 and not tabbed:
        if not (named and index == 0):
            return ((f"line {number}", {"question": line}) for number, line in lines if line.strip())
        if len(header) == 1:
            next(line for _, line in lines if line.strip())
            return ((f"line {number}", {header[0].strip(): line}) for number, line in lines if line.strip())
    above = next((number for number, line in lines if line == head[index]), 0) if head else 0
    grid = _grid(name, (line for _, line in lines), separator if len(header) > 1 else _NO_SEPARATOR, above)
    return table.records(name, grid, header, columns)


def _lines(name: str, text: TextIO) -> Iterator[str]:
    """From the start. A byte-order mark is dropped from each, since files get joined end to end."""
    text.seek(0)
    for number, line in enumerate(iter(functools.partial(text.readline, MOST_ROW_CHARACTERS), ""), 1):
        if len(line) == MOST_ROW_CHARACTERS:
            raise too_long(name, number)
        yield line.removeprefix("\ufeff")


def _split(line: str, separator: str) -> list[str]:
    with contextlib.suppress(csv.Error):
        return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
    return []


def _grid(name: str, lines: Iterable[str], separator: str, above: int) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = above + 1
    try:
        for cells in reader:
            yield f"line {number}", cells
            number = above + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(name, number) from error
        raise UsageError(
            f"{name}, line {number} has a quote that does not close at the end of its cell.\n"
            'Put quotes around the whole cell, and write each quote inside it as "".'
        ) from error
