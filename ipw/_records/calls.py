"""What is recorded of an agent, and of its calls."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

# The errors of a call that no model worked on: a refusal, or a connection that was never made. Old folders hold
# nothing but these words to go by.
_UNSERVED = re.compile(
    r"The model server answered [345]\d\d|Cannot reach the model server.*?(refused|Cannot connect to host"
    r"|Connection timeout to host|Failed to connect|connection attempts failed|No route to host|is unreachable"
    r"|service not known|nor servname|name resolution|No address associated|getaddrinfo|CERTIFICATE_|WRONG_VERSION)"
)


class Usage(TypedDict, total=False):
    """What the server said of one model call. A key is absent where it said nothing."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    first_token_seconds: float
    round_trip_seconds: float
    prefill_seconds: float
    decode_seconds: float
    finish_reason: str | None
    # Through the proxy, where the model had tools: how many calls of them its reply asked for.
    tools_asked: int


class Tokens(TypedDict):
    """Each count, summed over a query's model calls; None if any reply lacked it, or any call was cut off."""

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

    kind: Literal["agno", "function", "command", "record", "meter"]
    name: str | None
    instructions: object
    tool_protocol: str | None
    tools: list[ToolFacts]
    settings: dict[str, object]
    arguments: list[str]
    model_calls_recorded: bool
    warm_up_error: str


def is_cut_off(call: Mapping[str, Any]) -> bool:
    """Whether a model call, given as its span's metadata, failed while the server may have been working on it."""
    if not (error := call.get("error")):
        return False
    if "cut_off" in call:
        return bool(call["cut_off"])
    if call.get("input_tokens") is not None:
        # Some streams carry a running total.
        return not call.get("finish_reason")
    return not _UNSERVED.match(error)


def lacks_counts(call: Mapping[str, Any]) -> bool:
    """Whether a model call used tokens that are not known. One that was refused used none."""
    if call.get("error") and (is_cut_off(call) or call.get("input_tokens") is None):
        return is_cut_off(call)
    return call.get("input_tokens") is None or call.get("output_tokens") is None
