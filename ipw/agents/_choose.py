"""Find the agent that a run's settings name."""

import dataclasses
from collections.abc import Callable
from typing import Any

from agno.agent import Agent

from ipw._names import name_of
from ipw._parts import resolve
from ipw._settings import RunConfig
from ipw._settings.agent import agent_settings
from ipw._settings.choice import FOR_BUILT_IN_AGENTS, is_built_in
from ipw._settings.field import field_named, flags_of
from ipw.agents._episode import Solver
from ipw.agents._outside import agno_agent, function
from ipw.agents._outside.command import CommandAgent
from ipw.agents._outside.command_line import read_command
from ipw.agents._react_solver import ReactSolver
from ipw.agents._turns import Limits
from ipw.agents.react import React
from ipw.errors import UsageError
from ipw.models import Connection, connection_of
from ipw.tools import Tool

Maker = Callable[[Connection, list[Tool]], Solver]


def agent_name(config: RunConfig) -> str:
    """What the tables call the agent."""
    if config.agent_command is not None:
        return config.agent_command.strip()
    if isinstance(config.agent, Agent) and config.agent.name:
        return f"agno:{config.agent.name}"
    return name_of(config.agent)


def maker_for(config: RunConfig) -> Maker:
    """The function that makes the agent. All that can be checked without a model is checked here."""
    if config.agent_command is None and is_built_in(config.agent):
        build = resolve("agent", config.agent)
        return lambda connection, tools: ReactSolver(build(connection.model, tools, **agent_settings(config)))
    make = _outside_maker(config)
    _refuse_unused_settings(config)
    return make


def _outside_maker(config: RunConfig) -> Maker:
    if config.agent_command is not None:
        if config.agent != "react":
            raise UsageError("--agent and --agent-command each name an agent. Give one of them.")
        command = read_command(config.agent_command)
        return lambda connection, _: CommandAgent(command, connection, config.max_retries)
    if isinstance(own := _own_agent(config), Agent):
        agno_agent.check(own)
        return lambda connection, _: agno_agent.AgnoAgent(own, connection.model, Limits.of(config))
    if isinstance(own, React):
        return lambda connection, _: ReactSolver(own, connection.model)
    function.keywords_of(own)
    return lambda connection, _: function.FunctionAgent(own, connection, config.max_retries)


def own_connection(config: RunConfig) -> Connection | None:
    """The model of an agent that brings its own, or None where the run's settings choose the model."""
    if config.agent_command is not None or is_built_in(config.agent):
        return None
    asked = config.model, config.base_url, config.temperature, config.max_tokens
    if isinstance(own := _own_agent(config), Agent):
        return connection_of(own.model, *asked) if own.model else None
    if isinstance(own, React):
        connection = connection_of(own.model, *asked)
        return dataclasses.replace(connection, engine_facts=(own._connection or connection).engine_facts)
    scope_is_known = bool(config.energy_scope or config.meter)
    return None if function.takes_model(own) else function.unseen_connection(*asked, scope_is_known=scope_is_known)


def _own_agent(config: RunConfig) -> Any:
    return resolve("agent", config.agent) if isinstance(config.agent, str) else config.agent


def _refuse_unused_settings(config: RunConfig) -> None:
    """The run would record a setting that had no effect."""
    for name in FOR_BUILT_IN_AGENTS:
        if getattr(config, name) not in (None, "", (), ("none",)):
            flag = flags_of(field_named(RunConfig, name))[0]
            raise UsageError(f"{flag} is for the built-in agents. Leave it out, and set it in your agent's own code.")
