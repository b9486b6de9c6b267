"""The things that draw power."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Device:
    """One thing that draws power, as a sensor sees it."""

    id: str
    kind: Literal["gpu", "cpu", "dram"]
    source: Literal["counter", "power", "estimate"]
    sensor: str
    name: str
    uuid: str | None = None
    # Where the counter starts again from zero, if it does.
    wrap_joules: float | None = None
