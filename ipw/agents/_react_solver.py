"""A `React` in a benchmark: the built-in agents, one that the user built, and the warm-up call of the others."""

import copy
import dataclasses

from agno.models.base import Model
from agno.models.message import Message

from ipw._records.calls import AgentFacts
from ipw.agents._episode import Episode
from ipw.agents._result import AgentRunResult
from ipw.agents.react import React

WARM_UP = "Reply with the word: ready"
# The first call may have to wait until the server has loaded the model.
_MODEL_LOAD_SECONDS = 300


def warm_up(model: Model, max_retries: int) -> None:
    """Send the fixed prompt, which loads the model and shows a dead server or a wrong key."""
    ReactSolver(React(model, max_retries=max_retries)).warm_up()


class ReactSolver:
    """With `model`, the agent is the user's: it is only read, and a copy of it runs on that model."""

    def __init__(self, agent: React, model: Model | None = None) -> None:
        self._agent, self._is_users = agent, model is not None
        if model:
            self._agent = copy.copy(agent)
            self._agent.model, self._agent._driver = model, None

    def solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        """Answer one question."""
        agent, signature = self._agent, self._agent._signature
        question = Message(role="user", content=signature.prompt(prompt, {}) if signature else prompt, **episode.media)
        try:
            result = agent._answer([question], episode, isolated=True)
        finally:
            if not agent._settings.store_trace:
                episode.steps.clear()
        return dataclasses.replace(result, reply=result.content) if signature else result

    def warm_up(self) -> AgentFacts:
        """One call, with the agent's instructions and tools."""
        agent, limit = self._agent, self._agent._settings.query_timeout
        episode = Episode(timeout_seconds=limit and max(limit, _MODEL_LOAD_SECONDS))
        question = Message(role="user", content=WARM_UP)
        episode.carry_out(lambda: agent._answer([question], episode, isolated=True, warming_up=True))
        facts: AgentFacts = {
            "instructions": agent.instructions,
            "tool_protocol": agent._protocol.chosen,
            "tools": [{"name": tool.name, "settings": tool.settings} for tool in agent._tools.values()],
        }
        if self._is_users:
            facts["settings"] = dataclasses.asdict(agent._settings)
        return facts

    def close(self) -> None:
        """The tools and the engine of a user's agent are the user's to close."""
        if not self._is_users:
            self._agent.close()
