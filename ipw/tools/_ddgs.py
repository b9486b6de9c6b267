"""A worker process that searches through ddgs, whose own threads cannot be stopped."""

import functools
import re
from collections.abc import Callable
from typing import Any

from ddgs import DDGS
from ddgs.exceptions import DDGSException

from ipw.tools._context import ToolError
from ipw.tools._workers import serve

_NO_CONNECTION = re.compile("connect|dns|timed out|timeout|error sending request", re.IGNORECASE)


def _watch(client: Any) -> set[str]:
    """A set that gets each engine's refusal. ddgs reads any status but 200 as a page with no results."""
    refusals: set[str] = set()

    def ask(engine: str, request: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        response = request(*arguments, **options)
        if response.status_code != 200:
            refusals.add(f"{engine} answered {response.status_code}")
        return response

    def engines(*arguments: Any) -> Any:
        for engine in (found := type(client)._get_engines(client, *arguments)):
            engine.http_client.request = functools.partial(ask, engine.name, engine.http_client.request)
        return found

    client._get_engines = engines
    return refusals


def _search(query: str, count: int) -> tuple[list[dict[str, Any]], list[str]] | None:
    """The hits in SearXNG's shape and the engines that refused, or None if no engine could be reached."""
    client, hits = DDGS(timeout=4), []
    refusals = _watch(client)
    try:
        hits = client.text(query, max_results=count)
    except DDGSException as error:
        if not refusals and str(error) != "No results found.":
            if _NO_CONNECTION.search(str(error)):
                return None
            raise ToolError(f"the search failed: {str(error)[:300]}") from None
    found = [{"title": hit.get("title"), "url": hit.get("href"), "content": hit.get("body")} for hit in hits]
    return found, sorted(refusals)


if __name__ == "__main__":
    DDGS()  # it imports its engines on first use
    serve(_search)
