"""A worker process that searches through ddgs, whose own threads cannot be stopped."""

import re
from typing import Any

from ddgs import DDGS
from ddgs.exceptions import DDGSException

from ipw.tools._context import ToolError
from ipw.tools._workers import serve

_NO_CONNECTION = re.compile("connect|dns|timed out|timeout|error sending request", re.IGNORECASE)


def _search(query: str, count: int) -> list[dict[str, Any]] | None:
    """The hits in SearXNG's shape, or None if no engine could be reached."""
    try:
        hits = DDGS(timeout=4).text(query, max_results=count)
    except DDGSException as error:
        if str(error) == "No results found.":
            return []
        if _NO_CONNECTION.search(str(error)):
            return None
        raise ToolError(f"the search failed: {str(error)[:300]}") from None
    return [{"title": hit.get("title"), "url": hit.get("href"), "content": hit.get("body")} for hit in hits]


if __name__ == "__main__":
    DDGS()  # it imports its engines on first use
    serve(_search)
