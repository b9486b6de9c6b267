"""Keep what one query of a benchmark learns from the next."""

import copy
import uuid

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb

from ipw.errors import UsageError


def isolate(agent: Agent, flags: set[str]) -> None:
    """Give one query's copy of an agent a session and a database of its own, and flag what it still shares."""
    if not isinstance(agent.learning, bool | None):
        raise UsageError("This agent's learning would carry one query's answers into the next. Build it without that.")
    if agent.filesystem is True:
        raise UsageError("This agent's filesystem would carry one query's notes into the next. Build it without that.")
    if agent.filesystem or agent.update_knowledge:
        flags.add("shared_state")
    agent.session_id, agent.db = str(uuid.uuid4()), InMemoryDb() if agent.db else None
    if agent.memory_manager:
        agent.memory_manager = manager = copy.copy(agent.memory_manager)
        manager.db = manager.db and (agent.db or InMemoryDb())
