"""A Chat Completions call whose reply is plain JSON.

Agno's reader loses malformed tool calls and splits <think> blocks wrongly, and the client's typed layer costs a
quarter of the call's CPU time.
"""

from collections.abc import Generator, Mapping, Sequence
from typing import Any, Required, TypedDict

import openai
from agno.models.message import Message

from ipw._agno_private import on_the_wire
from ipw.agents._json import Json, an_object
from ipw.models import post_chat

_OPTIONS = {"extra_headers": "headers", "extra_query": "params", "timeout": "timeout"}


class Request(TypedDict, total=False):
    """The arguments of Agno's `invoke`."""

    messages: Required[list[Message]]
    assistant_message: Message
    response_format: object
    tools: Sequence[object] | None
    tool_choice: object
    run_response: object
    compress_tool_results: bool


def complete(model: Any, request: Request, extra: Mapping[str, object], seen: Json) -> None:
    """Send what `model.invoke(**request)` would, with `extra` parameters. `seen` gets the reply's body."""
    reply = post_chat(model, *_body_and_options(model, request, dict(extra)))
    match reply:
        case {"error": {"message": problem}} | {"error": str() as problem} if problem:
            raise ValueError(problem)
        case {"choices": [{"message": dict()}, *_]} if not reply.get("error"):
            seen |= reply
        case _:
            raise ValueError(f"the reply is no chat completion: {str(reply)[:200]!r}")


def chunks(model: Any, request: Request, extra: Mapping[str, object]) -> Generator[Json, None, None]:
    """The same, streamed. To close it is to hang up."""
    body, options = _body_and_options(model, request, {**extra, "stream": True})
    with model.get_client().post(
        "/chat/completions", cast_to=object, body=body, options=options, stream=True, stream_cls=openai.Stream[object]
    ) as stream:
        yield from map(an_object, stream)


def _body_and_options(model: Any, request: Request, extra: Json) -> tuple[Json, Json]:
    names = ("response_format", "tools", "tool_choice", "run_response")
    body = extra | model.get_request_params(**{name: request.get(name) for name in names})
    options = {option: body.pop(name) for name, option in _OPTIONS.items() if name in body}
    extra_body = body.pop("extra_body", None) or {}
    messages = on_the_wire(model, request["messages"], request.get("compress_tool_results", False))
    return {"model": model.id, "messages": messages, **body, **extra_body}, options
