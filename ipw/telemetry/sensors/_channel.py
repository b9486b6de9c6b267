"""The one shape that every sensor gives its devices."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ipw.energy._device import Device


class UnavailableError(Exception):
    """This family cannot be read here. The message gives the cause and the remedy."""


@dataclass(frozen=True, slots=True)
class Channel:
    """A device and the ways to read it, by column of the readings file. Any of them may raise."""

    device: Device
    period_seconds: float
    reads: dict[str, Callable[[], float]] = field(default_factory=dict)
