"""The ReAct agent: think, call a tool, observe, and go on until there is an answer."""

import asyncio
import dataclasses
import functools
import inspect
import os
import queue
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self

import pydantic

from ipw._extras import how_to_install

try:
    from agno.agent import Agent
    from agno.models.base import Model
    from agno.models.message import Message
    from agno.run.base import RunContext
except ImportError as error:
    raise ImportError(f"React needs agno. {how_to_install('react')}") from error

from ipw._names import suggestion
from ipw._parts import named_by
from ipw._settings.agent import AgentSettings, agent_settings
from ipw._settings.choice import is_built_in
from ipw._settings.field import checked
from ipw._settings.file import resolve_config
from ipw.agents._driver import Driver, has_async_parts
from ipw.agents._episode import Episode
from ipw.agents._isolation import isolate
from ipw.agents._react_turns import ReactTurns, ToolProtocol
from ipw.agents._result import AgentRunResult, Step
from ipw.agents._signature import Signature
from ipw.agents._turns import Limits
from ipw.errors import UsageError
from ipw.models import Connection, connect, with_parameters
from ipw.telemetry import EventRecorder
from ipw.tools import Media, Tool, as_tools, for_agno, in_a_thread, started, tools_for

__all__ = ["AgentRunResult", "React"]

_INSTRUCTIONS = "You are a helpful assistant that can answer questions and use the tools provided to you if necessary."
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_Input = str | Sequence[dict[str, Any] | Message]


