"""A user's own Agno `Agent`: each query runs on a fresh copy, whose model calls and tool calls are spans."""

import asyncio
import contextlib
import copy
import dataclasses
import inspect
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pydantic
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.exceptions import RunCancelledException
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.run.base import RunStatus
from agno.tools import Function, FunctionCall, Toolkit

from ipw._secrets import environment_keys, scrub
from ipw._settings import RunConfig
from ipw.agents._agno import quiet, stand_in_for
from ipw.agents._call import call_model, without_retries
from ipw.agents._episode import Episode
from ipw.agents._outside.borrowed import warm_up
from ipw.agents._result import AgentRunResult, Step, StopReason
from ipw.errors import IpwError, ModelError, UsageError
from ipw.models._connect import Connection
from ipw.tools._async import wait_for

# Parts that call a model and keep what they learn. Agno's copies would share them.
_MANAGERS = ("memory_manager", "session_summary_manager", "compression_manager")
_SECOND_MODELS = (
    *("reasoning_model", "reasoning_agent", "parser_model", "output_model", "followup_model"),
    *("fallback_models", "fallback_config"),
)


def check(agent: Agent) -> None:
    """Refuse an agent of which the run could not give a true account."""
    others = [name for name in _SECOND_MODELS if getattr(agent, name)]
    for name in (*_MANAGERS, "compaction", "followups"):
        own = getattr(getattr(agent, name), "model", None)
        if own is not None and (name not in _MANAGERS or own.id != getattr(agent.model, "id", None)):
            others.append(name)
    if others:
        raise UsageError(f"A run meters one model, and this agent's {others[0]} is a second. Build it without that.")
    if not isinstance(agent.learning, bool | None):
        raise UsageError("This agent's learning would carry one query's answers into the next. Build it without that.")


class AgnoAgent:
    """The user's object is only ever read."""

    def __init__(self, agent: Agent, config: RunConfig, connection: Connection) -> None:
        self._agent, self._config = agent, config
        try:
            self._model = without_retries(connection.model)
        except ModelError as error:
            raise UsageError(f"The agent's model has no key: {error}") from error

    def _solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        turns = _Turns(self._model, self._config, episode)
        agent, output = _fresh_copy(self._agent, turns.stand_in()), None
        if episode.attachment:
            prompt += f"\n\nThe attached file is at: {episode.attachment}"
        with contextlib.suppress(RunCancelledException):
            if _needs_a_loop(agent):
                output = wait_for(agent.arun(prompt, stream=False, **episode.media))
            else:
                output = agent.run(prompt, stream=False, **episode.media)
        if turns.raised:
            raise turns.raised[0]
        if output is None or output.status is not RunStatus.completed:
            cause = "it waits for a person's input" if output and output.is_paused else output and output.content
            raise IpwError(f"The agent did not finish: {scrub(str(cause), environment_keys())[:2000]}")
        reply = _reply_in(output)
        episode.add_step(dataclasses.replace(turns.unspent, answer=reply))
        return AgentRunResult(reply, reply=reply, stop_reason=turns.stop_reason)

    def _warm_up(self) -> dict[str, Any]:
        # Agno imports much at its first use of an agent.
        _fresh_copy(self._agent, self._model).initialize_agent()
        warm_up(self._model, self._config)
        return {"kind": "agno", "name": self._agent.name, "instructions": self._agent.instructions}

    def close(self) -> None:
        """The tools are the user's to close."""


