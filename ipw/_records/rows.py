"""A row of each table, and a query's story. The tables take their columns' order and types from here."""

from typing import TypedDict

from ipw._records.lines import Status
from ipw._records.run import Scope
from ipw._records.summary import EnergySource


class QueryRow(TypedDict):
    """One query and repeat. A column for each device follows, such as `gpu0_joules`, and then `energy_note`."""

    run_id: str
    agent: str
    model: str
    dataset: str
    query_id: str
    repeat: int
    category: str | None
    status: Status
    stop_reason: str | None
    error: str | None
    answer: str | None
    expected: str | None
    correct: bool | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    lm_calls: int
    tool_calls: int
    start_unix: float
    seconds: float
    joules: float | None
    gpu_joules: float | None
    cpu_joules: float | None
    dram_joules: float | None
    lm_joules: float | None
    tool_joules: float | None
    overhead_joules: float | None
    joules_above_idle: float | None
    joules_low: float | None
    joules_high: float | None
    energy_source: EnergySource
    energy_scope: Scope
    cost_usd: float | None
    provider_joules_low: float | None
    provider_joules_high: float | None
    score: float | None
    flags: str | None
    question_hash: str
    attempt: int
    queue_seconds: float | None
    prefill_joules: float | None
    decode_joules: float | None
    machine_joules: float | None
    token_note: str | None


class SpanRow(TypedDict):
    """One model call or tool call. The ledger's other columns follow, one for each device among them."""

    query_id: str
    repeat: int
    kind: str
    name: str
    start_unix: float
    seconds: float
    input_tokens: int | None
    output_tokens: int | None
    joules: float | None
    gpu_joules: float | None
    cpu_joules: float | None
    joules_low: float | None
    joules_high: float | None
    attribution: str | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    first_token_seconds: float | None
    prefill_seconds: float | None
    decode_seconds: float | None
    error: str | None
    span_id: int | None
    queue_seconds: float | None
    prefill_joules: float | None
    decode_joules: float | None
    phase_source: str | None
    energy_note: str | None
    inferred: bool | None


class StepText(TypedDict, total=False):
    """What the trace holds of one call: a model's thought, or a tool's input and observation."""

    thought: str
    input: str
    observation: str | None


class StoryStep(StepText):
    """One call, with some columns of its `SpanRow`."""

    kind: str
    name: str
    seconds: float
    input_tokens: int | None
    output_tokens: int | None
    joules: float | None
    attribution: str | None
    error: str | None
    queue_seconds: float | None
    prefill_joules: float | None
    decode_joules: float | None
    phase_source: str | None


class Trail(TypedDict):
    """What one query did. Text that the run does not hold is None."""

    question: str | None
    reply: str | None
    expected: str | None
    error: str | None
    steps: list[StoryStep]
    overhead_joules: float | None
    energy_note: str | None


class Story(QueryRow, Trail):
    """What `ipw report --query --json` prints for each repeat."""

    outcome: str
