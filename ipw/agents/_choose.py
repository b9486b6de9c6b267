"""Find the agent that a run's settings name."""

from collections.abc import Callable

from ipw._names import name_of, resolve
from ipw._settings import RunConfig
from ipw.agents import _BUILT_IN
from ipw.agents._episode import Solver
from ipw.models._connect import Connection
from ipw.tools._tool import Tool

Maker = Callable[[RunConfig, Connection, list[Tool]], Solver]


def agent_name(config: RunConfig) -> str:
    """What the tables call the agent."""
    return name_of(config.agent)


def maker_for(config: RunConfig) -> Maker:
    """The function that makes the agent. All that can be checked without a model is checked here."""
    return resolve("agent", agent_name(config), _BUILT_IN)
