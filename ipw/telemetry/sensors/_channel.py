"""The one shape that every sensor gives its devices."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ipw.energy._device import Device

# What a device can tell, as columns of the readings file. `joules` is a counter, and `utilization` runs from 0 to 1.
COLUMNS = ("joules", "watts", "utilization", "memory_bytes", "temperature_c", "processes", "throttled")


class UnavailableError(Exception):
    """This family cannot be read here. The message gives the cause and the remedy.

    `present` is the kind of device that is there all the same, so that a run without it deserves a warning.
    """

    def __init__(self, message: str, *, present: str | None = None) -> None:
        super().__init__(message)
        self.present = present


@dataclass(frozen=True, slots=True)
class Channel:
    """A device and the ways to read it, by column. Any of them may raise.

    Without `poll_seconds`, the probe chooses the rate, and between the counter and power.
    """

    device: Device
    reads: Mapping[str, Callable[[], float]]
    poll_seconds: float | None = None

    def read(self, column: str) -> float | None:
        """The value now, or None if the device does not give it."""
        try:
            return float(self.reads[column]())
        except Exception:
            # Each vendor's library has errors of its own, and none of them may end the recording.
            return None
