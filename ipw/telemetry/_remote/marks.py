"""The rows of a readings file that tell of a meter's clock and link. Like its readings, they are in its own time."""

from ipw.telemetry.sensors._channel import COLUMNS

# A clock sample. `window_seconds` is the meter's time less the client's, as the request left and as the reply came.
ASKED, ANSWERED = "asked", "answered"
# Readings are missing here: the meter is a new process with a new clock, or its buffer had overflowed.
RESTARTED, DROPPED = "restarted", "dropped"


def device_of(meter: str, mark: str) -> str:
    """What stands in the device column."""
    return f"{meter}:{mark}"


def row(meter: str, mark: str, meter_unix: float, client_unix: float | None = None) -> str:
    """A line of the file."""
    ahead = "" if client_unix is None else f"{meter_unix - client_unix:.6f}"
    return f"{meter_unix:.6f},{device_of(meter, mark)},{ahead}{',' * len(COLUMNS)}\n"
