"""The lines that a run appends: to its journal, its scores and its counters. A shareable copy lacks their text."""

from typing import Any, Literal, NotRequired, TypedDict

from ipw._records.calls import Tokens
from ipw._records.sensors import SensorFacts
from ipw._records.shared import SharedSensors

Status = Literal["ok", "error", "timeout"]
Interruption = Literal["server", "suspended", "stopped", "no_query"]
# Its type, its Unix time and its metadata, in which users may have put anything.
EventRecord = tuple[str, float, dict[str, Any]]


class RecordingLine(TypedDict):
    """One process's stretch of the run starts."""

    type: Literal["recording"]
    recording: int
    unix: float
    anchor_seconds: float
    sensors: SensorFacts | SharedSensors
    ipw: str


class IdleLine(TypedDict):
    """The idle baseline was taken."""

    type: Literal["idle"]
    start_unix: float
    end_unix: float


class Place(TypedDict):
    """Which try at which query."""

    attempt: int
    query_id: str
    repeat: int
    position: int


class StartLine(Place):
    """An attempt is about to start."""

    type: Literal["start"]
    start_unix: float


class TraceStep(TypedDict):
    """A `Step` in JSON. The last of `span_ids` is the tool call's, if there is an action."""

    thought: str
    action: str | None
    input: object
    observation: str | None
    answer: str | None
    seconds: float
    span_ids: list[int]


class Bill(TypedDict, total=False):
    """What a query cost at a provider, as far as that is known."""

    cost_usd: float
    provider_joules_low: float
    provider_joules_high: float


class Interrupted(TypedDict, total=False):
    """Only in an attempt that does not count, since something other than the model spoilt it."""

    interrupted: Interruption


class EndLine(Place, Tokens, Bill, Interrupted):
    """An attempt has ended, well or badly."""

    type: Literal["end"]
    start_unix: float
    end_unix: float
    question: NotRequired[str]
    question_hash: str
    category: str | None
    expected: NotRequired[str | None]
    status: Status
    stop_reason: str | None
    error: str | None
    reply: NotRequired[str | None]
    flags: list[str]
    events: list[EventRecord]
    trace: NotRequired[list[TraceStep] | None]


class StopLine(TypedDict):
    """The recording ends."""

    type: Literal["stop"]
    unix: float
    harness_cpu_seconds: float
    machine_cpu_seconds: float


JournalLine = RecordingLine | IdleLine | StartLine | EndLine | StopLine


class ScoreLine(TypedDict):
    """One scorer's verdict on one attempt."""

    attempt: int
    query_id: str
    repeat: int
    scorer: str
    answer: str | None
    correct: bool | None
    error: str | None
    score: float | None


class Counters(TypedDict):
    """The tokens that a server has read and written for all its clients."""

    input_tokens: int
    output_tokens: int
    counts_cached: bool


class CounterLine(Counters):
    """One reading of the server's counters."""

    recording: int
    unix: float
