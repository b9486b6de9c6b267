"""The ReAct agent: think, call a tool, observe, and go on until there is an answer."""

import asyncio
import dataclasses
import inspect
import json
import os
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self

import pydantic

from ipw._extras import how_to_install

try:
    from agno.agent import Agent
    from agno.models.base import Model
    from agno.models.message import Message
except ImportError as error:
    raise ImportError(f"React needs agno. {how_to_install('react')}") from error

from ipw._names import suggestion
from ipw._settings import RunConfig
from ipw._settings.agent import AgentSettings
from ipw._settings.choice import is_built_in
from ipw._settings.field import checked
from ipw._settings.file import resolve_config
from ipw.agents._agno import drive, new_agent
from ipw.agents._call import without_retries
from ipw.agents._episode import Episode
from ipw.agents._loop import Loop, tools_not_supported
from ipw.agents._result import AgentRunResult, Step
from ipw.agents._signature import Signature
from ipw.errors import UsageError
from ipw.models._connect import Connection, connect
from ipw.models._server import denies_tools
from ipw.telemetry.events import EventRecorder
from ipw.tools._adapt import as_tools
from ipw.tools._chosen import tools_for
from ipw.tools._tool import Tool

__all__ = ["AgentRunResult", "React"]

_INSTRUCTIONS = "You are a helpful assistant that can answer questions and use the tools provided to you if necessary."
WARM_UP = "Reply with the word: ready"
# The first call may have to wait until the server has loaded the model.
_MODEL_LOAD_SECONDS = 300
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
        given = locals() | {"cycle_window": cycle_window or 0, "instructions": None}
        names = [field.name for field in dataclasses.fields(AgentSettings) if field.name in given]
        self._settings = checked(AgentSettings, {name: given[name] for name in names})
        for name in kwargs.keys() - (accepted := inspect.signature(Agent).parameters.keys()):
            raise TypeError(f"React has no keyword {name!r}. {suggestion(name, [*names, *accepted])}")
        self.instructions = _INSTRUCTIONS if instructions is None else instructions
        self.event_recorder = event_recorder
        self._options = kwargs
        self._signature = Signature(signature) if signature else None
        self._tools: dict[str, Tool] = {}
        self._histories: dict[str, list[Message]] = {}
        self._protocol: str | None = None
        self._provider: Model | None = None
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
        tools: dict[str, Any] = {"knowledge": None} if config.agent == "simple" else {"tools": tools_for(config, ())}
        return cls(**_keywords(config, **model | tools | overrides))

    def add_tool(self, tool: Any) -> Any:
        """Register a tool for the queries that start from now on. It returns the tool, so it works as a decorator."""
        for added in (made := as_tools(tool)):
            if added.name in self._tools:
                _close(refused for refused in made if self._tools.get(refused.name) is not refused)
                raise UsageError(f"Two tools are named {added.name!r}. Rename one.")
            self._tools = self._tools | {added.name: added}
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
            return await asyncio.to_thread(self._run, episode, input, conversation_id, fields)
        finally:
            episode.stop()

    def stream(
        self, input: _Input | None = None, *, conversation_id: str | None = None, **fields: Any
    ) -> Iterator[str | Step | AgentRunResult]:
        """Yield text as the model writes it and each `Step` as it ends, then the `AgentRunResult`."""
        items: queue.SimpleQueue[Any] = queue.SimpleQueue()
        episode = self._new_episode(on_token=items.put, on_step=items.put)

        def work() -> None:
            try:
                items.put(self._run(episode, input, conversation_id, fields))
            except BaseException as error:
                items.put(error)

        threading.Thread(target=work, name="ipw-stream", daemon=True).start()
        try:
            item = None
            while not isinstance(item, AgentRunResult):
                if isinstance(item := items.get(), BaseException):
                    raise item
                yield item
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

    def _solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        content = self._signature.prompt(prompt, {}) if self._signature else prompt
        result = self._answer([Message(role="user", content=content, **episode.media)], episode)
        return dataclasses.replace(result, reply=result.content) if self._signature else result

    def _warm_up(self) -> dict[str, Any]:
        limit = self._settings.query_timeout
        episode = Episode(timeout_seconds=limit and max(limit, _MODEL_LOAD_SECONDS))
        episode.carry_out(lambda: self._answer([Message(role="user", content=WARM_UP)], episode, warming_up=True))
        tools = [{"name": tool.name, "settings": tool.settings} for tool in self._tools.values()]
        return {"instructions": self.instructions, "tool_protocol": self._protocol, "tools": tools}

    def _answer(self, messages: list[Message], episode: Episode, *, warming_up: bool = False) -> AgentRunResult:
        episode.verbose |= self._settings.verbose and not warming_up
        tools, provider = self._tools, self._ready()
        # Agno would send a caller's system message beside its own, which some templates refuse.
        extra = [message.get_content_string() for message in messages if message.role == "system"]
        own = [self.instructions] if isinstance(self.instructions, str) else self.instructions
        instructions = "\n\n".join([*own, *extra, *([self._signature.instructions] if self._signature else [])])
        loop = Loop(provider, tools, self._settings, episode, self._protocol or "native", warming_up)
        content = drive(
            lambda model: new_agent(model, list(tools.values()), {"instructions": instructions, **self._options}),
            provider,
            [message for message in messages if message.role != "system"],
            loop,
        )
        if loop.protocol == "text":
            self._protocol = "text"
        result = _with_content(loop.result or AgentRunResult(""), content)
        return self._signature.read(result, episode.steps) if self._signature and not warming_up else result

    def _ready(self) -> Model:
        """The model to call. The first query with tools also settles the protocol."""
        with self._lock:
            self._provider = self._provider or without_retries(self.model)
            if self._tools and self._protocol is None:
                wanted = self._settings.tool_protocol
                as_text = wanted == "text" or denies_tools(self._provider)
                if as_text and wanted == "native":
                    raise tools_not_supported(self.model, "The server says that its chat template has no tools.")
                self._protocol = "text" if as_text else "native"
            return self._provider


def _with_content(result: AgentRunResult, content: Any) -> AgentRunResult:
    """The result as Agno's `output_schema` and `post_hooks` leave it."""
    if isinstance(content, pydantic.BaseModel):
        return dataclasses.replace(result, content=content.model_dump_json(), outputs=dict(content))
    text = json.dumps(content) if isinstance(content, dict) else str(content or "")
    return result if text == result.content else dataclasses.replace(result, content=text, reply=text)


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


def _keywords(config: RunConfig, **overrides: Any) -> dict[str, Any]:
    """The agent's settings that `React` takes."""
    accepted = inspect.signature(React).parameters
    names = [field.name for field in dataclasses.fields(AgentSettings) if field.name in accepted]
    return {name: getattr(config, name) for name in names} | overrides


def _for_run(config: RunConfig, connection: Connection, tools: list[Tool]) -> React:
    """Thinks, calls tools and reads their results until it has an answer."""
    return React(connection.model, **_keywords(config, tools=tools))
