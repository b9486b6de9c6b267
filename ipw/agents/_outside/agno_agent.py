"""A user's own Agno `Agent`. Each query runs on a fresh copy, so the user's object is only ever read."""

import contextlib
from typing import NoReturn

from agno.agent import Agent
from agno.exceptions import RunCancelledException
from agno.models.base import Model

from ipw._records.calls import AgentFacts
from ipw.agents._driver import Driver, needs_a_loop, second_models
from ipw.agents._episode import Episode
from ipw.agents._isolation import isolate
from ipw.agents._react_solver import WARM_UP, warm_up
from ipw.agents._result import AgentRunResult
from ipw.agents._turns import Limits
from ipw.errors import ModelError, UsageError
from ipw.models import address_of
from ipw.tools import refuse_pauses


def check(agent: Agent) -> None:
    """Refuse an agent of which the run could not give a true account."""
    refuse_pauses(agent.tools if isinstance(agent.tools, list) else ())
    isolate(fresh := agent.deep_copy())
    own = agent.model and (agent.model.provider, address_of(agent.model))
    for place, model, _ in second_models(fresh):
        if (model.provider, address_of(model)) != own:
            raise UsageError(
                f"A run meters one server, and this agent's {place} is a second model that is not beside its own. "
                "Give both models one address, or build the agent without it."
            )


class AgnoAgent:
    """`model` is the run's copy of the agent's own, if it has one."""

    def __init__(self, agent: Agent, model: Model, limits: Limits) -> None:
        self._agent = agent
        # Whether a function that makes the tools gives async ones cannot be told beforehand.
        self._on_a_loop = needs_a_loop(vars(agent)) or callable(agent.tools)
        try:
            self._driver = Driver(model, limits)
        except ModelError as error:
            raise UsageError(f"The agent's model has no key: {error}") from error

    def solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        """Answer one question."""
        if episode.attachment:
            prompt += f"\n\nThe attached file is at: {episode.attachment}"
        return self._driver.run(self._fresh(), prompt, episode, on_a_loop=self._on_a_loop, **episode.media)

    def warm_up(self) -> AgentFacts:
        """Run the agent up to its first call, which shows all its tools and has Agno import what it needs."""

        def stop(*arguments: object) -> NoReturn:
            raise RunCancelledException

        agent, episode = self._fresh(), Episode()
        agent.pre_hooks = agent.input_schema = agent.reasoning_model = None
        agent.update_memory_on_run = agent.learning = False
        with contextlib.suppress(ModelError):
            episode.carry_out(lambda: self._driver.run(agent, WARM_UP, episode, on_a_loop=self._on_a_loop, turns=stop))
        warm_up(self._driver.model, self._driver.limits.max_retries)
        return {"kind": "agno", "name": self._agent.name, "instructions": self._agent.instructions}

    def close(self) -> None:
        """The tools are the user's to close."""

    def _fresh(self) -> Agent:
        isolate(fresh := self._agent.deep_copy(update={"model": self._agent.model or self._driver.model}))
        for _, model, put in second_models(fresh):
            if model is self._agent.model:
                put(self._driver.model)
        return fresh
