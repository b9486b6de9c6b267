"""What a study keeps beside its runs."""

from typing import TypedDict


class ListedCell(TypedDict):
    """A current cell, in study.json."""

    label: str
    axes: dict[str, str]
    folder: str


class CellRecord(TypedDict):
    """cell.json: hashes of what the cell measures, and of the file of the user's scorer that judged it."""

    identity: str
    scorer_source: str | None
