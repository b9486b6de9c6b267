"""Read the end of a recording that is under way, and wait there for devices that move seldom."""

import csv
import itertools
import logging
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ipw.energy import Device
from ipw.telemetry._clock import now
from ipw.telemetry._poller import HEADER

_BYTES_EACH = 8192
_QUIET_SECONDS = 3.0


def latest(path: Path, devices: Sequence[Device], among: int) -> dict[Device, list[tuple[float, float]]]:
    """The last times and values of each device's source, in a file of `among` devices."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _BYTES_EACH * among))
        rows = list(csv.DictReader(file.read().decode().split("\n")[1:-1], HEADER.strip().split(",")))
    columns = {device: "watts" if device.source == "power" else "joules" for device in devices}
    return {
        device: [(float(row["unix"]), float(row[column])) for row in rows if row["device"] == device.id and row[column]]
        for device, column in columns.items()
    }


def moves(readings: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The readings that differ from the one before."""
    return [later for earlier, later in itertools.pairwise(readings) if later[1] != earlier[1]]


def wait_for_moves(path: Path, devices: Sequence[Device], among: int, failure: Callable[[], object]) -> None:
    """Until each device has told of this moment: it has moved since, or has had the time to."""
    began, waiting, said = now(), list(devices), False
    while waiting and not failure():
        time.sleep(0.1)
        waiting = [
            device
            for device, own in latest(path, waiting, among).items()
            # A move that shows at once may have been made before this moment.
            if not any(unix > began + 0.4 for unix, _ in moves(own))
            and now() < began + 1.1 * (device.tick_seconds or 0) + 0.7
        ]
        if waiting and not said and (said := now() > began + _QUIET_SECONDS):
            most = max(device.tick_seconds or 0 for device in waiting)
            logging.getLogger("ipw").info("Waiting up to %.0f s for %s to move.", most, waiting[0].id)
