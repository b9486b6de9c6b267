"""What a shareable copy holds in place of the sensors' and the agent's facts. A key that is added here is published."""

from typing import Literal, NotRequired, TypedDict

from ipw._records.note import WarningRecord
from ipw._records.sensors import Kind, Source


class SharedDevice(TypedDict):
    """A `DeviceRecord` without its UUID."""

    id: str
    kind: Kind
    source: Source
    sensor: str
    name: str
    wrap_joules: float | None
    tick_seconds: float | None
    shared: bool
    clock_error_seconds: float
    meter: str | None
    beside_model: bool
    host_meter: NotRequired[str | None]
    includes_cpu: NotRequired[bool]


class SharedSensors(TypedDict):
    """The devices, and the warnings with their words withheld."""

    devices: list[SharedDevice]
    warnings: list[str]
    warning_records: NotRequired[list[WarningRecord]]


class SharedTool(TypedDict):
    """A tool without its settings."""

    name: str


class SharedAgent(TypedDict, total=False):
    """An agent without its instructions and arguments."""

    kind: Literal["agno", "function", "command", "record", "meter"]
    tool_protocol: str | None
    tools: list[SharedTool]
