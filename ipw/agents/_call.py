"""One model call: a span for each try, and the reply as the server gave it."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from agno.exceptions import ModelAuthenticationError
from agno.models.base import Model
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.models.response import ModelResponse

from ipw._agno_private import is_plain, show_replies
from ipw._records.calls import Usage
from ipw.agents._completion import Request, complete
from ipw.agents._episode import Episode
from ipw.agents._failure import may_pass, model_error
from ipw.agents._reply import ToolCall, joined_calls, split_thinking, tool_calls, usage_of
from ipw.errors import ModelError, QueryTimeoutError
from ipw.telemetry import now

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 300
_FAILED = ("error", "abort", "content_filter", "failed")
_OPENAI = (OpenAIChat, OpenAIResponses)
OnToken = Callable[[str], object] | None


@dataclass(frozen=True, slots=True)
class Reply:
    """One turn of the model."""

    text: str
    thinking: str
    calls: list[ToolCall]
    truncated: bool
    usage: Usage
    seconds: float
    span_id: int
    # Agno's own object, which holds what a provider needs sent back.
    response: ModelResponse


def without_retries(model: Model) -> Model:
    """The model with a client that tries each call once, so that a wait falls outside the span."""
    if not any(kind.__module__.startswith("agno.") for kind in type(model).__mro__ if kind is not Model):
        # The user's own class, whose client we do not know.
        return model
    own: Any = copy.copy(model)
    if hasattr(own, "max_retries"):
        own.max_retries = 0
    try:
        if isinstance(own, _OPENAI):
            own.client = own.get_client().with_options(max_retries=0)
    except ModelAuthenticationError as error:
        raise model_error(error, model) from error
    return own


def call_model(
    model: Model,
    request: Request,
    episode: Episode,
    *,
    stream: bool,
    on_token: OnToken,
    stop: str | None,
    max_retries: int,
) -> Reply:
    """Send `request`, the arguments of Agno's `invoke`, and try again where that may help."""
    for tries in itertools.count():
        try:
            return _try(model, request, episode, stream, on_token, stop)
        except ModelError as error:
            wait = error.retry_after_seconds
            wait = min(_FIRST_WAIT_SECONDS * 2**tries, 30) if wait is None else wait
            if tries >= max_retries or not may_pass(error) or wait > _LONGEST_WAIT_SECONDS:
                raise
            episode.flags.add("retried")
            episode.stopped.wait(wait)
    raise AssertionError


def _try(model: Model, request: Request, episode: Episode, stream: bool, on_token: OnToken, stop: str | None) -> Reply:
    body: dict[str, Any] = {}
    with episode.span("lm", model=model.id) as span:
        try:
            # At its timeout the client hangs up, which makes the server stop generating.
            extra = {"timeout": episode.seconds_left(), "seed": episode.seed, "stop": stop and [stop]}
            extra = {name: value for name, value in extra.items() if value is not None}
            if is_plain(model) and not stream:
                response = complete(model, request, extra, body)
            else:
                with _watched(model, extra, body) as own:
                    response = (
                        _streamed(own, request, episode, on_token, span.results) if stream else own.invoke(**request)
                    )
        except QueryTimeoutError:
            raise
        except Exception as error:
            episode.raise_if_stopped()
            raise model_error(error, model) from error
        finally:
            span.results |= usage_of(body)
        if not (isinstance(model, _OPENAI) and "usage" in body):
            span.results |= _agno_usage(model, response)
        finish = body.get("finish_reason")
        span.results["finish_reason"] = finish
        episode.calls.append(span.results)
        if finish in _FAILED:
            raise ModelError(f"The model server ended its reply with finish_reason {finish!r}.")
        if stream and isinstance(model, _OPENAI) and not (finish or body.get("usage")):
            raise ModelError("The model server's stream ended before its reply did.", unreachable=True)
    thinking, text = split_thinking(str(response.content or ""))
    return Reply(
        text=text,
        thinking="\n".join(filter(None, [str(response.reasoning_content or "").strip(), thinking])),
        calls=tool_calls(response.tool_calls or []),
        truncated=finish in ("length", "max_tokens", "incomplete"),
        usage=span.results,
        seconds=span.seconds,
        span_id=span.id,
        response=response,
    )


@contextlib.contextmanager
def _watched(model: Model, extra: Mapping[str, object], body: dict[str, Any]) -> Iterator[Model]:
    """A copy that sends `extra`, and fills `body` with what Agno would drop: usage, timings and finish_reason."""
    own: Any = copy.copy(model)
    show_replies(own, lambda raw: _note(raw, body))
    if isinstance(own, _OPENAI):
        # The Responses API has no seed and no stop.
        taken = {name: value for name, value in extra.items() if name == "timeout" or isinstance(own, OpenAIChat)}
        own.request_params = taken | (own.request_params or {})
    before = vars(own).copy()
    try:
        yield own
    finally:
        # What the model keeps from call to call, such as its client and that client's connections.
        vars(model).update({name: value for name, value in vars(own).items() if before.get(name) is not value})


def _note(raw: Any, body: dict[str, Any]) -> None:
    """Read a provider's reply, or a piece of its stream."""
    if getattr(raw, "type", None) in ("response.completed", "response.incomplete", "response.failed"):
        raw = raw.response
    for key in ("usage", "timings", "metrics"):
        if value := getattr(raw, key, None):
            body[key] = value.model_dump(warnings=False) if hasattr(value, "model_dump") else value
    choice = (getattr(raw, "choices", None) or [raw])[0]
    reasons = (getattr(choice, key, None) for key in ("finish_reason", "stop_reason", "done_reason", "status"))
    body["finish_reason"] = next((r for r in reasons if isinstance(r, str)), body.get("finish_reason"))


def _streamed(model: Model, request: Request, episode: Episode, on_token: OnToken, results: Usage) -> ModelResponse:
    whole, start = ModelResponse(role="assistant", content="", reasoning_content=""), now()
    for piece in model.invoke_stream(**request):
        episode.raise_if_stopped()
        if piece.content or piece.reasoning_content or piece.tool_calls:
            results.setdefault("first_token_seconds", now() - start)
        if piece.content and on_token:
            on_token(piece.content)
        whole.content = f"{whole.content}{piece.content or ''}"
        whole.reasoning_content = f"{whole.reasoning_content}{piece.reasoning_content or ''}"
        whole.tool_calls += piece.tool_calls or []
        whole.provider_data = {**(whole.provider_data or {}), **(piece.provider_data or {})}
        # Some servers send a running total with every piece.
        whole.response_usage = piece.response_usage or whole.response_usage
    whole.tool_calls = joined_calls(
        [piece if isinstance(piece, dict) else piece.model_dump(warnings=False) for piece in whole.tool_calls]
    )
    return whole


def _agno_usage(model: Model, response: ModelResponse) -> Usage:
    """Agno reads a missing count as 0, so here 0 means unknown."""
    names = {"input": "input", "output": "output", "cached": "cache_read", "reasoning": "reasoning"}
    counts = {f"{ours}_tokens": getattr(response.response_usage, f"{its}_tokens", 0) for ours, its in names.items()}
    if model.provider == "Anthropic" and (usage := response.response_usage):
        # Anthropic counts the cached part of a prompt apart; everywhere else it is inside the input.
        counts["input_tokens"] += usage.cache_read_tokens + usage.cache_write_tokens
    return cast(Usage, {name: count for name, count in counts.items() if count})
