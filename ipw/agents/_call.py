"""One model call: a span for each try, and the reply as the server gave it."""

import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agno.models.base import Model
from agno.models.openai import OpenAIChat
from agno.models.response import ModelResponse

from ipw.agents._completion import complete, is_plain
from ipw.agents._episode import Episode
from ipw.agents._failure import may_pass, model_error
from ipw.agents._reply import ToolCall, joined_calls, split_thinking, tool_calls, usage_of
from ipw.errors import ModelError, QueryTimeoutError
from ipw.telemetry._clock import now
from ipw.telemetry._spans import OpenSpan

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 300
_FAILED = ("error", "abort", "content_filter")


@dataclass(frozen=True, slots=True)
class Reply:
    """One turn of the model."""

    text: str
    thinking: str
    calls: list[ToolCall]
    truncated: bool
    usage: dict[str, Any]
    seconds: float
    span_id: int
    # Agno's own object, which holds what a provider needs sent back.
    response: ModelResponse


def without_retries(model: Model) -> Model:
    """A copy that tries each call once, so that a wait falls outside the span. Its copies share one client."""
    model = copy.copy(model)
    model.retries = 0
    model.cache_response = False
    if hasattr(model, "max_retries"):
        model.max_retries = 0
    if isinstance(model, OpenAIChat):
        model.client = model.get_client().with_options(max_retries=0)
    return model


def call_model(
    model: Model,
    request: dict[str, Any],
    episode: Episode,
    *,
    stream: bool,
    stop: str | None,
    max_retries: int,
) -> Reply:
    """Send `request`, the arguments of Agno's `invoke`, and try again where that may help."""
    for tries in itertools.count():
        try:
            return _try(model, request, episode, stream, stop)
        except ModelError as error:
            wait = error.retry_after_seconds
            wait = min(_FIRST_WAIT_SECONDS * 2**tries, 30) if wait is None else wait
            if tries >= max_retries or not may_pass(error) or wait > _LONGEST_WAIT_SECONDS:
                raise
            episode.flags.add("retried")
            episode.stopped.wait(wait)
    raise AssertionError


def _try(model: Model, request: dict[str, Any], episode: Episode, stream: bool, stop: str | None) -> Reply:
    body: dict[str, Any] = {}
    with episode.span("lm", model=model.id) as span:
        try:
            response = _respond(model, request, episode, stream, stop, span, body)
        except QueryTimeoutError:
            raise
        except Exception as error:
            episode.raise_if_stopped()
            raise model_error(error, model) from error
        finally:
            span.results |= usage_of(body)
        if not isinstance(model, OpenAIChat):
            span.results |= _agno_usage(model, response)
        finish = body.get("finish_reason")
        span.results["finish_reason"] = finish
        episode.calls.append(span.results)
        if finish in _FAILED:
            raise ModelError(f"The model server ended its reply with finish_reason {finish!r}.")
        if stream and isinstance(model, OpenAIChat) and not (finish or body.get("usage")):
            raise ModelError("The model server's stream ended before its reply did.", unreachable=True)
    thinking, text = split_thinking(str(response.content or ""))
    return Reply(
        text=text,
        thinking="\n".join(filter(None, [str(response.reasoning_content or "").strip(), thinking])),
        calls=tool_calls(response.tool_calls or []),
        truncated=finish in ("length", "max_tokens") or body.get("status") == "incomplete",
        usage=span.results,
        seconds=span.seconds,
        span_id=span.id,
        response=response,
    )


def _respond(
    model: Model, request: dict[str, Any], episode: Episode, stream: bool, stop: str | None, span: OpenSpan, body: Any
) -> ModelResponse:
    """Make the call, and fill `body` with what Agno would drop: usage, timings and finish_reason."""
    # At its timeout the client hangs up, which makes the server stop generating.
    extra = {"timeout": episode.seconds_left(), "seed": episode.seed, "stop": stop and [stop]}
    extra = {name: value for name, value in extra.items() if value is not None}
    if is_plain(model) and not stream:
        return complete(model, request, extra, body)

    def noting(parse: Callable[..., Any]) -> Callable[..., Any]:
        def note(raw: Any, *arguments: Any, **options: Any) -> Any:
            for key in ("usage", "timings", "status"):
                if value := getattr(raw, key, None):
                    body[key] = value.model_dump(warnings=False) if hasattr(value, "model_dump") else value
            choice = (getattr(raw, "choices", None) or [raw])[0]
            reasons = (getattr(choice, key, None) for key in ("finish_reason", "stop_reason", "done_reason"))
            body["finish_reason"] = next((r for r in reasons if isinstance(r, str)), body.get("finish_reason"))
            return parse(raw, *arguments, **options)

        return note

    own: Any = copy.copy(model)
    own._parse_provider_response = noting(own._parse_provider_response)
    own._parse_provider_response_delta = noting(own._parse_provider_response_delta)
    if isinstance(own, OpenAIChat):
        own.request_params = extra | (own.request_params or {})
    return _streamed(own, request, episode, span.results) if stream else own.invoke(**request)


def _streamed(model: Model, request: dict[str, Any], episode: Episode, results: dict[str, Any]) -> ModelResponse:
    whole, start = ModelResponse(role="assistant", content="", reasoning_content=""), now()
    for piece in model.invoke_stream(**request):
        episode.raise_if_stopped()
        if piece.content or piece.reasoning_content or piece.tool_calls:
            results.setdefault("first_token_seconds", now() - start)
        if piece.content and episode.on_token:
            episode.on_token(piece.content)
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


def _agno_usage(model: Model, response: ModelResponse) -> dict[str, int]:
    """Agno reads a missing count as 0, so here 0 means unknown."""
    names = {"input": "input", "output": "output", "cached": "cache_read", "reasoning": "reasoning"}
    counts = {f"{ours}_tokens": getattr(response.response_usage, f"{its}_tokens", 0) for ours, its in names.items()}
    if model.provider == "Anthropic" and (usage := response.response_usage):
        # Anthropic counts the cached part of a prompt apart; everywhere else it is inside the input.
        counts["input_tokens"] += usage.cache_read_tokens + usage.cache_write_tokens
    return {name: count for name, count in counts.items() if count}
