"""A `React` that the user built, and so keeps open."""

import copy
import dataclasses
from typing import Any

from ipw._settings import RunConfig
from ipw.agents._episode import Episode
from ipw.agents._result import AgentRunResult
from ipw.agents.react import React
from ipw.models._connect import Connection


class BorrowedReact:
    """Its tools, instructions and limits, on the connection's copy of its model."""

    def __init__(self, agent: React, config: RunConfig, connection: Connection) -> None:
        self._agent = copy.copy(agent)
        self._agent.model, self._agent._provider = connection.model, None

    def _solve(self, prompt: str, episode: Episode) -> AgentRunResult:
        return self._agent._solve(prompt, episode)

    def _warm_up(self) -> dict[str, Any]:
        return self._agent._warm_up() | {"settings": dataclasses.asdict(self._agent._settings)}

    def close(self) -> None:
        """The tools and the engine are the user's to close."""
