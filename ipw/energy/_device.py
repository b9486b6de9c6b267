"""The things that draw power."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Source = Literal["counter", "power", "estimate"]
# A device's counter and its power come from one sensor that is good to about 5%, so they should agree this well.
MOST_MISMATCH = 0.1


@dataclass(frozen=True, slots=True)
class Device:
    """One thing that draws power, as a sensor sees it."""

    id: str
    kind: Literal["gpu", "cpu", "dram"]
    source: Source
    sensor: str
    name: str
    uuid: str | None = None
    # Where the counter starts again from zero, if it does.
    wrap_joules: float | None = None
    # How often the counter moves, where that is known beforehand.
    tick_seconds: float | None = None
    # Whether others can use the device unseen, as with one MIG slice of a board.
    shared: bool = False
    # How far the readings' clock may be from the spans', either way.
    clock_error_seconds: float = 0.0
    # The remote meter that reads it, such as `meter1`.
    meter: str | None = None
    # Whether the model runs on its machine.
    beside_model: bool = True


def model_devices(devices: Iterable[Device]) -> list[Device]:
    """Those that run the model: the GPUs of its machine, else that machine's CPUs."""
    beside = [device for device in devices if device.beside_model]
    kind = "gpu" if any(device.kind == "gpu" for device in beside) else "cpu"
    return [device for device in beside if device.kind == kind]
