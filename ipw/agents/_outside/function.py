"""A Python callable as the agent: the question in, the reply out."""

import contextlib
import dataclasses
import inspect
import logging
from collections.abc import Callable
from typing import Any

from agno.models.base import Model

from ipw._names import name_of
from ipw._records.calls import AgentFacts
from ipw._secrets import environment_keys, scrub
from ipw.agents._episode import Episode
from ipw.agents._outside.visit import Visit
from ipw.agents._react_solver import warm_up
from ipw.agents._result import AgentRunResult
from ipw.errors import UsageError
from ipw.models import Connection, connect, is_embedded
from ipw.tools import finished

_MODEL_KEYWORDS = {"base_url", "api_key"}
_KEYWORDS = {*_MODEL_KEYWORDS, "attachment"}
_TAKE_THEM = "give the function the parameters base_url and api_key, and hand them to its client"

_log = logging.getLogger("ipw")


def keywords_of(function: Any) -> set[str]:
    """Which of our keywords `function` names. It must need nothing but them and the question."""
    if inspect.isclass(function) or not callable(function):
        kind = "a class" if inspect.isclass(function) else f"a {type(function).__name__}"
        raise UsageError(f"The agent is {kind}. Give an Agno Agent, or a function from the question to the reply.")
    try:
        signature = inspect.signature(function)
    except ValueError:
        return set()
    named = _KEYWORDS & signature.parameters.keys()
    try:
        signature.bind("question", **dict.fromkeys(named))
    except TypeError as error:
        raise UsageError(
            f"Cannot call the agent {name_of(function)}: {error}. It takes the question first, "
            "and may name base_url, api_key and attachment."
        ) from None
    if len(named & _MODEL_KEYWORDS) == 1:
        raise UsageError(f"The agent {name_of(function)} names only one of base_url and api_key. It needs both.")
    return named


def takes_model(function: Any) -> bool:
    """Whether `function` calls the run's model, through the proxy."""
    return keywords_of(function) >= _MODEL_KEYWORDS


def unseen_connection(
    model: str, base_url: str | None, temperature: float | None, max_tokens: int | None, *, scope_is_known: bool
) -> Connection:
    """The model of a function that calls it by itself. The run can record only what the settings say of it."""
    embedded = is_embedded(model, base_url)
    if temperature is not None or max_tokens or (embedded and model != "local"):
        raise UsageError(f"ipw cannot set this agent's model, temperature or token cap. For that, {_TAKE_THEM}.")
    if not embedded:
        return dataclasses.replace(connect(model, base_url=base_url), max_tokens=None)
    if not scope_is_known:
        _log.warning("ipw cannot tell where this agent's model runs. If on this machine, add --energy-scope full.")
    unknown = type("Unknown", (Model,), dict.fromkeys(Model.__abstractmethods__))
    return Connection(unknown(id="unknown"), "client")


class FunctionAgent:
    """Calls the function in the query's thread; an async one runs on an event loop that all queries share."""

    def __init__(
        self, function: Callable[..., Any], connection: Connection, max_retries: int, keep_models: bool = False
    ) -> None:
        self._function, self._connection, self._max_retries = function, connection, max_retries
        self._keywords = keywords_of(function)
        self._proxy = None
        if takes_model(function):
            from ipw.agents._outside.proxy import Proxy

            self._proxy = Proxy(connection, keep_models=keep_models)
        else:
            _log.info("This agent's model calls and tokens are not recorded. To record them, %s.", _TAKE_THEM)

    def solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        """Answer one question."""
        visit, proxy = Visit(episode), self._proxy
        try:
            with proxy.admitting(visit) if proxy else contextlib.nullcontext("") as key:
                offered = {"base_url": proxy and proxy.url, "api_key": key, "attachment": episode.attachment}
                returned = finished(self._function(prompt, **{name: offered[name] for name in self._keywords}))
        except (Exception, SystemExit) as error:
            episode.raise_if_stopped()
            raise visit.failed(scrub(f"{type(error).__name__}: {error}", environment_keys())[:2000]) from error
        if (reply := getattr(returned, "content", returned)) is None:
            raise visit.failed("The agent returned None. Return its reply as text.")
        return visit.answered(str(reply))

    def warm_up(self) -> AgentFacts:
        """One call to the model, past the agent."""
        if self._proxy:
            warm_up(self._connection.model, self._max_retries)
        return {"kind": "function", "model_calls_recorded": bool(self._proxy)}

    def close(self) -> None:
        """End the proxy."""
        if self._proxy:
            self._proxy.close()
