"""Find the agent that a run's settings name."""

import dataclasses
from collections.abc import Callable
from typing import Any

from agno.agent import Agent

from ipw._names import name_of
from ipw._parts import resolve
from ipw._settings.agent import AgentSettings, agent_settings
from ipw._settings.choice import is_built_in
from ipw._settings.model import ModelSettings
from ipw.agents._episode import Solver
from ipw.agents._outside import agno_agent, function
from ipw.agents._outside.command import CommandAgent
from ipw.agents._outside.command_line import read_command
from ipw.agents._react_solver import ReactSolver
from ipw.agents._turns import Limits
from ipw.agents.react import React
from ipw.errors import UsageError
from ipw.models import Connection, connection_of, with_parameters
from ipw.tools import Tool

Maker = Callable[[Connection, list[Tool]], Solver]


def agent_name(agent: object, command: str | None) -> str:
    """What the tables call the agent."""
    if command is not None:
        return command.strip()
    return f"agno:{agent.name}" if isinstance(agent, Agent) and agent.name else name_of(agent)


def maker_for(agent: object, command: str | None, settings: AgentSettings, *, keep_models: bool = False) -> Maker:
    """The function that makes the agent. All that can be checked without a model is checked here."""
    if command is not None:
        if agent != "react":
            raise UsageError("--agent and --agent-command each name an agent. Give one of them.")
        program = read_command(command)
        return lambda connection, _: CommandAgent(program, connection, settings.max_retries, keep_models)
    own = _found(agent)
    if is_built_in(agent):
        return lambda connection, tools: ReactSolver(own(connection.model, tools, **agent_settings(settings)))
    if isinstance(own, Agent):
        agno_agent.check(own)
        return lambda connection, _: agno_agent.AgnoAgent(own, connection.model, Limits.of(settings))
    if isinstance(own, React):
        return lambda connection, _: ReactSolver(own, connection.model)
    function.keywords_of(own)
    return lambda connection, _: function.FunctionAgent(own, connection, settings.max_retries, keep_models)


def own_connection(agent: object, settings: ModelSettings, *, scope_is_known: bool) -> Connection | None:
    """The model of an agent that brings its own, or None where the run's settings choose the model."""
    if is_built_in(agent):
        return None
    asked = settings.model, settings.base_url, settings.temperature, settings.max_tokens
    if isinstance(own := _found(agent), Agent):
        return with_parameters(connection_of(own.model, *asked), settings) if own.model else None
    if isinstance(own, React):
        connection = with_parameters(connection_of(own.model, *asked), settings)
        return dataclasses.replace(connection, engine_facts=(own._connection or connection).engine_facts)
    if (settings.reasoning_effort or settings.model_params) and not function.takes_model(own):
        raise UsageError(
            "ipw cannot set this agent's request parameters. For that, give the function the parameters base_url "
            "and api_key, and hand them to its client."
        )
    return None if function.takes_model(own) else function.unseen_connection(*asked, scope_is_known=scope_is_known)


def _found(agent: object) -> Any:
    return resolve("agent", agent) if isinstance(agent, str) else agent
