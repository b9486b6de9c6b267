"""A warning, as data before it is a sentence."""

from dataclasses import dataclass
from typing import TypedDict


class WarningRecord(TypedDict):
    """A `Note` in JSON."""

    code: str
    cause: str
    remedy: str


@dataclass(frozen=True, slots=True)
class Note:
    """`code` is for programs, never changes, and has an entry in the manual. The other two are whole sentences."""

    code: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()

    def record(self) -> WarningRecord:
        """For JSON."""
        return {"code": self.code, "cause": self.cause, "remedy": self.remedy}
