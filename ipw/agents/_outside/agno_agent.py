"""A user's own Agno `Agent`. Each query runs on a fresh copy, so the user's object is only ever read."""

import asyncio
import contextlib
import copy
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NoReturn

from agno.agent import Agent
from agno.exceptions import RunCancelledException
from agno.models.base import Model
from agno.tools import Toolkit

from ipw._records.calls import AgentFacts
from ipw.agents._driver import Driver, has_async_parts, is_mcp, swap_second_models
from ipw.agents._episode import Episode
from ipw.agents._isolation import isolate
from ipw.agents._react_solver import WARM_UP, warm_up
from ipw.agents._result import AgentRunResult
from ipw.agents._turns import Limits
from ipw.errors import ModelError, UsageError
from ipw.models import address_of
from ipw.tools import background_loop, refuse_pauses, shared


def check(agent: Agent) -> None:
    """Refuse an agent of which the run could not give a true account."""

    def beside_its_own(place: str, model: Model) -> Model:
        if not agent.model or (model.provider, address_of(model)) != (agent.model.provider, address_of(agent.model)):
            raise UsageError(
                f"A run meters one server, and this agent's {place} is a second model that is not beside its own. "
                "Give both models one address, or build the agent without it."
            )
        return model

    refuse_pauses(_tools_of(agent))
    isolate(spare := copy.copy(agent), set())
    swap_second_models(spare, beside_its_own)


class AgnoAgent:
    """`model` is the run's copy of the agent's own, if it has one."""

    def __init__(self, agent: Agent, model: Model, limits: Limits) -> None:
        self._agent, self._on_a_loop = agent, has_async_parts(agent)
        try:
            self._driver = Driver(model, limits)
        except ModelError as error:
            raise UsageError(f"The agent's model has no key: {error}") from error
        # Agno would close these after each query, under the others that use them.
        toolkits = [tool for tool in _tools_of(agent) if isinstance(tool, Toolkit)]
        self._shared = {id(kit): shared(kit) for kit in toolkits if kit.requires_connect and not is_mcp(kit)}
        with contextlib.ExitStack() as stack:
            for server in filter(is_mcp, toolkits):
                stack.enter_context(_connected(server))
            self.close = stack.pop_all().close

    def solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        """Answer one question."""
        if episode.attachment:
            prompt += f"\n\nThe attached file is at: {episode.attachment}"
        return self._driver.run(self._fresh(episode), prompt, episode, on_a_loop=self._on_a_loop, **episode.media)

    def warm_up(self) -> AgentFacts:
        """Run the agent up to its first call, which shows all its tools and has Agno import what it needs."""
        if not self._starts(self._on_a_loop):
            # A function that makes its tools may give async ones.
            self._on_a_loop = self._on_a_loop or self._starts(True)
        warm_up(self._driver.model, self._driver.limits.max_retries)
        return {"kind": "agno", "name": self._agent.name, "instructions": self._agent.instructions}

    def _starts(self, on_a_loop: bool) -> bool:
        reached = []

        def stop(*arguments: object) -> NoReturn:
            reached.append(True)
            raise RunCancelledException

        agent = self._fresh(episode := Episode())
        agent.pre_hooks = agent.input_schema = agent.reasoning_model = None
        agent.update_memory_on_run = agent.learning = False
        with contextlib.suppress(ModelError):
            episode.carry_out(lambda: self._driver.run(agent, WARM_UP, episode, on_a_loop=on_a_loop, turns=stop))
        return bool(reached)

    def _fresh(self, episode: Episode) -> Agent:
        # Agno's copy keeps only the fields that the constructor names, and a subclass's may name none.
        agent, plain = self._agent, copy.copy(self._agent)
        plain.__class__ = Agent
        fresh = plain.deep_copy(update={"model": agent.model or self._driver.model})
        fresh.__class__ = type(agent)
        for name in vars(agent).keys() - vars(fresh).keys():
            value = vars(agent)[name]
            vars(fresh)[name] = copy.copy(value) if isinstance(value, list | dict | set) else value
        if self._shared:
            fresh.tools = [self._shared.get(id(tool), tool) for tool in _tools_of(fresh)]
        isolate(fresh, episode.flags)
        swap_second_models(fresh, lambda _, model: self._driver.model if model is agent.model else model)
        return fresh


def _tools_of(agent: Agent) -> list[Any]:
    """Those that are known beforehand."""
    return agent.tools if isinstance(agent.tools, list) else []


@contextlib.contextmanager
def _connected(server: Any) -> Iterator[None]:
    """Keep Agno's `MCPTools` connected. One task holds the connection, since it must end in the task that began it."""
    ready: Future[None] = Future()
    over = asyncio.Event()

    async def hold() -> None:
        try:
            if is_ours := not server.initialized:
                await server.connect()
        finally:
            ready.set_result(None)
        await over.wait()
        if is_ours:
            await server.close()

    held = asyncio.run_coroutine_threadsafe(hold(), background_loop())
    try:
        ready.result()
        if not server.initialized:
            raise UsageError(f"The agent's MCP server ({server.name}) did not start. Check its command or address.")
        yield
    finally:
        background_loop().call_soon_threadsafe(over.set)
        held.exception()
