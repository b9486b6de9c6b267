"""The tool that searches the web."""

import json
import re
from collections.abc import Sequence
from typing import Any

import httpx

from ipw.errors import UsageError
from ipw.tools._addresses import holds_answers
from ipw.tools._context import ToolError, current_query
from ipw.tools._pages import positive
from ipw.tools._web import BLOCKED, NO_NETWORK, UnreachableError, Web
from ipw.tools._web_cache import WebCache
from ipw.tools._workers import TimeLimitError, Workers

_SECONDS = 15
_SNIPPET_CHARS = 300
_REFUSED = re.compile("too many requests|captcha|access denied", re.IGNORECASE)

Hits = list[dict[str, Any]]


class _BlockedError(Exception):
    """Engines refused, and the others gave too few `hits`."""

    def __init__(self, refusals: list[str], hits: Hits) -> None:
        super().__init__(", ".join(refusals))
        self.hits = hits


class WebSearch:
    """Web search, through ddgs or a SearXNG server."""

    name = "web_search"

    def __init__(
        self,
        max_results: int = 5,
        searxng_url: str | None = None,
        refuse: Sequence[str] = (),
        web_cache: str | None = None,
        workers: int = 1,
    ) -> None:
        positive("max_results", max_results)
        self._refuse = (refuse,) if isinstance(refuse, str) else tuple(refuse)
        self._max_results = max_results
        self.settings = {
            "engine": "searxng" if searxng_url else "ddgs",
            "max_results": max_results,
            "searxng_url": searxng_url,
            "refuse": self._refuse,
            "web_cache": web_cache,
            "workers": workers,
        }
        self._cache = WebCache(web_cache)
        if searxng_url:
            if not searxng_url.startswith(("http://", "https://")):
                raise UsageError("--searxng-url needs http:// or https://, as in http://localhost:8888.")
            base = httpx.URL(searxng_url)
            self._url = base.copy_with(path=base.path.rstrip("/").removesuffix("/search") + "/search")
            # The user chose this address, so it need not be public.
            self._web, self._search = Web(lambda _: True), self._ask_searxng
        else:
            self._workers, self._search = Workers("ipw.tools._ddgs", workers), self._ask_ddgs
            self.close = self._workers.close

    def execute(self, query: str) -> str:
        """Search the web, and get titles, addresses and snippets.

        Args:
            query: The words to search for
        """
        if not (words := " ".join(query.split())):
            raise ToolError("give some words to search for")
        try:
            hits = self._cache.reply({"search": words}, lambda: self._unhindered(words))
        except _BlockedError as error:
            current_query().flags.add(BLOCKED)
            if not (hits := error.hits):
                raise ToolError(f"the search was blocked: {error}") from None
        except (UnreachableError, TimeLimitError) as error:
            if not current_query().stopped.is_set():
                current_query().flags.add(NO_NETWORK)
            raise ToolError(f"the search failed: {error}") from None
        allowed = [hit for hit in hits if hit.get("url") and not holds_answers(hit["url"], self._refuse)]
        shown = [
            f"{number}. {hit.get('title') or ''}\n{hit['url']}\n{(hit.get('content') or '')[:_SNIPPET_CHARS]}".rstrip()
            for number, hit in enumerate(allowed[: self._max_results], 1)
        ]
        return "\n\n".join(shown) or "No results."

    def _unhindered(self, words: str) -> Hits:
        """Some engine nearly always refuses, which matters only where the others do not fill the list."""
        hits, refusals = self._search(words)
        if refusals and len(hits) < self._max_results:
            raise _BlockedError(refusals, hits)
        return hits

    def _ask_ddgs(self, words: str) -> tuple[Hits, list[str]]:
        # A few more, since some may be refused.
        if (found := self._workers.call(_SECONDS, query=words, count=self._max_results + 3)) is None:
            raise UnreachableError("cannot reach any search engine; there may be no network")
        return found

    def _ask_searxng(self, words: str) -> tuple[Hits, list[str]]:
        got = self._web.get(self._url.copy_merge_params({"q": words, "format": "json"}))
        if got.status == 429:
            return [], ["SearXNG answered 429"]
        try:
            reply = json.loads(got.body)
            hits = reply["results"]
        except (ValueError, KeyError, TypeError):
            raise UnreachableError(f"SearXNG answered {got.status} with no results in JSON format") from None
        failures = [": ".join(map(str, pair)) for pair in reply.get("unresponsive_engines") or ()]
        if not hits and failures and not any(map(_REFUSED.search, failures)):
            raise UnreachableError("SearXNG cannot reach its engines")
        return hits, failures
