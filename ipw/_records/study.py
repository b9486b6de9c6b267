"""What a study keeps beside its runs."""

from typing import TypedDict


class ListedCell(TypedDict):
    """A current cell, in study.json."""

    label: str
    axes: dict[str, str]
    folder: str


class CellRecord(TypedDict):
    """cell.json: hashes of the cell's settings, of its code and weights by file name, and of its scorer's file."""

    identity: str
    files: dict[str, str]
    scorer_source: str | None