class React:
    """A ReAct agent on Agno that records a pair of events around each model call and each tool call.

    `model` is an Agno model, or a spec such as "local" or "ollama:qwen3:8b"; `base_url`, `temperature` and
    `max_tokens` go with a spec. Unknown keywords go to Agno's `Agent`. Threads may share one instance.
    """

    def __init__(
        self,
        model: Model | str,
        tools: Iterable[Any] | None = None,
        instructions: str | list[str] | None = None,
        event_recorder: EventRecorder | None = None,
        *,
        max_iterations: int = 10,
        tool_protocol: Literal["auto", "native", "text"] = "auto",
        cycle_window: int | None = 8,
        query_timeout: float | None = None,
        max_retries: int = 2,
        max_tool_chars: int = 20_000,
        knowledge: str | os.PathLike[str] | None = None,
        signature: str | None = None,
        stream: bool = False,
        verbose: bool = False,
        store_trace: bool = True,
        base_url: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(knowledge, str | os.PathLike | None):
            kwargs["knowledge"], knowledge = knowledge, None
        given = locals() | {"cycle_window": cycle_window or 0, "instructions": None}
        names = [field.name for field in dataclasses.fields(AgentSettings) if field.name in given]
        self._settings = checked(AgentSettings, {name: given[name] for name in names})
        for name in kwargs.keys() - (accepted := inspect.signature(Agent).parameters.keys()):
            raise TypeError(f"React has no keyword {name!r}. {suggestion(name, [*names, *accepted])}")
        self.instructions = _INSTRUCTIONS if instructions is None else instructions
        self.event_recorder = event_recorder
        # Agno would write state into the question, and turn its $$ into $.
        self._options: dict[str, Any] = {"resolve_in_context": False} | kwargs
        self._signature = Signature(signature) if signature else None
        self._tools: dict[str, Tool] = {}
        self._histories: dict[str, list[Message]] = {}
        self._protocol = ToolProtocol(self._settings.tool_protocol)
        self._driver: Driver | None = None
        self._connection: Connection | None = None
        self._lock = threading.Lock()
        try:
            for tool in [tools] if isinstance(tools, str) else tools or ():
                self.add_tool(tool)
            if knowledge is not None:
                self.add_tool({"class": "knowledge_search", "params": {"folder": os.fspath(knowledge)}})
            if isinstance(model, str):
                self._connection = connect(model, base_url=base_url, temperature=temperature, max_tokens=max_tokens)
                model = self._connection.model
            elif (base_url, temperature, max_tokens) != (None, None, None):
                raise UsageError("base_url, temperature and max_tokens go with a model spec. Set them on the model.")
        except BaseException:
            self.close()
            raise
        self.model = model

    @classmethod
    def from_config(cls, file: str | os.PathLike[str], name: str | None = None, **overrides: Any) -> Self:
        """The agent of a YAML file; `name` picks one of several. Keywords override the file."""
        config = resolve_config(file, {"agent": name})
        if config.agent_command or not is_built_in(config.agent):
            raise UsageError(f"{file} describes an agent of your own; from_config builds react and simple.")
        model = {key: getattr(config, key) for key in ("model", "base_url", "temperature", "max_tokens")}
        if isinstance(overrides.get("model"), Model):
            model = {}
        keywords = agent_settings(config) | model
        if config.agent == "simple":
            keywords["knowledge"] = None
        else:
            keywords["tools"] = tools_for(**named_by(tools_for, vars(config)))
        agent = cls(**keywords | overrides)
        if agent._connection:
            agent._connection = with_parameters(agent._connection, config)
        return agent

    def add_tool(self, tool: Any) -> Any:
        """Register a tool for the queries that start from now on. It returns the tool, so it works as a decorator."""
        tools = dict(self._tools)
        for added in (made := as_tools(tool)):
            if added.name in tools:
                _close(refused for refused in made if self._tools.get(refused.name) is not refused)
                raise UsageError(f"Two tools are named {added.name!r}. Rename one.")
            tools[added.name] = added
        self._tools = tools
        return tool

    def run(self, input: _Input | None = None, *, conversation_id: str | None = None, **fields: Any) -> AgentRunResult:
        """Answer a string, a list of messages, or a signature's `fields`. Calls with one id share a history."""
        return self._run(self._new_episode(), input, conversation_id, fields)

    async def arun(
        self, input: _Input | None = None, *, conversation_id: str | None = None, **fields: Any
    ) -> AgentRunResult:
        """`run`, without blocking the event loop. Async tools run on that loop."""
        episode = self._new_episode(loop=asyncio.get_running_loop())
        try:
            return await in_a_thread(lambda: self._run(episode, input, conversation_id, fields))
        finally:
            episode.stop()

    def stream(
        self, input: _Input | None = None, *, conversation_id: str | None = None, **fields: Any
    ) -> Iterator[str | Step | AgentRunResult]:
        """Yield text as the model writes it and each `Step` as it ends, then the `AgentRunResult`."""
        items: queue.SimpleQueue[Any] = queue.SimpleQueue()
        episode = self._new_episode(on_token=items.put, on_step=items.put)
        outcome = started(lambda: self._run(episode, input, conversation_id, fields), "ipw-stream")
        outcome.add_done_callback(items.put)
        try:
            while (item := items.get()) is not outcome:
                yield item
            yield outcome.result()
        finally:
            episode.stop()

    def close(self) -> None:
        """End the embedded engine and the tools' processes. They also end with this process."""
        _close(self._tools.values())
        if self._connection:
            self._connection.close()
            self._connection = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _new_episode(self, **fields: Any) -> Episode:
        recorder = EventRecorder() if self.event_recorder is None else self.event_recorder
        return Episode(recorder=recorder, timeout_seconds=self._settings.query_timeout, **fields)

    def _run(
        self, episode: Episode, given: _Input | None, conversation_id: str | None, fields: dict[str, Any]
    ) -> AgentRunResult:
        if self._signature:
            given = self._signature.prompt(given, fields)
        elif fields or given is None:
            raise TypeError("Give a string or a list of messages. Named inputs need a signature.")
        messages = _messages(given)
        history = [] if conversation_id is None else self._histories.setdefault(conversation_id, [])
        earlier = [message.model_copy() for message in history]
        result = episode.carry_out(lambda: self._answer([*earlier, *messages], episode))
        history += [*messages, Message(role="assistant", content=result.reply)]
        return result if self._settings.store_trace else dataclasses.replace(result, trajectory=())

    def _answer(
        self,
        messages: list[Message],
        episode: Episode,
        *,
        isolated: bool = False,
        warming_up: bool = False,
    ) -> AgentRunResult:
        """Build this query's `Agent`, and have the driver run it."""
        settings, known = self._settings, self._tools
        episode.verbose |= settings.verbose and not warming_up
        with self._lock:
            self._driver = driver = self._driver or Driver(self.model, Limits.of(settings))
        agent = Agent(model=driver.model, tools=for_agno(known.values()), **self._options)
        agent.input_schema = None if warming_up else agent.input_schema
        self._instruct(agent, messages)
        given, media = _as_input(agent, [message for message in messages if message.role != "system"])
        if isolated:
            isolate(agent, episode.flags)
        turns = functools.partial(
            ReactTurns,
            known=known,
            protocol=self._protocol,
            cycle_window=settings.cycle_window,
            warming_up=warming_up,
        )
        result = driver.run(agent, given, episode, on_a_loop=has_async_parts(agent), turns=turns, **media)
        return self._signature.read(result, episode.steps) if self._signature and not warming_up else result

    def _instruct(self, agent: Agent, messages: list[Message]) -> None:
        """Agno would send a caller's system message beside its own, which some templates refuse."""
        extra = [message.get_content_string() for message in messages if message.role == "system"]
        extra += [self._signature.instructions] if self._signature else []
        if callable(own := self.instructions):
            agent.instructions = own
            agent.additional_context = "\n\n".join(filter(None, [agent.additional_context, *extra])) or None
        else:
            parts = [own] if isinstance(own, str) else own
            agent.instructions = lambda run_context: "\n\n".join(
                [*(_filled(part, run_context) for part in parts), *extra]
            )


def _filled(instructions: str, context: RunContext) -> str:
    """With each `{name}` that the run's state has a value for."""
    values = {"user_id": context.user_id} if context.user_id else {}
    values |= (context.metadata or {}) | (context.dependencies or {}) | (context.session_state or {})
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), instructions)


def _as_input(agent: Agent, messages: list[Message]) -> tuple[str | list[Message], Media]:
    """The question and its media. Agno adds knowledge and dependencies only to a question that comes as text."""
    last = messages[-1] if messages else Message(role="")
    if last.role != "user" or last.name or not isinstance(last.content, str):
        return messages, {}
    agent.additional_input = [*(agent.additional_input or ()), *messages[:-1]] or None
    return last.content, {"images": last.images, "audio": last.audio, "videos": last.videos, "files": last.files}


def _close(tools: Iterable[Tool]) -> None:
    for tool in tools:
        if tool.close:
            tool.close()


def _messages(given: Any) -> list[Message]:
    if isinstance(given, str):
        return [Message(role="user", content=given)]
    try:
        return [each.model_copy() if isinstance(each, Message) else Message(**each) for each in given]
    except (TypeError, pydantic.ValidationError) as error:
        raise TypeError('Give a string, or a list of messages like {"role": "user", "content": "Hi"}.') from error


def _build(model: Model, tools: list[Tool], **settings: Any) -> React:
    """Thinks, calls tools and reads their results until it has an answer."""
    return React(model, tools, **settings)
