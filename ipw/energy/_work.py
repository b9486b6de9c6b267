"""What a recording did, in the form that the ledger takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

# No call has this many tokens or seconds.
_MOST = 10**9


@dataclass(frozen=True, slots=True)
class Usage:
    """What was recorded of each span, under the names of its metadata. NaN is unknown."""

    input_tokens: np.ndarray
    cached_tokens: np.ndarray
    output_tokens: np.ndarray
    # By the server's own account.
    prefill_seconds: np.ndarray
    decode_seconds: np.ndarray
    # From the span's start. A stream's last token ends the span.
    first_token_seconds: np.ndarray

    @classmethod
    def of(cls, spans: Sequence[Mapping[str, Any]]) -> "Usage":
        """From each span's metadata, in which users may have put anything."""

        def column(name: str) -> np.ndarray:
            # A negative time is kept, so that it can be refused with a note.
            least, given = 0 if name.endswith("tokens") else -_MOST, (span.get(name) for span in spans)
            return np.array([v if isinstance(v, int | float) and least <= v < _MOST else None for v in given], float)

        return cls(*(column(field.name) for field in fields(cls)))

    def where(self, chosen: np.ndarray, known: np.ndarray) -> "Usage":
        """The spans with these indices, with nothing for those that are not `known`."""
        return Usage(*(np.where(known, getattr(self, field.name)[chosen], np.nan) for field in fields(self)))


@dataclass(frozen=True, slots=True)
class Work:
    """Queries and their spans, in Unix seconds. Every span lies inside its query."""

    query_start: np.ndarray
    query_end: np.ndarray
    span_start: np.ndarray
    span_end: np.ndarray
    span_query: np.ndarray
    span_is_lm: np.ndarray
    # The index of the span that encloses it, or -1.
    span_parent: np.ndarray
    # A number that spans with the same name have in common.
    span_label: np.ndarray
    usage: Usage
    # The indices of the queries whose spans were lost, as when a run is interrupted.
    unseen: tuple[int, ...] = ()
    # The indices of the spans that are neither a model's call nor a tool's.
    plain: tuple[int, ...] = ()
    # How many calls the server serves at once, if the whole run has shown it.
    slots: int | None = None
