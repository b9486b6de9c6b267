"""Which tools the agent has."""

from dataclasses import dataclass
from typing import Any

from ipw._settings.field import setting


@dataclass(frozen=True, kw_only=True)
class ToolSettings:
    """Tools"""

    tools: tuple[Any, ...] | None = setting(
        None,
        "A built-in tool or module:attribute; repeat for more. Default: the dataset's. 'none' gives none.",
        metavar="NAME",
        flags=("--tool",),
    )
