"""Run an Agno `Agent` as one query. Each model that it holds is observed, and the rest is left to Agno."""

import contextlib
import copy
import dataclasses
import functools
import importlib
import inspect
import json
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import pydantic
from agno.agent import Agent
from agno.exceptions import RunCancelledException
from agno.models.base import Model
from agno.models.message import Message
from agno.models.response import ModelResponse
from agno.run.agent import RunOutput
from agno.run.base import RunStatus
from agno.tools import Function, Toolkit

from ipw._secrets import environment_keys, scrub
from ipw.agents._call import without_retries
from ipw.agents._episode import Episode
from ipw.agents._guard import Guard
from ipw.agents._result import AgentRunResult, Step
from ipw.agents._turns import Limits, Turns
from ipw.errors import ModelError
from ipw.models import address_of
from ipw.tools import CURRENT, refuse_pauses, wait_for

_SECOND_MODELS = ("reasoning_model", "parser_model", "output_model", "followup_model")
# Parts of an agent that have a `model`, or take the agent's.
HOLDERS = (
    *("memory_manager", "session_summary_manager", "compression_manager"),
    *("compaction", "followups", "learning", "reasoning_agent"),
)
_FALLBACKS = ("on_error", "on_rate_limit", "on_context_overflow")

# Agno would import these during the first tool call, and that query would pay.
for _module in ("agno.team", "agno.offload.store", "agno.run.authorization"):
    importlib.import_module(_module)

# Agno logs to stdout the errors that we raise or record.
logging.getLogger("agno").addFilter(lambda record: record.levelno < logging.INFO or not CURRENT.get(None))


class Driver:
    """The models of one agent, which all its queries share."""

    def __init__(self, model: Model, limits: Limits) -> None:
        self.model, self.limits = without_retries(model), limits
        self._seconds: dict[str, Model] = {}

    def run(
        self,
        agent: Agent,
        given: str | list[Message],
        episode: Episode,
        *,
        on_a_loop: bool,
        turns: Callable[..., Turns] = Turns,
        **media: Any,
    ) -> AgentRunResult:
        """`agent` is this query's own, and is changed. `turns` observes the loop that answers. Errors are raised."""
        run = _Run(self, episode, turns)
        run.observe(agent)
        output = None
        try:
            with contextlib.suppress(RunCancelledException):
                if on_a_loop:
                    output = wait_for(agent.arun(given, stream=False, **media))
                else:
                    output = agent.run(given, stream=False, **media)
        except CancelledError:
            run.guard.wait()
            episode.raise_if_stopped()
            raise
        return run.result(output)

    def second(self, place: str, model: Model) -> Model:
        """The model at `place` in the agent. A new client for each query would cost more than the query."""
        if place not in self._seconds:
            self._seconds[place] = without_retries(model)
        return self._seconds[place]