class _Turns:
    """One query's model calls and tool calls. Agno's own loop decides on them."""

    def __init__(self, model: Model, config: RunConfig, episode: Episode) -> None:
        self._model, self._config, self._episode = model, config, episode
        self._rounds = 0
        self.raised: list[BaseException] = []
        self.stop_reason: StopReason = "answered"
        # The last model call, until a step has shown it.
        self.unspent = Step("")

    def stand_in(self) -> Model:
        """A copy of the model that reports here."""
        model = stand_in_for(self._model)
        run, arun = model.run_function_call, model.arun_function_call

        async def ainvoke(**request: Any) -> ModelResponse:
            # The loop's own pool has a few threads, which would cap --concurrency.
            pool = ThreadPoolExecutor(1)
            try:
                return await asyncio.wrap_future(pool.submit(self._invoke, **request))
            finally:
                pool.shutdown(wait=False)

        def run_function_call(function_call: FunctionCall, function_call_results: list[Any], **rest: Any) -> Any:
            with self._tool(function_call) as observed:
                events = list(run(function_call, function_call_results, **rest))
                observed.append(function_call_results[-1].content)
            return iter(events)

        async def arun_function_call(function_call: FunctionCall) -> Any:
            with self._tool(function_call) as observed:
                outcome = await arun(function_call)
                observed.append(function_call.error or function_call.result)
            return outcome

        # Agno's managers deep-copy the model, which would copy a bound method's object too.
        model.invoke, model.ainvoke = lambda **request: self._invoke(**request), ainvoke
        model.run_function_call, model.arun_function_call = run_function_call, arun_function_call
        return model

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except IpwError as error:
            self.raised.append(error)
            # Agno would make any other error the text of its answer.
            raise RunCancelledException(str(error)) from None

    def _invoke(self, **request: Any) -> ModelResponse:
        # Agno's own tool_call_limit does not end its loop.
        if forced := self._rounds >= self._config.max_iterations and bool(request.get("tools")):
            request |= {"tools": None, "tool_choice": None}
        with self._guarded():
            stream, retries = self._config.stream, self._config.max_retries
            reply = call_model(self._model, request, self._episode, stream=stream, stop=None, max_retries=retries)
        calls = [] if forced else reply.calls
        self._rounds += bool(calls)
        self.stop_reason = "truncated" if reply.truncated else "max_iterations" if forced else "answered"
        thought = "\n".join(filter(None, [reply.thinking, reply.text if calls else ""]))
        self.unspent = Step(thought, seconds=reply.seconds, span_ids=(reply.span_id,))
        reply.response.content = reply.text
        reply.response.tool_calls = [call.for_history() for call in calls]
        return reply.response

    @contextlib.contextmanager
    def _tool(self, call: FunctionCall) -> Iterator[list[Any]]:
        observed: list[Any] = []
        before, self.unspent = self.unspent, Step("")
        with self._guarded():
            with self._episode.span("tool", tool=call.function.name) as span:
                yield observed
                span.end(call.error and scrub(call.error, environment_keys())[:500])
            observation = scrub(str(observed[0]), environment_keys())[: self._config.max_tool_chars]
            seconds, ids = before.seconds + span.seconds, (*before.span_ids, span.id)
            step = Step(before.thought, call.function.name, call.arguments, observation, seconds=seconds, span_ids=ids)
            self._episode.add_step(step)


def _fresh_copy(agent: Agent, model: Model) -> Any:
    """A copy with a session and a database of its own, so that no query sees another's history."""
    db = InMemoryDb() if agent.db else None
    managers = {name: copy.copy(manager) for name in _MANAGERS if (manager := getattr(agent, name))}
    for manager in managers.values():
        manager.model = model
        if getattr(manager, "db", None):
            manager.db = db or InMemoryDb()
    fresh: Any = agent.deep_copy(update={"model": model, "db": db, "session_id": str(uuid.uuid4()), **managers})
    fresh.__class__ = quiet(fresh.__class__)
    return fresh


def _needs_a_loop(agent: Agent) -> bool:
    """Under `run`, Agno refuses async tools and hooks, and leaves MCP tools out."""
    parts = [agent.tools, agent.tool_hooks, agent.pre_hooks, agent.post_hooks]
    return any(_is_async(item) for items in parts if isinstance(items, list) for item in items)


def _is_async(tool: Any) -> bool:
    if isinstance(tool, Toolkit):
        is_mcp = any("MCPTools" in kind.__name__ for kind in type(tool).__mro__)
        return is_mcp or bool(tool.async_functions.keys() - tool.functions.keys())
    function = tool.entrypoint if isinstance(tool, Function) else tool
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _reply_in(output: Any) -> str:
    """Agno's `content` joins the text of all turns, and the reply is the last."""
    if isinstance(output.content, pydantic.BaseModel):
        return output.content.model_dump_json()
    content = str(output.content or "")
    last = output.messages[-1] if output.messages else None
    text = last.get_content_string() if last and last.role == "assistant" else content
    return text if content.endswith(text) else content
