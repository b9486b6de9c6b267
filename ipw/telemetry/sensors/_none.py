"""No sensor on this machine."""

from ipw.telemetry.sensors._channel import Channel


def find() -> list[Channel]:
    """With --meter: leave this machine's energy out."""
    return []
