"""What is recorded of the sensors, and what the ledger finds of each."""

from typing import Literal, NotRequired, TypedDict

from ipw._records.note import WarningRecord


class DeviceRecord(TypedDict):
    """A `Device` in JSON."""

    id: str
    kind: Literal["gpu", "cpu", "dram"]
    source: Literal["counter", "power", "estimate"]
    sensor: str
    name: str
    uuid: str | None
    wrap_joules: float | None
    tick_seconds: float | None
    shared: bool
    clock_error_seconds: float
    meter: str | None
    beside_model: bool


class Probe(TypedDict):
    """How a device is read, and why."""

    poll_seconds: float
    reason: str
    faulty: NotRequired[bool]
    kept_when_fast: NotRequired[float]
    kept_when_slow: NotRequired[float]


class SensorFacts(TypedDict):
    """The devices of a recording, each one's probe by its id, and why each other sensor was left out."""

    devices: list[DeviceRecord]
    probe: dict[str, Probe]
    unavailable: dict[str, str]
    warnings: list[str]
    warning_records: NotRequired[list[WarningRecord]]


class DeviceFacts(TypedDict):
    """What the ledger found of one device in one recording."""

    source: Literal["counter", "power", "estimate"]
    idle_watts: float | None
    step_seconds: float | None
    delay_seconds: float | None
    ramp_seconds: float | None
    counter_over_power: float | None
    faults: list[str]
    clock_ahead_seconds: NotRequired[float | None]
    clock_drift_ppm: NotRequired[float | None]
    clock_error_seconds: NotRequired[float | None]
