"""Which agent runs."""

from dataclasses import dataclass
from typing import Any

from ipw._settings.field import setting

# An outside agent sets these in its own code.
FOR_BUILT_IN_AGENTS = ("tools", "instructions", "knowledge", "signature")


def is_built_in(agent: Any) -> bool:
    """Whether `agent` names one of ipw's own."""
    return isinstance(agent, str) and agent in ("react", "simple")


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings:
    """Agent"""

    agent: Any = setting("react", "A name from ipw list or the config file, or module:attribute.", metavar="NAME")
    agent_command: str | None = setting(
        None,
        "Your own program as the agent: it reads the question on standard input, and prints its reply.",
        metavar="CMD",
    )
