"""Which agent runs."""

from dataclasses import dataclass
from typing import Any

from ipw._settings.field import setting


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings:
    """Agent"""

    agent: Any = setting("react", "react, simple, an agent of the config file, or module:attribute.", metavar="NAME")
    agent_command: str | None = setting(
        None,
        "Your own program as the agent: it reads the question on standard input, and prints its reply.",
        metavar="CMD",
    )
