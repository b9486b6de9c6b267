"""The tools that a run's settings choose."""

from ipw._settings.tools import ToolSettings
from ipw.tools._adapt import as_tools
from ipw.tools._tool import Tool


def tools_for(settings: ToolSettings, defaults: tuple[str, ...]) -> list[Tool]:
    """The tools named in `settings`, else `defaults`. The caller closes them."""
    chosen = defaults if settings.tools is None else settings.tools
    return [tool for given in chosen if given != "none" for tool in as_tools(given)]
