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
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
import httpx
import openai
from aiohttp import web

from ipw._secrets import scrub
from ipw._text import inert
from ipw.agents._episode import Episode
from ipw.agents._json import Json, at, json_object
from ipw.agents._outside.asking import asking_for_usage, for_the_run
from ipw.agents._outside.relay import Relay, passed_headers, refusal, without_keys
from ipw.agents._outside.routes import ROUTES, Api, Route
from ipw.agents._outside.visit import Visit
from ipw.agents._outside.wire import Exchange
from ipw.errors import UsageError
from ipw.models import Connection, Offer, allow_connections, is_cloud_name, is_loopback
from ipw.telemetry import now

_MOST_REQUEST_BYTES = 100_000_000
_CONNECT_SECONDS = 30
# Below the 5 s after which llama.cpp and uvicorn close an idle connection.
_KEEP_ALIVE_SECONDS = 4
# How many calls a program may have open at once, whatever the run's concurrency.
_OPEN_CALLS = 256
_KEY_PREFIX = "ipw-"
_CLIENTS_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_SERVED = ", ".join(f"/{path}" for (_, path), route in ROUTES.items() if route.api)
_MOST_TOLD = 10

_Request = Callable[[Json], Awaitable[aiohttp.ClientResponse]]

_log = logging.getLogger("ipw")


@dataclass(frozen=True, slots=True)
class Heard:
    """A call that has come to the proxy. `relay.task` ends when the call has."""

    path: str
    headers: Mapping[str, str]
    asked: Json
    visit: Visit
    relay: Relay
    unix: float


