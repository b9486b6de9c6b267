"""Start and stop the sampler. It is a process of its own, since a tool that holds the GIL would stall a thread."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from ipw._child import Child
from ipw._settings.energy import EnergySettings
from ipw.energy._device import Device
from ipw.telemetry._clock import ANCHOR_SECONDS


class Sampler:
    """Finds the sensors at once, and records from `start` until `close`."""

    def __init__(self, settings: EnergySettings, *, use_gpus: bool = True) -> None:
        self._child = Child("The sampler", "ipw.telemetry._sampling")
        own = {field.name: getattr(settings, field.name) for field in dataclasses.fields(EnergySettings)}
        try:
            # What the run stores about its sensors: `devices`, and why others are `unavailable`.
            self.facts: dict[str, Any] = self._child.ask({"settings": own, "use_gpus": use_gpus})
        except BaseException:
            self.close()
            raise
        self.devices = [Device(**device) for device in self.facts["devices"]]

    def start(self, path: Path) -> None:
        """Append to `path`. Every device has a reading when this returns."""
        self._path = path
        self._child.ask({"path": str(path), "anchor_seconds": ANCHOR_SECONDS})

    def watts(self) -> float | None:
        """Recent power of all devices, for a progress display."""
        with self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4096 * len(self.devices)))
            rows = [line.split(",") for line in file.read().decode().split("\n")[1:-1]]
        total = 0.0
        for device in self.devices:
            own = [row for row in rows if row[1] == device.id and row[3 if device.source == "power" else 2]]
            if len(own) < 2:
                return None
            joules, seconds = (float(own[-1][i] or 0) - float(own[0][i] or 0) for i in (2, 0))
            total += float(own[-1][3]) if device.source == "power" else max(joules, 0) / seconds
        return total

    def failure(self) -> str | None:
        """Why the sampler has ended, or None while it runs."""
        return self._child.failure()

    def close(self) -> None:
        """Take a last reading of every device, and end the process."""
        self._child.close()
