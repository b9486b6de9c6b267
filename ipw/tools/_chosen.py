"""The tools that a run's settings choose."""

import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from ipw._parts import named_by
from ipw.tools import _BUILT_IN
from ipw.tools._adapt import as_tools
from ipw.tools._tool import Tool

_MAX_WORKERS = 4
# Room for the line that says which page this is.
_PAGE_NOTE_CHARS = 100


def tools_for(
    tools: Sequence[object] = (),
    answers_at: Sequence[str] = (),
    *,
    concurrency: int,
    page_chars: int,
    max_tool_chars: int,
    web_cache: str | None,
    searxng_url: str | None,
    allow_private_addresses: bool,
) -> list[Tool]:
    """`tools`, which the caller closes. The keywords are the run's settings, and the defaults of the built-in tools."""
    offered = {
        "page_chars": min(page_chars, max(max_tool_chars - _PAGE_NOTE_CHARS, 1)),
        "workers": min(concurrency, _MAX_WORKERS),
        "refuse": list(answers_at),
        "web_cache": web_cache,
        "searxng_url": searxng_url,
        "allow_private_addresses": allow_private_addresses,
    }
    return as_tools([_configured(given, offered) for given in tools if given != "none"])


def _configured(given: Any, offered: Mapping[str, object]) -> object:
    entry = {"class": given} if isinstance(given, str) else given
    target = isinstance(entry, Mapping) and _BUILT_IN.get(str(entry.get("class")))
    if not target or not isinstance(own := entry.get("params") or {}, dict):
        return given
    return {**entry, "params": named_by(pkgutil.resolve_name(target), offered) | own}
