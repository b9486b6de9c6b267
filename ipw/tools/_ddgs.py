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


class _Watched(DDGS):
    """ddgs reads any status but 200 as a page with no results."""

    def __init__(self) -> None:
        super().__init__(timeout=4)
        self.refusals: set[str] = set()

    def _get_engines(self, *arguments: Any, **options: Any) -> Any:
        engines = super()._get_engines(*arguments, **options)
        for engine in engines:
            vars(engine.http_client)["request"] = functools.partial(self._ask, engine.name, engine.http_client.request)
        return engines

    def _ask(self, engine: str, request: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        response = request(*arguments, **options)
        if response.status_code != 200:
            self.refusals.add(f"{engine} answered {response.status_code}")
        return response


def _search(query: str, count: int) -> tuple[list[dict[str, Any]], list[str]] | None:
    """The hits in SearXNG's shape and the engines that refused, or None if no engine could be reached."""
    client, hits = _Watched(), []
    try:
        hits = client.text(query, max_results=count)
    except DDGSException as error:
        if not client.refusals and str(error) != "No results found.":
            if _NO_CONNECTION.search(str(error)):
                return None
            raise ToolError(f"the search failed: {str(error)[:300]}") from None
    found = [{"title": hit.get("title"), "url": hit.get("href"), "content": hit.get("body")} for hit in hits]
    return found, sorted(client.refusals)


if __name__ == "__main__":
    DDGS()  # it imports its engines on first use
    serve(_search)
