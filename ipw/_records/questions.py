"""What is recorded of a run's questions."""

from typing import Literal, NotRequired, TypedDict

from ipw._records.note import WarningRecord

# How a recording's calls were sorted into queries.
QueriesFrom = Literal["hook", "header", "conversation", "verdicts"]


class DatasetFacts(TypedDict):
    """Which questions were chosen, of how many."""

    name: str
    split: str | None
    # Both are None in an open-ended run, whose queries someone else chose.
    available: int | None
    count: int | None
    selection: Literal["all", "first", "sample"]
    fingerprint: str
    # Only for a run that was extended: its earlier counts, oldest first.
    extended_from: NotRequired[list[int]]
    # Only for hf:ORG/NAME: the commit that was read, and the card's subset, if one holds what was read.
    commit: NotRequired[str]
    subset: NotRequired[str | None]
    # Only from `ipw record`, once the calls are sorted.
    queries_from: NotRequired[QueriesFrom]
    # How the questions were read, where that may not be as meant.
    warning_records: NotRequired[list[WarningRecord]]
