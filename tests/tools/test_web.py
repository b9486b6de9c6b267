import gzip
import json
import os
from pathlib import Path

import httpx
import pytest

from ipw.agents._episode import Episode
from ipw.errors import QueryTimeoutError
from ipw.tools._adapt import as_tools
from ipw.tools._context import ToolError
from ipw.tools._web import Web
from tests.support.tools import agent_for, observe, pdf, use

pytestmark = pytest.mark.usefixtures("converter")
HITS = [
    {"title": "Leak", "url": "https://hub.example/datasets/gaia-benchmark/GAIA", "content": "the truth"},
    {"title": "Herons", "url": "https://birds.example/heron", "content": "They wade."},
]


def fetch(**params):
    return {"class": "fetch_url", "params": {"allow_private_addresses": True, **params}}


def search(site, **params):
    site.add("/search", json.dumps({"results": HITS}))
    return {"class": "web_search", "params": {"searxng_url": site.url, **params}}


@pytest.fixture
def read(server):
    with agent_for(server, fetch()) as agent:
        yield lambda url, **more: observe(agent, server, "fetch_url", url=url, **more)


def test_pages_and_documents_come_as_text(site, read):
    page = '<script>hidden()</script><h1>Été</h1><a href="../b">next</a>'
    site.add("/x/y/a", page.encode("latin-1"), content_type="text/html; charset=iso-8859-1")
    assert read(site.add("/old", status=301, location="x/y/a")) == f"# Été\n\n[next]({site.url}/x/b)"
    assert read(site.add("/paper", pdf("Wading"), content_type="application/octet-stream")) == "Wading"
    assert read(site.add("/j", '{"a_b": 1}', content_type="application/json")) == '{"a_b": 1}'
    assert read(f"{site.url}/gone") == "Error: the server answered 404 Not Found"


def test_turning_a_page_does_not_fetch_again(server, site):
    url = site.add("/long", "a" * 10 + "b" * 5, content_type="text/plain")
    with agent_for(server, fetch(page_chars=10)) as agent:
        seen, _ = use(agent, server, ("fetch_url", {"url": url}), ("fetch_url", {"url": url, "page": 2}))
    assert [page.split("\n")[0] for page in seen] == ["a" * 10, "b" * 5] and len(site.seen) == 1


def test_a_page_past_10_mb_is_refused(site, read):
    big = b"a" * 10_000_001
    assert "10 MB" in read(site.add("/declared", content_length="10000001"))
    assert "10 MB" in read(site.add("/undeclared", big))
    assert "10 MB" in read(site.add("/packed", gzip.compress(big), content_encoding="gzip"))


def test_a_private_address_is_refused_unless_allowed(server, site, read):
    urls = [site.add("/a", "here").replace("127.0.0.1", host) for host in ("localhost", "127.0.0.1")]
    with agent_for(server, "fetch_url") as agent:
        seen, result = use(agent, server, *[("fetch_url", {"url": url}) for url in urls])
    assert all("not a public address" in text for text in seen) and not site.seen and not result.flags
    assert read(urls[0]) == "here" and site.seen == [("/a", f"localhost:{site.server_port}")]


def test_each_redirect_is_checked(site, read):
    assert "http://" in read(site.add("/file", status=302, location="file:///a"))
    assert "answers" in read(site.add("/leak", status=302, location="/datasets/gaia-benchmark/GAIA"))
    assert "redirects more than" in read(site.add("/loop", status=302, location="/loop"))
    site.seen.clear()
    with pytest.raises(ToolError, match="not a public address"):
        Web(lambda address: not site.seen).get(httpx.URL(site.url + "/loop"))
    assert len(site.seen) == 1


def test_a_timeout_stops_a_fetch(site):
    (tool,) = as_tools(fetch())
    episode = Episode(timeout_seconds=0.3)
    with pytest.raises(QueryTimeoutError):
        episode.carry_out(lambda: tool.call({"url": site.add("/silent", None)}))
    tool.close()
    assert not episode.flags