class _Run:
    def __init__(self, driver: Driver, episode: Episode, turns: Callable[..., Turns]) -> None:
        self.guard = Guard()
        self._driver, self._episode, self._turns = driver, episode, turns
        self._answering: Turns | None = None

    def observe(self, agent: Agent) -> None:
        agent.model = self._stand_in("model", self._driver.model)
        for place, model, put in second_models(agent):
            put(self._stand_in(place, model))
        for each in filter(None, [agent, agent.reasoning_agent]):
            each.__class__ = quiet(each.__class__)  # type: ignore[arg-type]

    def result(self, output: RunOutput | None) -> AgentRunResult:
        turns, content = self._answering, output and output.content
        if self.guard.fatal:
            raise self.guard.fatal
        if output and output.status is RunStatus.cancelled and not output.cancellation_stage:
            # Agno has swallowed a Ctrl-C.
            raise KeyboardInterrupt
        if not output or output.status is not RunStatus.completed:
            cause = "a hook refused its answer" if turns and content == turns.answer else str(content)
            cause = "it waits for a person's input" if output and output.is_paused else cause
            raise self.guard.failures.get(cause) or ModelError(
                f"The agent failed: {scrub(cause, environment_keys())[:2000]}"
            )
        outputs = dict(content) if isinstance(content, pydantic.BaseModel) else {}
        text = _as_text(content)
        self._episode.add_step(dataclasses.replace(turns.unshown if turns else Step(""), answer=text))
        # A second model, a schema or a hook may have rewritten the answer.
        reply = turns.reply if turns and text == turns.answer else text
        return AgentRunResult(
            text, stop_reason=turns.stop_reason if turns else "answered", reply=reply, outputs=outputs
        )

    def _stand_in(self, place: str, model: Model) -> Model:
        """Closures, since Agno's managers deep-copy a model, and would copy a bound method's object too."""

        def response(*messages: Any, **options: Any) -> ModelResponse:
            turns = self._begin(place, model, options)
            return turns.finish(type(model).response(turns.observed_model(), *messages, **options))

        async def aresponse(*messages: Any, **options: Any) -> ModelResponse:
            turns = self._begin(place, model, options)
            return turns.finish(await type(model).aresponse(turns.observed_model(), *messages, **options))

        stand_in: Any = copy.copy(model)
        stand_in.response, stand_in.aresponse = response, aresponse
        stand_in.invoke = lambda **request: self._begin(place, model, {}).invoke(**request)
        return stand_in

    def _begin(self, place: str, model: Model, options: dict[str, Any]) -> Turns:
        driver, tools = self._driver, options.get("tools") or []
        with self.guard.watching():
            refuse_pauses(tools)
            if place != "model":
                model = driver.second(place, model)
                if (model.id, address_of(model)) != (driver.model.id, address_of(driver.model)):
                    self._episode.flags.add("second_model")
        # Agno hands its run only to the loop that answers.
        if place.startswith(("model", *_FALLBACKS)) and options.get("run_response"):
            self._answering = self._turns(model, self._episode, self.guard, driver.limits, tools)
            return self._answering
        return Turns(model, self._episode, self.guard, driver.limits, tools, answers=False)


def second_models(agent: Agent) -> Iterator[tuple[str, Model, Callable[[Model], object]]]:
    """Each one's place, itself, and how to put another there. Their holders, which Agno would share, become copies."""
    for name in _SECOND_MODELS:
        if model := getattr(agent, name):
            yield name, model, functools.partial(setattr, agent, name)
    for name in HOLDERS:
        if hasattr(holder := getattr(agent, name), "model"):
            setattr(agent, name, holder := copy.copy(holder))
            if isinstance(holder.model, Model):
                yield name, holder.model, functools.partial(setattr, holder, "model")
    if agent.fallback_config:
        lists = {name: list(getattr(agent.fallback_config, name)) for name in _FALLBACKS}
        agent.fallback_config = dataclasses.replace(agent.fallback_config, **lists)  # type: ignore[arg-type]
        for name, models in lists.items():
            for index, model in enumerate(models):
                yield f"{name}[{index}]", model, functools.partial(models.__setitem__, index)


@functools.cache
def quiet(kind: type[Agent]) -> type[Agent]:
    """The class with telemetry off for good. AGNO_TELEMETRY=true would override the argument."""
    return type(kind.__name__, (kind,), {"telemetry": property(lambda self: False, lambda self, value: None)})


def needs_a_loop(part: object) -> bool:
    """Whether any of an agent's parts is async. Under `run`, Agno refuses or skips those, and MCP tools too."""
    if isinstance(part, dict | list | tuple):
        return any(map(needs_a_loop, part.values() if isinstance(part, dict) else part))
    if isinstance(part, Toolkit):
        is_mcp = any("MCPTools" in kind.__name__ for kind in type(part).__mro__)
        return is_mcp or bool(part.async_functions.keys() - part.functions.keys()) or needs_a_loop(part.functions)
    if isinstance(part, Function):
        return needs_a_loop([part.entrypoint, part.tool_hooks])
    return inspect.iscoroutinefunction(part) or inspect.isasyncgenfunction(part)


def _as_text(content: object) -> str:
    if isinstance(content, pydantic.BaseModel):
        return content.model_dump_json()
    return json.dumps(content) if isinstance(content, dict) else str(content or "")
