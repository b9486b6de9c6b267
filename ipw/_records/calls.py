"""What is recorded of an agent, and of its calls."""

from typing import Literal, TypedDict


class Usage(TypedDict, total=False):
    """What the server said of one model call. A key is absent where it said nothing."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    first_token_seconds: float
    prefill_seconds: float
    decode_seconds: float
    finish_reason: str | None


class Tokens(TypedDict):
    """Each count, summed over a query's model calls; None if any reply lacked it."""

    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None


class ToolFacts(TypedDict):
    """One tool of the agent. `settings` are its params, which the user may have named."""

    name: str
    settings: dict[str, object]


class AgentFacts(TypedDict, total=False):
    """What run.json says of the agent. Each kind of agent has its own keys."""

    kind: Literal["agno", "function", "command"]
    name: str | None
    instructions: object
    tool_protocol: str | None
    tools: list[ToolFacts]
    settings: dict[str, object]
    arguments: list[str]
    model_calls_recorded: bool
    warm_up_error: str
