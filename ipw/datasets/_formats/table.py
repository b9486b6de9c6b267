"""Turn a grid of cells into records: find the header, and leave out titles and empty rows."""

from collections.abc import Iterable, Sequence
from typing import Any

from ipw.datasets._formats.row import Records, key_of
from ipw.errors import UsageError

# How many rows may stand above the header.
HEAD_ROWS = 50

Grid = Iterable[tuple[str, Sequence[Any]]]


def filled(cells: Sequence[Any]) -> int:
    """How many cells are not blank."""
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in cells)


def find_header(head: Grid, columns: frozenset[str]) -> tuple[tuple[int, int], int]:
    """The best claim to be the header (how many of `columns` a row names, then its width), and that row's index."""
    best, index = (0, 0), 0
    for at, (_, cells) in enumerate(head):
        names = {key_of(cell) for cell in cells if isinstance(cell, str)} & columns
        # An "A" with no other name beside it is far more often an answer than a header.
        claim = (len(names - {"a"}) and len(names), filled(cells))
        # Of rows that name equally many, a later one wins only against a title.
        below_title = best[1] < 2 and (claim > best or (claim == best == (1, 1) and at == 1))
        if claim[0] > best[0] or below_title:
            best, index = claim, at
    return best, index


def needed(names: Sequence[str], columns: frozenset[str]) -> int:
    """How many cells a row must have to reach the last of `columns`."""
    return max((at for at, name in enumerate(names, 1) if key_of(name) in columns), default=0)


def records(file: str, grid: Grid, header: Sequence[Any], columns: frozenset[str]) -> Records:
    """The rows of `grid`, which starts below `header`."""
    names = [str(cell).strip() for cell in header]
    if twice := next((name for name in names if key_of(name) in columns and names.count(name) > 1), None):
        raise UsageError(f"{file} has two columns named {twice!r}. Rename one.")
    at = {name: names.index(name) for name in names}
    fewest = needed(names, columns)
    for place, cells in grid:
        if not any(map(str.strip, map(str, cells))) or cells == header:
            continue
        if len(cells) < fewest or (len(cells) > len(names) and filled(cells[len(names) :])):
            raise UsageError(
                f"{file}, {place} has {len(cells)} cell(s), but the header has {len(names)}.\n"
                "Put quotes around a cell that holds the separator or a line break, and give every column a cell."
            )
        yield place, {name: cells[index] for name, index in at.items() if index < len(cells)}
