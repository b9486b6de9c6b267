"""One call through the proxy: send it on, hand its reply back, and record it as a span."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import aiohttp
from aiohttp import web

from ipw._secrets import scrub
from ipw.agents._outside.visit import Visit
from ipw.agents._outside.wire import Exchange
from ipw.errors import QueryTimeoutError
from ipw.telemetry import OpenSpan, now

_USAGE_WAIT_SECONDS = 1.0
_PASSED_HEADERS = ("content-type", "retry-after", "x-ratelimit-", "x-request-id", "x-should-retry", "request-id")

Send = Callable[[], Awaitable[aiohttp.ClientResponse]]


def refusal(status: int, message: str) -> web.Response:
    """An error of the proxy's own, in OpenAI's shape."""
    return web.json_response({"error": {"message": message, "type": "ipw_proxy_error"}}, status=status)


def passed_headers(reply: aiohttp.ClientResponse) -> dict[str, str]:
    """Those of a reply's headers that the agent gets."""
    return {name: value for name, value in reply.headers.items() if name.lower().startswith(_PASSED_HEADERS)}


def without_keys(data: bytes, keys: list[str]) -> bytes:
    """Servers echo the key in their errors."""
    return scrub(data.decode(errors="surrogateescape"), keys).encode(errors="surrogateescape")


class Relay:
    """A call in flight. `task` gives the response, and outlives an agent that hangs up."""

    def __init__(
        self,
        request: web.Request,
        send: Send,
        visit: Visit,
        exchange: Exchange,
        keys: list[str],
        facts: dict[str, object],
    ) -> None:
        self._request, self._send, self._visit, self.exchange, self._keys = request, send, visit, exchange, keys
        self._ended = False
        self.task = asyncio.create_task(self._run(facts))

    def abandon(self) -> None:
        """Hang up on the server, which makes it stop generating. If it has stopped, wait for the usage first."""
        self.task.get_loop().call_later(_USAGE_WAIT_SECONDS if self.exchange.finished else 0, self.task.cancel)

    async def _run(self, facts: dict[str, object]) -> web.StreamResponse:
        try:
            with self._visit.episode.model_call(**facts) as span:
                self._start_unix = now()
                try:
                    response = await self._forward(span)
                except asyncio.CancelledError:
                    self._end(span, None if self.exchange.finished else "The agent hung up before the reply ended.")
                    raise
        except QueryTimeoutError as error:
            return refusal(401, str(error))
        # Sent from here, the reply waits neither for the task's callbacks nor for its handler to wake.
        if isinstance(response, web.Response):
            with contextlib.suppress(ConnectionError):
                await response.prepare(self._request)
                await response.write_eof()
        return response

    async def _forward(self, span: OpenSpan) -> web.StreamResponse:
        try:
            async with await self._send() as reply:
                headers = passed_headers(reply)
                if reply.status == 200 and self.exchange.opens_stream(reply.content_type):
                    return await self._stream(reply, web.StreamResponse(headers=headers), span)
                data = await reply.read()
        except aiohttp.ClientError as error:
            self._visit.unreachable = message = scrub(f"Cannot reach the model server: {error}", self._keys)
            if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                self._visit.episode.book(span, None)
            span.end(message)
            return refusal(502, message)
        self.exchange.read_whole(data)
        if reply.status >= 300 or self.exchange.reader.error:
            data = without_keys(data, self._keys)
            cause = self.exchange.reader.error or data.decode(errors="replace")
            self._visit.episode.book(span, None if reply.status >= 300 else {})
            span.end(f"The model server answered {reply.status}: {scrub(cause, self._keys)[:2000]}")
        elif not data.lstrip().startswith(b"{"):
            self._end(span, f"The model server's reply is not JSON: {data[:200].decode(errors='replace')!r}")
        else:
            self._end(span, self.exchange.reader.failure)
        return web.Response(body=data, status=reply.status, headers=headers)

    async def _stream(
        self, reply: aiohttp.ClientResponse, response: web.StreamResponse, span: OpenSpan
    ) -> web.StreamResponse:
        exchange, reader = self.exchange, self.exchange.reader
        cut = "The model server's stream ended before its reply did."
        with contextlib.suppress(ConnectionError):
            await response.prepare(self._request)
        while True:
            try:
                data = await reply.content.readany()
            except aiohttp.ClientError:
                self._visit.unreachable = cut
                self._end(span, cut)
                # A clean end would make half a reply look whole.
                if self._request.transport:
                    self._request.transport.close()
                return response
            seen = exchange.read_stream(data)
            if (reader.started or exchange.finished) and not self._ended:
                span.results.setdefault("first_token_seconds", now() - self._start_unix)
            # Before the agent sees the end, so that its next call never overlaps this one.
            if exchange.over or not data:
                self._end(span, reader.error or (reader.failure if exchange.finished else cut))
            with contextlib.suppress(ConnectionError):
                await response.write(without_keys(seen, self._keys) if reader.error else seen)
            if not data:
                return response

    def _end(self, span: OpenSpan, error: str | None) -> None:
        """Book a call that the model worked on. One that was cut short has no usage, so the totals are unknown."""
        if self._ended or self._visit.episode.is_over:
            return
        self._ended = True
        reader = self.exchange.reader
        # A running total is not the call's.
        if reader.finish_reason or not error:
            self._visit.episode.book(span, reader.usage | {"finish_reason": reader.finish_reason})
        if self.exchange.sent.get("tools") or reader.calls_asked:
            span.results["tools_asked"] = reader.calls_asked
        span.end(error and scrub(error, self._keys)[:2000])
        self._visit.note_reply(self.exchange, span)
