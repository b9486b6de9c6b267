"""Every use of a name that Agno keeps private. A test holds all other files to its public ones."""

import copy
from collections.abc import Callable
from typing import Any

from agno.models.message import Message
from agno.models.openai import OpenAIChat

# The key, in a message's provider_data, of the fields that go on the wire with it.
SENT_BACK = "ipw_sent_back"
_READERS = ("invoke", "invoke_stream", "_parse_provider_response", "_parse_provider_response_delta")


def is_plain(model: Any) -> bool:
    """Whether the model leaves OpenAI's request and reply as they are: no subclass or patch changes them."""
    return all(getattr(getattr(model, name), "__func__", None) is getattr(OpenAIChat, name) for name in _READERS)


def is_agnos_own(model: Any) -> bool:
    """Whether no code of the user's has a say in what the model's reply is."""
    return all(str(getattr(getattr(model, name), "__module__", "")).startswith("agno.") for name in _READERS)


def on_the_wire(model: OpenAIChat, messages: list[Message], compressed: bool) -> object:
    """The messages as the model would send them, with their thinking."""
    if any(message.provider_data for message in messages):
        send_thinking_back(model := copy.copy(model))
    return model._format_all_messages(messages, compressed)


def send_thinking_back(model: Any) -> None:
    """Have `model` send each message with its `SENT_BACK` fields. Agno drops a turn's thinking."""
    plain = model._format_message

    def with_thinking(message: Message, *arguments: Any, **options: Any) -> Any:
        return plain(message, *arguments, **options) | (message.provider_data or {}).get(SENT_BACK, {})

    model._format_message = with_thinking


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
