"""Run an Agno `Agent` as one query. Each model that it holds is observed, and the rest is left to Agno."""

import contextlib
import copy
import dataclasses
import functools
import importlib
import inspect
import json
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, Unpack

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
from ipw.tools import Media, refuse_pauses, wait_for

_SECOND_MODELS = ("reasoning_model", "parser_model", "output_model", "followup_model")
# Parts of an agent that have a `model`, or take the agent's.
_HOLDERS = (
    *("memory_manager", "session_summary_manager", "compression_manager"),
    *("compaction", "followups", "learning", "reasoning_agent"),
)
_FALLBACKS = ("on_error", "on_rate_limit", "on_context_overflow")

# Agno would import these during the first tool call, and that query would pay.
for _module in ("agno.team", "agno.offload.store", "agno.run.authorization"):
    importlib.import_module(_module)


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
        **media: Unpack[Media],
    ) -> AgentRunResult:
        """`agent` is this query's own, and is changed. `turns` observes the loop that answers. Errors are raised."""
        run = _Run(self, agent, episode, turns)
        output = None
        try:
            with run.guard.listening(), contextlib.suppress(RunCancelledException):
                if on_a_loop:
                    output = wait_for(agent.arun(given, stream=False, **media))
                else:
                    output = agent.run(given, stream=False, **media)
        except CancelledError:
            run.guard.wait()
            episode.raise_if_stopped()
            raise
        except KeyboardInterrupt:
            episode.stop()
            raise
        return run.result(output)

    def second(self, place: str, model: Model) -> Model:
        """The model at `place` in the agent. A new client for each query would cost more than the query."""
        if place not in self._seconds:
            self._seconds[place] = without_retries(model)
        return self._seconds[place]


class _Run:
    """One query's agent, with a stand-in for each of its models."""

    def __init__(self, driver: Driver, agent: Agent, episode: Episode, turns: Callable[..., Turns]) -> None:
        self.guard = Guard()
        self._driver, self._episode, self._turns = driver, episode, turns
        # Its stand-ins refer to this, and collecting such a cycle for each query would take CPU time that is metered.
        self._agent = weakref.proxy(agent)
        # The last loop of the agent's own, and the last whose text became the answer.
        self._answering: Turns | None = None
        self._wording: Turns | None = None
        agent.model = self._stand_in("model", driver.model)
        swap_second_models(agent, self._stand_in)
        if agent.reasoning_model and not agent.reasoning_agent:
            # The one that Agno would build could report its use.
            agent.reasoning_agent = Agent(model=agent.reasoning_model)
        for each in filter(None, [agent, agent.reasoning_agent]):
            each.__class__ = quiet(each.__class__)  # type: ignore[arg-type]

    def result(self, output: RunOutput | None) -> AgentRunResult:
        turns, content = self._answering, output and output.content
        if self.guard.fatal:
            raise self.guard.fatal
        if output and output.status is RunStatus.cancelled and not output.cancellation_stage:
            # Agno has swallowed a Ctrl-C.
            raise KeyboardInterrupt
        if output and output.status is not RunStatus.error and self.guard.tell():
            self._episode.flags.add("agno_warning")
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
        reasons = (own.stop_reason for own in (self._wording, turns) if own and own.stop_reason != "answered")
        return AgentRunResult(text, stop_reason=next(reasons, "answered"), reply=reply, outputs=outputs)

    def _stand_in(self, place: str, model: Model) -> Model:
        """Closures, since Agno's managers deep-copy a model, and would copy a bound method's object too."""

        def response(*messages: Any, **options: Any) -> ModelResponse:
            turns = self._begin(place, model, options.get("tools"), options.get("run_response"))
            return turns.finish(type(model).response(turns.observed_model(), *messages, **options))

        async def aresponse(*messages: Any, **options: Any) -> ModelResponse:
            turns = self._begin(place, model, options.get("tools"), options.get("run_response"))
            return turns.finish(await type(model).aresponse(turns.observed_model(), *messages, **options))

        stand_in: Any = copy.copy(model)
        stand_in.response, stand_in.aresponse = response, aresponse
        stand_in.invoke = lambda **request: self._begin(place, model, None, None).invoke(**request)
        return stand_in

    def _begin(self, place: str, model: Model, tools: list[object] | None, run: RunOutput | None) -> Turns:
        driver, tools = self._driver, tools or []
        with self.guard.watching():
            refuse_pauses(tools)
            if place != "model":
                model = driver.second(place, model)
                if (model.id, address_of(model)) != (driver.model.id, address_of(driver.model)):
                    self._episode.flags.add("second_model")
        # A manager, or another agent inside a tool, may use the same model.
        if run and run.agent_id == self._agent.id:
            self._answering = self._turns(model, self._episode, self.guard, driver.limits, tools)
            return self._answering
        aside = Turns(model, self._episode, self.guard, driver.limits, tools, answers=False)
        self._wording = aside if place in ("output_model", "parser_model") else self._wording
        return aside


def swap_second_models(agent: Agent, swap: Callable[[str, Model], Model]) -> None:
    """Replace each by what `swap` gives for its place and for it. Their holders, which Agno shares, become copies."""
    for name in _SECOND_MODELS:
        if model := getattr(agent, name):
            setattr(agent, name, swap(name, model))
    for name in _HOLDERS:
        if hasattr(holder := getattr(agent, name), "model"):
            setattr(agent, name, holder := copy.copy(holder))
            if isinstance(holder.model, Model):
                holder.model = swap(name, holder.model)
    if agent.fallback_config:
        agent.fallback_config = config = copy.copy(agent.fallback_config)
        for name in _FALLBACKS:
            setattr(config, name, [swap(f"{name}[{at}]", model) for at, model in enumerate(getattr(config, name))])


@functools.cache
def quiet(kind: type[Agent]) -> type[Agent]:
    """The class with telemetry off for good. AGNO_TELEMETRY=true would override the argument."""
    return type(kind.__name__, (kind,), {"telemetry": property(lambda self: False, lambda self, value: None)})


def has_async_parts(agent: Agent) -> bool:
    """Whether Agno's `run` would refuse or skip a part of the agent, so that it needs `arun`."""
    parts: list[object] = [agent.tools, agent.instructions, agent.system_message, agent.knowledge_retriever]
    parts += [*(agent.pre_hooks or ()), *(agent.post_hooks or ()), *(agent.dependencies or {}).values()]
    for tool in agent.tools if isinstance(agent.tools, list) else ():
        if isinstance(tool, Toolkit) and (is_mcp(tool) or tool.async_functions.keys() - tool.functions.keys()):
            return True
        parts.append(tool.entrypoint if isinstance(tool, Function) else tool)
    return any(
        inspect.iscoroutinefunction(part) or inspect.isasyncgenfunction(part) for part in parts if callable(part)
    )


def is_mcp(tool: object) -> bool:
    """By its name, as Agno tells, since the class needs a package that may be missing."""
    return any("MCPTools" in kind.__name__ for kind in type(tool).__mro__)


def _as_text(content: object) -> str:
    if isinstance(content, pydantic.BaseModel):
        return content.model_dump_json()
    return json.dumps(content) if isinstance(content, dict) else str(content or "")
