"""A loopback server that stands in for the run's model, and books each call to the query whose key it bears."""

import asyncio
import contextlib
import functools
import json
import logging
import secrets
import ssl
import threading
import urllib.request
from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import aiohttp
import httpx
import openai
from aiohttp import web

from ipw._text import inert
from ipw.agents._episode import Episode
from ipw.agents._json import Json, json_object
from ipw.agents._outside.relay import Relay, refusal
from ipw.agents._outside.visit import Visit
from ipw.agents._outside.wire import Exchange, for_the_run
from ipw.errors import UsageError
from ipw.models import Connection, Offer, is_loopback

_MOST_REQUEST_BYTES = 100_000_000
_CONNECT_SECONDS = 30
# Below the 5 s after which llama.cpp and uvicorn close an idle connection.
_KEEP_ALIVE_SECONDS = 4
_CALLS = ("chat/completions", "responses", "completions")

_log = logging.getLogger("ipw")


@dataclass(frozen=True, slots=True)
class Heard:
    """A call that has come to the proxy. `relay.task` ends when the call has."""

    path: str
    headers: Mapping[str, str]
    asked: Json
    visit: Visit
    relay: Relay


class Proxy:
    """Runs on an event loop of its own, which no code of the user's can block."""

    def __init__(self, connection: Connection) -> None:
        client = getattr(connection.model, "get_client", lambda: None)()
        if type(client) is not openai.OpenAI:
            raise UsageError(
                f"Your own agent needs a model with OpenAI's API, which {connection.model.get_provider()} is not. "
                "Give the provider's OpenAI-compatible address with --base-url, and its key in IPW_API_KEY."
            )
        self.real_key = client.api_key
        self._connection = connection
        self._server = str(client.base_url).rstrip("/")
        headers = {name: value for name, value in client.default_headers.items() if isinstance(value, str)}
        self._headers = headers | {"Authorization": f"Bearer {self.real_key}"}
        # aiohttp's own reading of the environment would also take credentials from ~/.netrc.
        direct = is_loopback(self._server) or urllib.request.proxy_bypass(client.base_url.host)
        self._via = None if direct else urllib.request.getproxies().get(client.base_url.scheme)
        self._visits: dict[str, tuple[Visit, set[Relay]]] = {}
        self._listeners: dict[str, Callable[[Heard], object]] = {}
        self._told: set[str] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="ipw-proxy", daemon=True)
        self._thread.start()
        self.url: str = self._do(self._start(httpx.create_ssl_context() if client.base_url.scheme == "https" else True))

    @contextlib.contextmanager
    def admitting(self, visit: Visit) -> Iterator[str]:
        """A key that is good during the block. After it, each of that key's calls has ended and is booked."""
        key = f"ipw-{secrets.token_hex(16)}"
        self._visits[key] = (visit, set())
        try:
            with visit.episode.cancelling(lambda: self._dismiss(key)):
                yield key
        finally:
            self._dismiss(key)

    @contextlib.contextmanager
    def listening(self, hear: Callable[[Heard], object]) -> Iterator[str]:
        """A key for a whole program, whose requests are left as they are. Each call has a visit of its own.

        `hear` is told of each call as it begins, on the proxy's thread.
        """
        with self.admitting(Visit(Episode())) as key:
            self._listeners[key] = hear
            yield key

    def close(self) -> None:
        """Stop serving."""
        for key in list(self._visits):
            self._dismiss(key)
        self._do(self._runner.cleanup())
        self._do(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _do(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _dismiss(self, key: str) -> None:
        async def end_calls(relays: set[Relay]) -> None:
            for relay in relays:
                relay.abandon()
            await asyncio.gather(*(relay.task for relay in relays), return_exceptions=True)

        if admitted := self._visits.pop(key, None):
            self._do(end_calls(admitted[1]))

    async def _start(self, trust: ssl.SSLContext | bool) -> str:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
            proxy=self._via,
        )
        application = web.Application(client_max_size=_MOST_REQUEST_BYTES)
        application.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        key = request.headers.get("Authorization", "").partition(" ")[2].strip()
        data = await request.read() if key in self._visits else b""
        if not (admitted := self._visits.get(key)):
            return refusal(401, "ipw's proxy takes only the key that it gave this query. Send OPENAI_API_KEY.")
        # Some programs add /v1, or a slash, to the address that they are given.
        path = "/".join(part for part in request.path.split("/") if part not in ("", "v1"))
        if (request.method, path) == ("GET", "models"):
            listed = {"id": self._connection.model.id, "object": "model", "created": 0, "owned_by": "ipw"}
            return web.json_response({"object": "list", "data": [listed]})
        if request.method != "POST" or path not in _CALLS:
            return refusal(404, f"ipw's proxy serves POST /v1/chat/completions and /v1/responses, not {request.path}.")
        if not (asked := json_object(data)):
            return refusal(400, "The request's body must be a JSON object.")
        visit, relays = admitted
        if hear := self._listeners.get(key):
            visit = Visit(Episode(), as_asked=True)
        relay = self._relay(request, path, asked, visit)
        if hear:
            hear(Heard(path, request.headers, asked, visit, relay))
        relays.add(relay)
        relay.task.add_done_callback(lambda _: relays.discard(relay))
        try:
            return await asyncio.shield(relay.task)
        except asyncio.CancelledError:
            relay.abandon()
            raise

    def _relay(self, request: web.Request, path: str, asked: dict[str, Any], visit: Visit) -> Relay:
        chat, seed = path == _CALLS[0], visit.episode.seed
        # One seed for all calls would give an agent that samples several answers the same one each time.
        seed = None if seed is None else seed + visit.calls_made
        connection = (
            replace(self._connection, temperature=None, max_tokens=None) if visit.as_asked else self._connection
        )
        sent, offer = for_the_run(asked, connection, chat=chat, seed=seed)
        for name in {"model", "temperature"} - self._told:
            if asked.get(name) not in (None, sent.get(name)):
                self._told.add(name)
                _log.info("The agent asks for %s %s, and gets the run's: %s.", name, inert(asked[name]), sent[name])
        visit.note_request(asked)
        facts = {"model": sent["model"], "asked_model": asked.get("model"), "temperature": sent.get("temperature")}
        send = functools.partial(self._send, path, sent, offer)
        return Relay(request, send, visit, Exchange(asked, {**sent, **offer.sent}), [self.real_key], facts)

    async def _send(self, path: str, body: dict[str, Any], offer: Offer) -> aiohttp.ClientResponse:
        while True:
            data = json.dumps({**body, **offer.sent}).encode()
            reply = await self._session.post(f"{self._server}/{path}", data=data, allow_redirects=False)
            if reply.status < 300:
                offer.taken()
            if reply.ok or not offer.gives_way(reply.status, await reply.text(errors="replace")):
                return reply