class Proxy:
    """Runs on an event loop of its own, which no code of the user's can block.

    With `keep_models`, a request keeps the model that it names.
    """

    def __init__(self, connection: Connection, *, keep_models: bool = False) -> None:
        client = getattr(connection.model, "get_client", lambda: None)()
        if type(client) is not openai.OpenAI:
            raise UsageError(
                f"Your own agent needs a model with OpenAI's API, which {connection.model.get_provider()} is not. "
                "Give the provider's OpenAI-compatible address with --base-url, and its key in IPW_API_KEY."
            )
        self.real_key = client.api_key
        self._connection, self._keep_models = connection, keep_models
        self._server = str(client.base_url).rstrip("/")
        headers = {name: value for name, value in client.default_headers.items() if isinstance(value, str)}
        self._headers = headers | {"Authorization": f"Bearer {self.real_key}"}
        # aiohttp's own reading of the environment would also take credentials from ~/.netrc.
        direct = is_loopback(self._server) or urllib.request.proxy_bypass(client.base_url.host)
        self._via = None if direct else urllib.request.getproxies().get(client.base_url.scheme)
        self._visits: dict[str, tuple[Visit, set[Relay]]] = {}
        self._listeners: dict[str, Callable[[Heard], object]] = {}
        self._told: set[tuple[str, str]] = set()
        # The model's name in a reply -> the name that was first sent for it.
        self._answering: dict[str, str] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="ipw-proxy", daemon=True)
        self._thread.start()
        self.url: str = self._do(self._start(httpx.create_ssl_context() if client.base_url.scheme == "https" else True))

    def url_for(self, key: str) -> str:
        """An address that holds `key`, for a client that sends no key, or one of its own."""
        return f"{self.url.removesuffix('/v1')}/{key}/v1"

    @contextlib.contextmanager
    def admitting(self, visit: Visit) -> Iterator[str]:
        """A key that is good during the block. After it, each of that key's calls has ended and is booked."""
        key = _KEY_PREFIX + secrets.token_hex(16)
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
        allow_connections(_OPEN_CALLS)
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
            self._listeners.pop(key, None)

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
        # Some programs add /v1, or a slash, to the address that they are given.
        parts = [part for part in request.path.split("/") if part not in ("", "v1")]
        key = parts.pop(0) if parts and parts[0].startswith(_KEY_PREFIX) else self._key_in(request.headers)
        data = await request.read() if key in self._visits else b""
        if not (admitted := self._visits.get(key)):
            return refusal(401, "ipw's proxy takes only the key that it gave this query. Send OPENAI_API_KEY.")
        path = "/".join(parts)
        if request.method in ("GET", "HEAD") and (own := self._own_answer(path)):
            return web.json_response(own)
        if not (route := ROUTES.get((request.method, path))):
            return refusal(404, f"ipw's proxy does not pass {request.method} /{path}. It passes POST to {_SERVED}.")
        if not (asked := json_object(data)) and request.method == "POST":
            return refusal(400, "The request's body must be a JSON object.")
        send = functools.partial(self._request, request, path, route)
        if not route.api:
            return await self._pass(send, asked)
        visit, relays = admitted
        if hear := self._listeners.get(key):
            visit = Visit(Episode(), as_asked=True)
        relay = self._relay(request, send, route.api, asked, visit)
        relays.add(relay)
        relay.task.add_done_callback(lambda _: relays.discard(relay))
        if hear:
            # Two turns of the loop later the request is out, so the call is noted while the server works on it.
            heard = Heard(path, request.headers, asked, visit, relay, now())
            self._loop.call_soon(self._loop.call_soon, hear, heard)
        try:
            return await asyncio.shield(relay.task)
        except asyncio.CancelledError:
            relay.abandon()
            raise

    def _key_in(self, headers: Mapping[str, str]) -> str:
        """As OpenAI's, Anthropic's or Azure's clients send it."""
        given = headers.get("Authorization", "").partition(" ")[2], headers.get("x-api-key"), headers.get("api-key")
        return next((key.strip() for key in given if key and key.strip() in self._visits), "")

    def _own_answer(self, path: str) -> Json | None:
        """What the proxy says by itself: that it is up, and which model there is."""
        model = {"id": self._connection.model.id, "object": "model", "created": 0, "owned_by": "ipw"}
        if path.startswith("models/"):
            return model | {"id": self._model_for(path.removeprefix("models/"))}
        if path == "models" and not self._keep_models:
            return {"object": "list", "data": [model]}
        return None if path else {"status": "ok"}

    def _model_for(self, asked: object, api: Api | None = None) -> str:
        # A chat model's vectors would be of no use beside those that the agent already has.
        keeps = self._keep_models or api == "embeddings"
        return asked if keeps and asked and isinstance(asked, str) else self._connection.model.id

    async def _pass(self, send: _Request, asked: Json) -> web.Response:
        """A request that is no model call. Ollama also takes the model as `name`."""
        named = {name: self._model_for(asked[name]) for name in ("model", "name") if name in asked}
        try:
            async with await send(asked | named) as reply:
                data = await reply.read()
        except aiohttp.ClientError as error:
            return refusal(502, scrub(f"Cannot reach the model server: {error}", [self.real_key]))
        data = data if reply.status < 300 else without_keys(data, [self.real_key])
        return web.Response(body=data, status=reply.status, headers=passed_headers(reply))

    def _relay(self, request: web.Request, send: _Request, api: Api, asked: Json, visit: Visit) -> Relay:
        if visit.as_asked:
            sent, added = asked, asking_for_usage(asked, api)
        else:
            # One seed for all calls would give an agent that samples several answers the same one each time.
            seed = None if visit.episode.seed is None else visit.episode.seed + visit.calls_made
            sent, added = for_the_run(asked, api, self._connection, seed)
        model = self._model_for(asked.get("model"), api)
        sent, offer = sent | {"model": model}, Offer(self._connection.model, added)
        where = "options.temperature" if api == "ollama" else "temperature"
        self._tell("model", asked.get("model"), model, " To leave it alone, add --keep-models.")
        self._tell("temperature", at(asked, where), at(sent, where))
        if model != self._connection.model.id and is_cloud_name(model):
            visit.episode.flags.add("second_model")
        visit.note_request(asked)
        facts = {"model": model, "asked_model": asked.get("model"), "temperature": at(sent, where)}
        exchange = Exchange(asked, {**sent, **offer.sent}, api)
        relay = Relay(request, functools.partial(_offer, send, sent, offer), visit, exchange, [self.real_key], facts)
        if self._keep_models:
            relay.task.add_done_callback(lambda _: self._check_name(model, exchange.reader.model, visit))
        return relay

    def _tell(self, name: str, asked: object, sent: object, remedy: str = "") -> None:
        if asked not in (None, sent) and len(self._told) < _MOST_TOLD and (name, str(asked)) not in self._told:
            self._told.add((name, str(asked)))
            _log.info("The agent asks for %s %s, and gets the run's: %s.%s", name, inert(asked), sent, remedy)

    def _check_name(self, sent: str, answered: str | None, visit: Visit) -> None:
        """A server with one model, such as llama.cpp, answers to any name."""
        if answered and self._answering.setdefault(answered, sent) != sent:
            visit.episode.flags.add("same_model")

    async def _request(self, request: web.Request, path: str, route: Route, body: Json) -> aiohttp.ClientResponse:
        headers = {name: request.headers[name] for name in _CLIENTS_HEADERS if name in request.headers}
        return await self._session.request(
            request.method,
            f"{self._server.removesuffix('/v1') if route.at_root else self._server}/{path}",
            params=request.query,
            headers=headers | ({"x-api-key": self.real_key} if path.startswith("messages") else {}),
            data=json.dumps(body).encode() if request.method == "POST" else None,
            allow_redirects=False,
        )


async def _offer(send: _Request, body: Json, offer: Offer) -> aiohttp.ClientResponse:
    while True:
        reply = await send({**body, **offer.sent})
        if reply.status < 300:
            offer.taken()
        if reply.ok or not offer.gives_way(reply.status, await reply.text(errors="replace")):
            return reply
