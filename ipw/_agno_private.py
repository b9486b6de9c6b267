"""Every use of a name that Agno keeps private. A test holds all other files to its public ones."""

from collections.abc import Callable
from typing import Any

from agno.models.message import Message
from agno.models.openai import OpenAIChat

_PLAIN = (OpenAIChat.invoke, OpenAIChat._parse_provider_response)


def is_plain(model: Any) -> bool:
    """Whether the model leaves OpenAI's request and reply as they are: no subclass or patch changes them."""
    methods = (model.invoke, model._parse_provider_response)
    return tuple(getattr(method, "__func__", None) for method in methods) == _PLAIN


def on_the_wire(model: OpenAIChat, messages: list[Message], compressed: bool) -> object:
    """The messages as the model would send them."""
    return model._format_all_messages(messages, compressed)


def show_replies(model: Any, see: Callable[[Any], object]) -> None:
    """Have `model` hand `see` each reply, or piece of a stream, before Agno reads it and drops a part."""

    def showing(parse: Callable[..., Any]) -> Callable[..., Any]:
        def parse_after_showing(*arguments: Any, **options: Any) -> Any:
            see([*arguments, *options.values()][0])
            return parse(*arguments, **options)

        return parse_after_showing

    model._parse_provider_response = showing(model._parse_provider_response)
    model._parse_provider_response_delta = showing(model._parse_provider_response_delta)


def falls_back_on_openais_key(model: OpenAIChat) -> bool:
    """Whether the model, given no key, would send OPENAI_API_KEY to its own provider."""
    return type(model)._get_client_params is OpenAIChat._get_client_params


def is_marked_for_approval(function: object) -> bool:
    """Whether a plain function has Agno's `@approval`."""
    return getattr(function, "_agno_approval_type", None) is not None
