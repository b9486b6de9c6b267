"""What a `Meter`'s caller marks and fills in: a query with its verdict, and a model call with its tokens."""

import numbers
from collections.abc import Callable
from typing import Self

import numpy as np

from ipw.errors import UsageError
from ipw.telemetry import OpenSpan


class Query:
    """What `meter.query` gives. `correct` may be set inside the block or at any time after it."""

    __slots__ = ("_correct", "_on_verdict", "id", "repeat")

    def __init__(self, id: str, repeat: int, on_verdict: Callable[[], object]) -> None:
        self.id, self.repeat, self._on_verdict = id, repeat, on_verdict
        self._correct: bool | None = None

    @property
    def correct(self) -> bool | None:
        """Whether the answer was right. None leaves the query out of accuracy."""
        return self._correct

    @correct.setter
    def correct(self, value: bool | None) -> None:
        if value is not None and not (isinstance(value, numbers.Real | np.bool_) and value in (0, 1)):
            raise UsageError(f"query.correct cannot be {value!r:.80}. Set it to True, False or None.")
        self._correct = None if value is None else bool(value)
        self._on_verdict()


class _Count:
    """A number of tokens, kept among what the call's end event will hold."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, call: "ModelCall | None", owner: type) -> int | Self | None:
        return self if call is None else call.counts.get(self._name)

    def __set__(self, call: "ModelCall", value: int | None) -> None:
        if call.has_ended:
            raise UsageError(f"The model call has ended. Set {self._name} inside its `with` block.")
        if value is None:
            call.counts.pop(self._name, None)
        elif isinstance(value, numbers.Integral) and int(value) >= 0:
            call.counts[self._name] = int(value)
        else:
            raise UsageError(f"{self._name} cannot be {value!r:.80}. Set it to a whole number, or None.")


class ModelCall(OpenSpan):
    """What `meter.span(name, kind="lm")` gives. Input includes the cached tokens, and output the reasoning ones."""

    __slots__ = ()
    input_tokens, output_tokens, cached_tokens, reasoning_tokens = _Count(), _Count(), _Count(), _Count()

    @property
    def counts(self) -> dict[str, int]:
        """Those that have been set."""
        return self.results  # type: ignore[return-value]
