"""One model call: a span for each try, and the reply as the server gave it."""

import contextlib
import copy
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any

from agno.exceptions import ModelAuthenticationError
from agno.models.base import Model
from agno.models.response import ModelResponse

from ipw._agno_private import is_plain
from ipw._records.calls import Usage
from ipw.agents._completion import Request, chunks, complete
from ipw.agents._episode import Episode
from ipw.agents._failure import may_pass, model_error, never_connected, refuses_tools
from ipw.agents._json import Json, an_object
from ipw.agents._provider import OPENAI, texts
from ipw.agents._reply import Reader, Said
from ipw.errors import ModelError
from ipw.models import CAPS, Offer, asking_for_timings, round_trips, with_own_connections
from ipw.telemetry import now

_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 300
OnToken = Callable[[str], object] | None


@dataclass(frozen=True, slots=True)
class Reply:
    """One turn of the model."""

    said: Said
    truncated: bool
    usage: Usage
    seconds: float
    span_id: int
    # Agno's own object, which holds what a provider needs sent back.
    response: ModelResponse


def without_retries(model: Model) -> Model:
    """The model with a client that tries each call once, so that a wait falls outside the span, and can hang up."""
    if not any(kind.__module__.startswith("agno.") for kind in type(model).__mro__ if kind is not Model):
        # The user's own class, whose client we do not know.
        return model
    own: Any = copy.copy(model)
    if hasattr(own, "max_retries"):
        own.max_retries = 0
    try:
        if isinstance(own, OPENAI):
            own.client = with_own_connections(own.get_client())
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
    added: Json = {}
    if isinstance(model, OPENAI):
        added = {name: getattr(model, name, None) for name in CAPS} | {"seed": episode.seed, "stop": stop and [stop]}
    if is_plain(model):
        added |= {"stream_options": {"include_usage": True}} if stream else asking_for_timings(model)
    offer, tries = Offer(model, {name: value for name, value in added.items() if value is not None}), 0
    while True:
        try:
            reply = _try(_capped(model, offer.sent), request, episode, stream, on_token, offer.sent)
        except ModelError as error:
            if isinstance(model, OPENAI) and not refuses_tools(error) and offer.gives_way(error.status, str(error)):
                continue
            wait = error.retry_after_seconds
            wait = min(_FIRST_WAIT_SECONDS * 2**tries, 30) if wait is None else wait
            if tries >= max_retries or not may_pass(error) or wait > _LONGEST_WAIT_SECONDS:
                raise
            episode.flags.add("retried")
            episode.stopped.wait(wait)
            tries += 1
        else:
            offer.taken()
            return reply


def _capped(model: Model, sent: Mapping[str, object]) -> Model:
    """The model with the cap that its server takes."""
    if not isinstance(model, OPENAI) or all(getattr(model, name, None) == sent.get(name) for name in CAPS):
        return model
    vars(own := copy.copy(model)).update({name: sent.get(name) for name in CAPS})
    return own


def _try(
    model: Model, request: Request, episode: Episode, stream: bool, on_token: OnToken, sent: Mapping[str, object]
) -> Reply:
    reader, response = Reader(_cap(model)), ModelResponse(role="assistant")
    with episode.model_call(model=model.id) as span:
        # For a client that a stopped query cannot hang up.
        extra = {"timeout": episode.seconds_left(), **sent}
        extra = {name: value for name, value in extra.items() if value is not None and name not in CAPS}
        if is_plain(model):
            pieces = _plain_texts(model, request, extra, reader, stream)
        else:
            pieces = texts(model, request, extra, reader, response, stream=stream)
        start = now()
        try:
            with round_trips() as trips, contextlib.closing(pieces):
                for text in pieces:
                    if reader.error or reader.flaw:
                        raise ValueError(reader.error or reader.flaw)
                    if stream:
                        episode.raise_if_stopped()
                        if reader.started:
                            span.results.setdefault("first_token_seconds", now() - start)
                        if text and on_token:
                            on_token(text)
        except Exception as error:
            episode.raise_if_stopped()
            failed = model_error(error, model)
            if reader.finish_reason and reader.usage:
                episode.book(span, reader.usage | {"finish_reason": reader.finish_reason})
            elif failed.status or never_connected(error):
                episode.book(span, None)
            raise failed from error
        usage = reader.usage
        if trips:
            span.results["round_trip_seconds"] = round(sum(trips), 4)
        if stream and isinstance(model, OPENAI) and not reader.finish_reason and not reader.has_last_usage:
            episode.raise_if_stopped()
            raise ModelError("The model server's stream ended before its reply did.", unreachable=True)
        episode.book(span, usage | {"finish_reason": reader.finish_reason})
        if failure := reader.failure:
            raise ModelError(failure)
    return Reply(reader.said(), reader.is_truncated(usage), span.results, span.seconds, span.id, response)


def _plain_texts(
    model: Model, request: Request, extra: Mapping[str, object], reader: Reader, stream: bool
) -> Generator[str, None, None]:
    if stream:
        with contextlib.closing(chunks(model, request, extra)) as pieces:
            yield from map(reader.feed, pieces)
    else:
        body: Json = {}
        complete(model, request, extra, body)
        yield reader.feed(body)


def _cap(model: Model) -> int | None:
    """The most tokens that the model's requests allow, wherever its class keeps that."""
    holders = ("extra_body", "request_params", "options", "generation_config")
    places = [*(an_object(getattr(model, name, None)) for name in holders), vars(model)]
    caps = (place.get(name) for place in places for name in (*CAPS, "num_predict"))
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)
