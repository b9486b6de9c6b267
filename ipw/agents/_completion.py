"""A Chat Completions call whose reply is read as plain JSON.

Agno's reader loses malformed tool calls and splits <think> blocks wrongly, and the client's typed layer costs a
quarter of the call's CPU time.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Required, TypedDict

from agno.models.message import Message
from agno.models.response import ModelResponse

from ipw._agno_private import on_the_wire
from ipw.models import asking_for_timings, post_chat

_OPTIONS = {"extra_headers": "headers", "extra_query": "params", "extra_body": "extra_json", "timeout": "timeout"}


class Request(TypedDict, total=False):
    """The arguments of Agno's `invoke`."""

    messages: Required[list[Message]]
    assistant_message: Message
    response_format: object
    tools: Sequence[object] | None
    tool_choice: object
    run_response: object
    compress_tool_results: bool


def complete(model: Any, request: Request, extra: Mapping[str, object], seen: dict[str, Any]) -> ModelResponse:
    """Do what `model.invoke(**request)` does, with `extra` parameters. `seen` gets the body and finish_reason."""
    names = ("response_format", "tools", "tool_choice", "run_response")
    body = (
        dict(extra)
        | asking_for_timings(model)
        | model.get_request_params(**{name: request.get(name) for name in names})
    )
    options = {option: body.pop(name) for name, option in _OPTIONS.items() if name in body}
    messages = on_the_wire(model, request["messages"], request.get("compress_tool_results", False))
    reply = post_chat(model, {"model": model.id, "messages": messages, **body}, options)
    match reply:
        case {"error": {"message": problem}} | {"error": str() as problem} if problem:
            raise ValueError(problem)
        case {"choices": [{"message": dict() as message} as choice, *_]} if not reply.get("error"):
            seen |= reply | {"finish_reason": choice.get("finish_reason")}
            return _response(message)
    raise ValueError(f"the reply is no chat completion: {str(reply)[:200]!r}")


def _response(message: dict[str, Any]) -> ModelResponse:
    content = message.get("content") or message.get("refusal")
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    if not isinstance(content, str | None):
        raise ValueError(f"the reply's content is no text: {str(content)[:200]!r}")
    calls = message.get("tool_calls") or []
    if not all(isinstance(call, dict) and isinstance(call.get("function"), dict) for call in calls):
        raise ValueError(f"the reply holds a tool call with no function: {str(calls)[:200]}")
    thinking = message.get("reasoning_content") or message.get("reasoning")
    return ModelResponse(role="assistant", content=content, reasoning_content=thinking, tool_calls=calls)
