"""Downloads that are bounded in size and time, and that stop with their query."""

import asyncio
import contextlib
import errno
import functools
import socket
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass

import httpx

from ipw.tools._addresses import checked_url, is_public
from ipw.tools._async import background_loop, wait_for
from ipw.tools._context import ToolError, current_query

NO_NETWORK = "no_network"
BLOCKED = "web_blocked"
_MAX_PAGE_BYTES = 10_000_000
_MAX_REDIRECTS = 10
_CONNECT_SECONDS = 4
_SECONDS = 30
_tls = functools.cache(httpx.create_ssl_context)


class UnreachableError(ToolError):
    """No connection could be made."""


@dataclass(frozen=True, slots=True)
class Download:
    """A server's reply, after any redirects."""

    url: httpx.URL
    status: int
    content_type: str
    body: bytes


class Web:
    """A client that shares no cookie or connection between requests. `allows` judges each IP address."""

    def __init__(self, allows: Callable[[str], bool] = is_public, refuse: tuple[str, ...] = ()) -> None:
        self._allows, self._refuse = allows, refuse
        self._tls = _tls()
        self._has_connected = False
        # The first client imports its transport, which no query should pay for.
        wait_for(httpx.AsyncClient(verify=self._tls, trust_env=False).aclose(), background_loop())

    def get(self, url: httpx.URL) -> Download:
        """Download `url`. Each redirect is held to the same rules."""
        try:
            return wait_for(asyncio.wait_for(self._follow(url), _SECONDS), background_loop())
        except TimeoutError:
            raise ToolError(f"{url.host} did not finish within {_SECONDS} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise ToolError(f"the request to {url.host} failed: {error or type(error).__name__}") from None

    async def _follow(self, url: httpx.URL) -> Download:
        for _ in range(_MAX_REDIRECTS + 1):
            async with contextlib.AsyncExitStack() as stack:
                response = await self._open(url, stack)
                if not response.has_redirect_location:
                    content_type = response.headers.get("content-type", "")
                    return Download(url, response.status_code, content_type, await _body(response))
                url = checked_url(str(url.join(response.headers["location"])), self._refuse)
        raise ToolError(f"the address redirects more than {_MAX_REDIRECTS} times")

    async def _open(self, url: httpx.URL, stack: contextlib.AsyncExitStack) -> httpx.Response:
        host = url.raw_host.decode()
        try:
            found = await asyncio.wait_for(asyncio.get_running_loop().getaddrinfo(host, None), _CONNECT_SECONDS)
        except OSError as error:
            raise self._unreachable(url, error) from None
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        if not all(map(self._allows, addresses)):
            raise ToolError(f"{url.host} is not a public address, and is refused")
        proxy = None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(url.scheme)
        client = httpx.AsyncClient(
            verify=self._tls, proxy=proxy, trust_env=False, timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS)
        )
        await stack.enter_async_context(client)
        headers = {"Host": url.netloc.decode(), "User-Agent": "ipw (benchmark harness)"}
        failures = []
        # Connect to an address that was checked: a second look-up could give another. A proxy looks up its own.
        for target in [host] if proxy else dict.fromkeys([addresses[0], addresses[-1]]):
            request = client.build_request(
                "GET", url.copy_with(host=target), headers=headers, extensions={"sni_hostname": host}
            )
            try:
                response = await client.send(request, stream=True)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failures.append(error)
            else:
                self._has_connected = True
                stack.push_async_callback(response.aclose)
                return response
        raise self._unreachable(url, failures[0])

    def _unreachable(self, url: httpx.URL, error: BaseException) -> UnreachableError:
        """Once any host has answered, a failure is more likely this host's than the network's."""
        while cause := error.__cause__ or error.__context__:
            error = cause
        is_down = getattr(error, "errno", None) in (socket.EAI_AGAIN, errno.ENETUNREACH)
        message = f"cannot reach {url.host} ({str(error) if isinstance(error, OSError) else 'timed out'})"
        if is_down or not self._has_connected:
            current_query().flags.add(NO_NETWORK)
            message += "; there may be no network"
        return UnreachableError(message)


async def _body(response: httpx.Response) -> bytes:
    too_large = ToolError(f"the page is larger than {_MAX_PAGE_BYTES // 10**6} MB, the limit for a page")
    if int(response.headers.get("content-length", 0)) > _MAX_PAGE_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _MAX_PAGE_BYTES:
            raise too_large
    return bytes(body)
