"""The things that draw power."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import cast

from ipw._records.sensors import DeviceRecord, Kind
from ipw._records.sensors import Source as Source

# A device's counter and its power come from one sensor that is good to about 5%, so they should agree this well.
MOST_MISMATCH = 0.1


@dataclass(frozen=True, slots=True)
class Device:
    """One thing that draws power: a sensor's own `Device`, and where in a recording it comes from."""

    id: str
    kind: Kind
    source: Source
    sensor: str
    name: str
    uuid: str | None = None
    wrap_joules: float | None = None
    tick_seconds: float | None = None
    shared: bool = False
    # How far the readings' clock may be from the spans', either way.
    clock_error_seconds: float = 0.0
    # The remote meter that reads it, such as `meter1`.
    meter: str | None = None
    # Whether the model runs on its machine.
    beside_model: bool = True
    # The first remote meter on its machine, or None where that is this machine.
    host_meter: str | None = None
    includes_cpu: bool = False

    @property
    def most_watts(self) -> float:
        """No such device draws more, so a reading that says so is false."""
        return 200_000 if self.kind == "machine" else 10_000

    def record(self) -> DeviceRecord:
        """For JSON."""
        return cast(DeviceRecord, asdict(self))


@dataclass(frozen=True, slots=True)
class Gap:
    """A stretch between two readings of a device's `column` in which reads failed. An open side is infinite."""

    column: str
    reason: str
    start_unix: float
    end_unix: float


def model_devices(devices: Iterable[Device]) -> list[Device]:
    """Those that run the model: the GPUs of its machine, else that machine's CPUs, else the whole machine."""
    beside = [device for device in devices if device.beside_model]
    kind = next((kind for kind in ("gpu", "cpu") if any(device.kind == kind for device in beside)), "machine")
    return [device for device in beside if device.kind == kind]


def counted(devices: Iterable[Device]) -> list[Device]:
    """Those whose joules are added up. A whole machine contains its devices, and stands in where none is measured."""
    devices = list(devices)
    measured = {device.host_meter for device in devices if device.kind != "machine" and device.source != "estimate"}
    by_machine = {device.host_meter for device in devices if device.kind == "machine"} - measured
    return [device for device in devices if (device.kind == "machine") == (device.host_meter in by_machine)]
