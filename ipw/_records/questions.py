"""What is recorded of a run's questions."""

from typing import Literal, TypedDict


class DatasetFacts(TypedDict):
    """Which questions were chosen, of how many."""

    name: str
    split: str | None
    available: int
    count: int
    selection: Literal["all", "first", "sample"]
    fingerprint: str
