"""`React` in the service of outside agents: one that the user built, and the warm-up call of the others."""

import copy
import dataclasses
from typing import Any

from agno.models.base import Model

from ipw._settings import RunConfig
from ipw.agents._episode import Episode
from ipw.agents._result import AgentRunResult
from ipw.agents.react import React
from ipw.models._connect import Connection


def warm_up(model: Model, config: RunConfig) -> None:
    """Send the fixed prompt, which loads the model and shows a dead server or a wrong key."""
    React(model, max_retries=config.max_retries)._warm_up()


class BorrowedReact:
    """Its tools, instructions and limits, on the connection's copy of its model."""

    def __init__(self, agent: React, config: RunConfig, connection: Connection) -> None:
        self._agent = copy.copy(agent)
        self._agent.model, self._agent._provider = connection.model, None

    def _solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        try:
            return self._agent._solve(prompt, episode)
        finally:
            if not self._agent._settings.store_trace:
                episode.steps.clear()

    def _warm_up(self) -> dict[str, Any]:
        return self._agent._warm_up() | {"settings": dataclasses.asdict(self._agent._settings)}

    def close(self) -> None:
        """The tools and the engine are the user's to close."""
