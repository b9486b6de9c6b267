"""Give a model the user's request parameters, or say that it cannot send them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agno.models.openai import OpenAIChat, OpenAIResponses

from ipw._settings.parameters import merged
from ipw.errors import UsageError
from ipw.models._address import is_ollama


@dataclass(frozen=True, slots=True)
class Asked:
    """`--reasoning-effort` and `--model-param`. Unlike what ipw adds to a request, these are never left out."""

    effort: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def over(self, request: Mapping[str, Any], api: str) -> dict[str, Any]:
        """The body of a request to this API, with these in it."""
        efforts: dict[str, dict[str, Any]] = {
            "responses": {"reasoning": {"effort": self.effort}},
            "messages": {"output_config": {"effort": self.effort}},
            "ollama": {"think": self.effort != "none" and self.effort},
        }
        effort = efforts.get(api, {"reasoning_effort": self.effort})
        return dict(merged(merged(request, self.parameters), effort if self.effort else {}))

    def give_to(self, model: Any) -> None:
        """Set attributes of `model`. No object that it holds is changed, since a user's own may share them."""
        if not (self.effort or self.parameters):
            return
        if isinstance(model, OpenAIChat | OpenAIResponses):
            _put_in_body(model, self.over({}, "chat" if isinstance(model, OpenAIChat) else "responses"))
            return
        for name, value in merged(self.parameters, _own_effort(model, self.effort) if self.effort else {}).items():
            _put_in_class(model, name, value)


def _put_in_body(model: Any, wanted: dict[str, Any]) -> None:
    def body() -> dict[str, Any]:
        request = model.get_request_params()
        return {**request, **(request.get("extra_body") or {})}

    before, options = body(), model.request_params or {}
    # The client would refuse a keyword that OpenAI does not have.
    extra = {**(options.get("extra_body") or model.extra_body or {})}
    extra |= {name: merged(before.get(name), value) for name, value in wanted.items()}
    model.request_params = options | {"extra_body": extra}
    after = body()
    for name in (name for name in wanted if name not in after or merged(after[name], wanted[name]) != after[name]):
        raise _unsent(model, name)


def _own_effort(model: Any, effort: str) -> dict[str, Any]:
    if is_ollama(model):
        return {"think": effort != "none" and effort}
    for name, value in {
        "reasoning_effort": effort,
        "output_config": {"effort": effort},
        "thinking_level": effort,
    }.items():
        if hasattr(model, name):
            return {name: value}
    raise _unsent(model, "a reasoning effort")


def _put_in_class(model: Any, name: str, value: object) -> None:
    """As the class's own field, or else as a keyword of its client, which refuses one that it does not know."""
    options = getattr(model, "request_params", None) or {}
    is_field = name in vars(model) and name not in options
    if not (hasattr(model, "get_request_params") and (is_field or hasattr(model, "request_params"))):
        raise _unsent(model, name)
    without = copy.copy(model)
    if is_field:
        setattr(model, name, merged(getattr(model, name), value))
        setattr(without, name, None)
    else:
        model.request_params = options | {name: merged(options.get(name), value)}
        without.request_params = {key: own for key, own in options.items() if key != name}
    try:
        is_sent = model.get_request_params() != without.get_request_params()
    except (TypeError, ValueError) as error:
        raise _unsent(model, f"this value of {name}") from error
    if not is_sent:
        raise _unsent(model, name)


def _unsent(model: Any, what: str) -> UsageError:
    return UsageError(
        f"Agno's {type(model).__name__} would not send {what}. Leave it out, or give the provider's "
        "OpenAI-compatible address with --base-url."
    )
