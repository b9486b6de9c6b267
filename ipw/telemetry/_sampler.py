"""Start and stop the sampler. It is a process of its own, since a tool that holds the GIL would stall a thread."""

import csv
import dataclasses
import os
from pathlib import Path
from typing import Any

from ipw._child import Child
from ipw._settings.energy import EnergySettings
from ipw.energy._device import Device
from ipw.telemetry._clock import ANCHOR_SECONDS, now
from ipw.telemetry._poller import HEADER


class Sampler:
    """Finds and probes the sensors at once, and records from `start` until `close`."""

    def __init__(self, settings: EnergySettings, *, use_gpus: bool = True) -> None:
        self._child = Child("The sampler", "ipw.telemetry._sampling")
        own = {field.name: getattr(settings, field.name) for field in dataclasses.fields(EnergySettings)}
        try:
            # What a run stores: `devices`, their `probe`, why other sensors are `unavailable`, and `warnings`.
            self.facts: dict[str, Any] = self._child.ask({"settings": own, "use_gpus": use_gpus})
        except BaseException:
            self.close()
            raise
        self.devices = [Device(**device) for device in self.facts["devices"]]
        self.pid = self._child.process.pid

    def start(self, path: Path) -> None:
        """Append to `path`. Every device has a reading when this returns."""
        self._path = path
        self._child.ask({"path": str(path), "anchor_seconds": ANCHOR_SECONDS})

    def watts(self) -> float | None:
        """The power of all devices in the last two seconds or so, for a progress display."""
        with self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8192 * len(self.devices)))
            rows = list(csv.DictReader(file.read().decode().split("\n")[1:-1], HEADER.strip().split(",")))
        total, since = 0.0, now() - 2
        for device in self.devices:
            column = "watts" if device.source == "power" else "joules"
            own = [(float(r["unix"]), float(r[column])) for r in rows if r["device"] == device.id and r[column]]
            own = [reading for reading in own if reading[0] > since]
            if len(own) < 2 or (column == "joules" and own[-1][1] < own[0][1]):
                return None
            total += own[-1][1] if column == "watts" else (own[-1][1] - own[0][1]) / (own[-1][0] - own[0][0])
        return total

    def failure(self) -> str | None:
        """Why the sampler has ended, or None while it runs."""
        return self._child.failure()

    def close(self) -> None:
        """Take a last reading of every device, and end the process."""
        self._child.close()
