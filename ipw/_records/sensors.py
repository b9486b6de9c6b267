"""What is recorded of the sensors, and what the ledger finds of each."""

from typing import Literal, NotRequired, TypedDict

from ipw._records.note import WarningRecord

Kind = Literal["gpu", "cpu", "dram", "machine"]
Source = Literal["counter", "power", "estimate"]


class DeviceRecord(TypedDict):
    """A `Device` in JSON. A shareable copy has no `uuid`."""

    id: str
    kind: Kind
    source: Source
    sensor: str
    name: str
    uuid: NotRequired[str | None]
    wrap_joules: float | None
    tick_seconds: float | None
    shared: bool
    clock_error_seconds: float
    meter: str | None
    beside_model: bool
    host_meter: NotRequired[str | None]
    includes_cpu: NotRequired[bool]


class Probe(TypedDict):
    """How a device is read, and why."""

    poll_seconds: float
    reason: str
    faulty: NotRequired[bool]
    kept_when_fast: NotRequired[float]
    kept_when_slow: NotRequired[float]
    watts: NotRequired[float]


class SensorFacts(TypedDict):
    """The devices of a recording, each one's probe by its id, and why each other sensor was left out.

    The sampler gives every key. A shareable copy has only `devices` and `warnings`, and older runs lack the records.
    """

    devices: list[DeviceRecord]
    probe: NotRequired[dict[str, Probe]]
    unavailable: NotRequired[dict[str, str]]
    warnings: list[str]
    warning_records: NotRequired[list[WarningRecord]]


class DeviceFacts(TypedDict):
    """What the ledger found of one device in one recording."""

    source: Source
    idle_watts: float | None
    step_seconds: float | None
    delay_seconds: float | None
    ramp_seconds: float | None
    counter_over_power: float | None
    faults: list[str]
    clock_ahead_seconds: NotRequired[float | None]
    clock_drift_ppm: NotRequired[float | None]
    clock_error_seconds: NotRequired[float | None]
