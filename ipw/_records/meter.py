"""What `Meter` and `ipw doctor` find."""

from typing import NotRequired, TypedDict

from ipw._records.note import Warned
from ipw._records.sensors import DeviceFacts, DeviceRecord, Probe
from ipw._records.summary import DeviceName, EnergySource


class MeteredDevice(DeviceName, DeviceFacts):
    """One of the devices that a block's joules sum."""


class Share(TypedDict):
    """The ledger's columns of one query. Each device has one too, such as `gpu0_joules`."""

    joules: float | None
    gpu_joules: NotRequired[float | None]
    cpu_joules: NotRequired[float | None]
    dram_joules: NotRequired[float | None]
    machine_joules: NotRequired[float | None]
    joules_above_idle: float | None
    joules_low: float | None
    joules_high: float | None
    energy_note: str | None
    lm_joules: float | None
    tool_joules: float | None
    overhead_joules: float | None
    queue_seconds: float | None
    prefill_joules: float | None
    decode_joules: float | None


class MeterSummary(Share, Warned):
    """A metered block."""

    seconds: float
    # Of the spans that are neither a model's call nor a tool's. `overhead_joules` is what lies in no span.
    span_joules: float | None
    energy_source: EnergySource
    energy_basis: list[MeteredDevice]
    # Why the joules of a kind of call are None, where none was seen.
    energy_reasons: dict[str, str]


class ExaminedDevice(DeviceRecord):
    """A device, and how finely it can be read. Spans under `resolves_seconds` are interpolated."""

    watts: float | None
    step_seconds: float | None
    resolves_seconds: float | None
    # How long a run must be for its total to be within 2%.
    least_run_seconds: float | None
    probe: Probe


class Diagnosis(Warned):
    """What `ipw doctor --json` prints. `unavailable` says why each other sensor cannot be used."""

    energy_source: EnergySource
    devices: list[ExaminedDevice]
    unavailable: dict[str, str]
