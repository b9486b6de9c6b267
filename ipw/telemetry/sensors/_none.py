"""No sensor on this machine."""

from ipw._settings.energy import EnergySettings
from ipw.telemetry.sensors._channel import Channel


def find(settings: EnergySettings) -> list[Channel]:
    """With --meter: leave this machine's energy out."""
    return []
