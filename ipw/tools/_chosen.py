"""The tools that a run's settings choose."""

import dataclasses
import inspect
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

from ipw._settings import RunConfig
from ipw._settings.tools import ToolSettings
from ipw.tools import _BUILT_IN
from ipw.tools._adapt import as_tools
from ipw.tools._tool import Tool

_MAX_WORKERS = 4
# Room for the line that says which page this is.
_PAGE_NOTE_CHARS = 100


def tools_for(settings: RunConfig, defaults: tuple[str, ...]) -> list[Tool]:
    """The tools named in `settings`, else `defaults`. The caller closes them."""
    chosen = defaults if settings.tools is None else settings.tools
    return as_tools([_configured(given, settings) for given in chosen if given != "none"])


def _configured(given: Any, settings: RunConfig) -> Any:
    """A built-in tool with the run's settings as the defaults of the params that it has."""
    entry = {"class": given} if isinstance(given, str) else given
    target = isinstance(entry, Mapping) and _BUILT_IN.get(str(entry.get("class")))
    if not target or not isinstance(own := entry.get("params") or {}, dict):
        return given
    offered = {field.name: getattr(settings, field.name) for field in dataclasses.fields(ToolSettings)} | {
        "workers": min(settings.concurrency, _MAX_WORKERS),
        "page_chars": min(settings.page_chars, max(settings.max_tool_chars - _PAGE_NOTE_CHARS, 1)),
        "refuse": re.findall("^hf:([^/]+/[^/]+)", str(settings.dataset)),
    }
    taken = inspect.signature(pkgutil.resolve_name(target)).parameters
    return {**entry, "params": {name: value for name, value in offered.items() if name in taken} | own}
