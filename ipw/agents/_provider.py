"""A call through one of Agno's model classes, or the user's own, with its reply fed to the reader."""

import contextlib
import copy
from collections.abc import Callable, Generator, Iterator, Mapping
from enum import Enum
from typing import Any

from agno.models.base import Model
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.models.response import ModelResponse

from ipw._agno_private import is_agnos_own, send_thinking_back, show_replies
from ipw.agents._completion import Request
from ipw.agents._json import Json, an_object, at
from ipw.agents._reply import THINKING_KEYS, UNSENT_THINKING, Reader, is_anthropics_or_ollamas

OPENAI = (OpenAIChat, OpenAIResponses)
_ANTHROPIC_SECONDS = 3600.0


def texts(
    model: Model, request: Request, extra: Mapping[str, object], reader: Reader, whole: ModelResponse, *, stream: bool
) -> Generator[str, None, None]:
    """The reply's text as it comes. `whole` gets what Agno made of it, which holds what a provider needs sent back."""
    is_agnos, fed = is_agnos_own(model), list[str]()

    def see(raw: object) -> None:
        body = _body(raw)
        # Those two want a turn back as Agno's classes make it.
        if is_agnos and not is_anthropics_or_ollamas(body):
            fed.append(reader.feed(body))
        else:
            reader.note(body)
        if not reader.knows_shape:
            # The text and the calls are what the class makes of them. It may drop the thinking, as Ollama's does.
            message = an_object(at(body, "choices.delta" if stream else "choices.message") or body.get("message"))
            reader.add({key: message.get(key) for key in THINKING_KEYS}, whole=False)

    with _watched(model, extra, see) as own:
        for piece in own.invoke_stream(**request) if stream else [own.invoke(**request)]:
            if not reader.knows_shape:
                content = piece.content if isinstance(piece.content, list) else str(piece.content or "")
                message = {"content": content, UNSENT_THINKING: piece.reasoning_content, "tool_calls": piece.tool_calls}
                fed.append(reader.add(_as_json(message), whole=not stream))
            provider_data = {**(whole.provider_data or {}), **(piece.provider_data or {})}
            vars(whole).update({name: value for name, value in vars(piece).items() if value})
            whole.provider_data = provider_data or None
            yield "".join(fed)
            fed.clear()
    if not {"input_tokens", "output_tokens"} & reader.usage.keys() and whole.response_usage:
        reader.note({"usage": _agno_usage(model, whole.response_usage)})


@contextlib.contextmanager
def _watched(model: Model, extra: Mapping[str, object], see: Callable[[object], None]) -> Iterator[Model]:
    """A copy that sends `extra`, and a turn's thinking, and shows `see` each reply before Agno drops a part."""
    own: Any = copy.copy(model)
    if isinstance(own, OpenAIChat) or type(own).__module__ == "agno.models.ollama.chat":
        send_thinking_back(own)
    if isinstance(own, OPENAI):
        # The Responses API has no seed and no stop.
        taken = {name: value for name, value in extra.items() if name == "timeout" or isinstance(own, OpenAIChat)}
        own.request_params = taken | (own.request_params or {})
    elif _is_anthropics(own) and hasattr(own, "request_params"):
        # Without a timeout, its client refuses a high cap on a call that is not streamed.
        timeout = extra.get("timeout") or getattr(own, "timeout", None) or _ANTHROPIC_SECONDS
        own.request_params = {"timeout": timeout} | (own.request_params or {})
    show_replies(own, see)
    before = vars(own).copy()
    try:
        yield own
    finally:
        # What the model keeps from call to call, such as its client and that client's connections.
        vars(model).update({name: value for name, value in vars(own).items() if before.get(name) is not value})


def _is_anthropics(model: Model) -> bool:
    """Also where Bedrock, Vertex or Azure serves it."""
    return model.provider == "Anthropic" or any(kind.__name__ == "Claude" for kind in type(model).__mro__)


def _body(raw: object) -> Json:
    """Mistral's client wraps each piece of a stream."""
    body = an_object(_as_json(raw))
    return an_object(body["data"]) if body.keys() == {"data"} else body


def _as_json(value: Any, depth: int = 12) -> Any:
    """A client's typed objects as the JSON that they stand for."""
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "model_dump"):
        return value.model_dump(warnings=False)
    if isinstance(value, list | tuple) and depth:
        return [_as_json(item, depth - 1) for item in value]
    if (isinstance(value, Mapping) or hasattr(value, "__dict__")) and depth:
        fields = value if isinstance(value, Mapping) else vars(value)
        return {name: _as_json(own, depth - 1) for name, own in fields.items() if not str(name).startswith("_")}
    return value


def _agno_usage(model: Model, counts: object) -> Json:
    """Agno's counts, under the names whose rules they follow. It reads a missing count as 0."""
    names = {"input_tokens": "input", "output_tokens": "output"}
    names["thoughts_token_count" if model.provider == "Google" else "reasoning_tokens"] = "reasoning"
    if _is_anthropics(model) or model.provider == "AwsBedrock":
        names |= {"cache_read_input_tokens": "cache_read", "cache_creation_input_tokens": "cache_write"}
    else:
        names["cached_tokens"] = "cache_read"
    return {name: count for name, its in names.items() if (count := getattr(counts, f"{its}_tokens", 0))}
