"""CSV, TSV and a plain list of questions."""

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from ipw._records.note import Note
from ipw.datasets._formats import table
from ipw.datasets._formats.row import MOST_ROW_CHARACTERS, Records, SemicolonCells, too_long
from ipw.datasets._notes import Places, warn
from ipw.errors import UsageError

_SEPARATORS = ",\t;|"
# In a table of one column, a comma is part of the question.
_NO_SEPARATOR = "\x1f"
_BRACKETED = re.compile(r"\([^()]*+\)|\[[^\[\]]*+\]|\{[^{}]*+\}")
_REQUOTE = 'Put quotes around the whole cell, and write each quote inside it as "".'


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
    separator = separator if len(header) > 1 else _NO_SEPARATOR
    widths = range(min(max(table.needed(header, columns), 2), len(header)), len(header) + 1)
    records = table.records(name, _grid(name, (line for _, line in lines), separator, above, widths), header, columns)
    return ((place, SemicolonCells(cells)) for place, cells in records) if separator == ";" else records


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


def _grid(
    name: str, lines: Iterable[str], separator: str, above: int, widths: range
) -> Iterator[tuple[str, list[str]]]:
    """The rows below line `above`. A whole one has one of `widths` cells."""
    raw: list[str] = []

    def kept() -> Iterator[str]:
        for line in lines:
            raw.append(line)
            yield line

    number, joined, sure, quotes_cells = above + 1, Places(), "", False
    try:
        for cells in csv.reader(kept(), delimiter=separator, skipinitialspace=True, strict=True):
            if len(raw) > 1 and all(_could_be_a_row(line, separator, widths) for line in raw if line.strip()):
                joined.add(f"line {number}")
                if not sure and len(cells) > 1 and _separates("".join(cells), separator):
                    sure = f"line {number} opens a quote that closes on line {number + len(raw) - 1}"
            elif not quotes_cells and '"' in raw[0]:
                quotes_cells = len(raw) > 1 or any(separator in cell for cell in cells) or '"""' in raw[0]
            yield f"line {number}", cells
            number += len(raw)
            raw.clear()
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(name, number) from error
        cause = f"{name}, line {number} has a quote that does not close at the end of its cell."
        raise UsageError(f"{cause}\n{_REQUOTE}") from error
    if sure and not quotes_cells:
        raise UsageError(
            f"{name}, {sure}, though each of those lines is a whole row.\n"
            f"{_REQUOTE} If they are one row, save the table as xlsx or JSON Lines."
        )
    if joined.first and (sure or not quotes_cells):
        cause = f"A quote at {joined} makes one row of several lines, each of which could be a row."
        warn(Note("rows_joined", cause, f"If they are rows: {_REQUOTE[0].lower()}{_REQUOTE[1:]}"))


def _could_be_a_row(line: str, separator: str, widths: range) -> bool:
    """If its quotes were text, with or without the separators that a space follows. A doubled quote is not text."""
    cells = line.lstrip().count(separator) + 1
    return (cells in widths or cells - line.count(f"{separator} ") in widths) and not re.search(r'\w""|""\w', line)


def _separates(text: str, separator: str) -> bool:
    """Whether `separator` stands in `text` as it does not in prose, in (1,2), in x,y or in 1,000."""
    between_cells = rf"{re.escape(separator)}(?!\s|(?<=\d,)\d{{3}}\b|(?<=\b[a-z],)[a-z]\b)"
    return separator in text if separator == "\t" else bool(re.search(between_cells, _BRACKETED.sub("", text)))
