"""The tools that a run's settings choose."""

import re
from collections.abc import Mapping
from typing import Any

from ipw._settings import RunConfig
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
    """A built-in tool with the run's settings as the defaults of its params."""
    workers = {"workers": min(settings.concurrency, _MAX_WORKERS)}
    pages = {"page_chars": min(settings.page_chars, max(settings.max_tool_chars - _PAGE_NOTE_CHARS, 1))}
    web = {"web_cache": settings.web_cache, "refuse": re.findall("^hf:([^/]+/[^/]+)", str(settings.dataset))}
    params: dict[str, dict[str, Any]] = {
        "read_file": {**workers, **pages},
        "web_search": {**workers, **web, "searxng_url": settings.searxng_url},
        "fetch_url": {**workers, **web, **pages, "allow_private_addresses": settings.allow_private_addresses},
    }
    entry = {"class": given} if isinstance(given, str) else given
    if isinstance(entry, Mapping) and str(name := entry.get("class")) in params:
        own = entry.get("params") or {}
        return {**entry, "params": params[str(name)] | own if isinstance(own, dict) else own}
    return given