def test_the_cache_replays_a_run_with_the_site_gone(server, site):
    pairs = [("fetch_url", {"url": site.add("/a", "<p>first</p>")}), ("fetch_url", {"url": f"{site.url}/gone"})]
    pairs.append(("web_search", {"query": "herons & egrets"}))
    tools = fetch(web_cache="cache"), search(site, web_cache="cache")
    with agent_for(server, *tools) as agent:
        live, result = use(agent, server, *pairs)
    assert live[2] == "1. Herons\nhttps://birds.example/heron\nThey wade." and not result.flags
    assert site.seen[-1][0] == "/search?q=herons+%26+egrets&format=json"
    site.close()

    with agent_for(server, *tools) as agent:
        replayed, result = use(agent, server, *pairs)
        assert replayed == live and result.flags == {"web_replayed"}
        for pair in ("web_search", {"query": "new"}), ("fetch_url", {"url": f"{site.url}/new"}):
            (seen,), result = use(agent, server, pair)
            assert "may be no network" in seen and result.flags == {"no_network"}
    assert len(list(Path("cache").iterdir())) == 3


DDGS = """
from ddgs.exceptions import DDGSException

class DDGS:
    def __init__(self, timeout=5): pass

    def text(self, query, max_results):
        if query != "herons":
            raise DDGSException(query)
        return [{"title": "Herons", "href": "https://birds.example/heron", "body": "They wade."}]
"""


def test_ddgs_hits_and_failures(server, tmp_path, monkeypatch):
    """A stand-in package shadows ddgs in the worker, so that no search engine is called."""
    Path("ddgs").mkdir()
    Path("ddgs/__init__.py").write_text(DDGS)
    Path("ddgs/exceptions.py").write_text("open('shadowed', 'w').close()\nclass DDGSException(Exception): pass")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with agent_for(server, "web_search") as agent:
        assert Path("shadowed").exists()
        seen, result = use(agent, server, *[("web_search", {"query": q}) for q in ("herons", "No results found.")])
        assert seen == ["1. Herons\nhttps://birds.example/heron\nThey wade.", "No results."] and not result.flags
        assert use(agent, server, ("web_search", {"query": "ConnectError: dns error"}))[1].flags == {"no_network"}


ENGINES = """
import ddgs.engines
from ddgs.base import BaseSearchEngine

def engine(path):
    return type(path, (BaseSearchEngine,), dict(
        name=path, provider=path, category="text", search_url=f"SITE/{path}", search_method="GET",
        items_xpath="//a", elements_xpath={"title": ".//text()", "href": "./@href", "body": ".//text()"},
        build_payload=lambda self, **_: {},
    ))

ddgs.engines.ENGINES["text"] = {name: engine(name) for name in ("wikipedia", "grokipedia")}
"""


@pytest.mark.parametrize("status", [429, 202, 403])
def test_a_blocked_search_is_told_from_an_empty_one_and_is_not_recorded(server, site, tmp_path, monkeypatch, status):
    """The real ddgs, whose only engines are two on loopback."""
    Path("sitecustomize.py").write_text(ENGINES.replace("SITE", site.url))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    def ask(words, first, second):
        for path, hits in ("/wikipedia", first), ("/grokipedia", second):
            links = "".join(f'<a href="https://birds.example/{n}">{words}</a>' for n in range(hits or 0))
            site.add(path, f"<p>{links}</p>", status=status if hits is None else 200)
        (seen,), result = use(agent, server, ("web_search", {"query": words}))
        return seen, result.flags, len(list(Path("cache").iterdir()))

    with agent_for(server, {"class": "web_search", "params": {"web_cache": "cache", "max_results": 2}}) as agent:
        blocked = f"Error: the search was blocked: grokipedia answered {status}"
        assert ask("herons", 0, None) == (blocked, {"web_blocked"}, 0)
        assert ask("herons", 1, None) == ("1. herons\nhttps://birds.example/0\nherons", {"web_blocked"}, 0)
        assert ask("herons", 2, None)[1:] == (set(), 1)
        assert ask("dodos", 0, 0) == ("No results.", set(), 2)


def test_a_page_or_a_searxng_that_is_blocked_is_flagged_and_not_recorded(server, site):
    searching, fetching = ("web_search", {"query": "herons"}), ("fetch_url", {"url": site.add("/a", status=429)})
    with agent_for(server, fetch(web_cache="cache"), search(site, web_cache="cache")) as agent:
        assert use(agent, server, fetching)[1].flags == {"web_blocked"}
        suspended = {"results": [], "unresponsive_engines": [["brave", "Suspended: too many requests"]]}
        for body, status in (json.dumps(suspended), 200), ("Too Many Requests", 429):
            site.add("/search", body, status=status)
            (seen,), result = use(agent, server, searching)
            assert seen.startswith("Error: the search was blocked") and result.flags == {"web_blocked"}
    assert not list(Path("cache").iterdir())
