"""What `ipw verify` finds."""

from typing import TypedDict

from ipw._records.note import Warned


class Check(TypedDict):
    """`holds` and `error` are None if it could not be made. `reason` says why, or else what was compared."""

    name: str
    holds: bool | None
    error: float | None
    limit: float
    reason: str
    remedy: str | None


class Verification(TypedDict):
    """What later runs cite. It names no host, path, address or model."""

    holds: bool | None
    checks: list[Check]
    date: str
    sentence: str


class VerifyResult(Verification, Warned):
    """What `ipw verify --json` prints."""
