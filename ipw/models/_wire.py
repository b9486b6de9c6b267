"""A connection for each call, which the call's query can hang up.

httpx's pool looks at all its connections, under one lock, twice for each call. And its timeout is for each read, so a
reply that drips never reaches it. It has no public way to swap the pool alone and keep a client's proxies and TLS.
"""

import contextlib
import copy
import resource
import socket
import struct
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from ipw.errors import UsageError
from ipw.telemetry import now
from ipw.tools import current_query

# Of Linux's tcp_info: the milliseconds since data last came in.
_LAST_DATA = struct.Struct("52xI")
# A program behind the proxy holds pipes, and a connection on each side.
_FILES_PER_QUERY = 8
_OTHER_FILES = 64

# One of httpcore's connections, and its socket.
_Kept = tuple[Any, socket.socket | None]

_trips: ContextVar[list[float]] = ContextVar("round_trips")


def allow_connections(concurrency: int) -> None:
    """Raise the limit on open files, or the calls past it would fail as if the server were down."""
    soft, hard = (sys.maxsize if limit < 0 else limit for limit in resource.getrlimit(resource.RLIMIT_NOFILE))
    if hard < concurrency + _OTHER_FILES:
        raise UsageError(
            f"--concurrency {concurrency} needs more than the {hard} open files that this process may have. "
            "Lower it, or raise the hard limit (ulimit -Hn)."
        )
    if soft < (wanted := min(concurrency * _FILES_PER_QUERY + _OTHER_FILES, hard)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


@contextlib.contextmanager
def round_trips() -> Iterator[list[float]]:
    """The seconds that each request of the block was away, from being sent until its reply's last byte came in."""
    token = _trips.set(trips := list[float]())
    try:
        yield trips
    finally:
        _trips.reset(token)


def with_own_connections(client: Any) -> Any:
    """A copy of OpenAI's client that tries each call once, on a connection that is closed when its query is stopped."""
    http = copy.copy(client._client)
    http._transport = _leasing(http._transport)
    http._mounts = {pattern: _leasing(transport) for pattern, transport in http._mounts.items()}
    return client.with_options(max_retries=0, http_client=http)


def _leasing(transport: Any) -> Any:
    """A transport of the user's own making stays as it is."""
    if hasattr(pool := getattr(transport, "_pool", None), "create_connection"):
        transport = copy.copy(transport)
        transport._pool = _Pool(pool)
    return transport


class _Pool:
    """Stands in for httpcore's, which still makes each connection."""

    def __init__(self, pool: Any) -> None:
        self.create_connection = pool.create_connection
        self._idle: defaultdict[str, deque[_Kept]] = defaultdict(deque)

    def handle_request(self, request: Any) -> Any:
        idle = self._idle[str(origin := request.url.origin)]
        while not current_query().stopped.is_set() and (kept := _unexpired(idle)):
            try:
                return _Call(*kept, idle).send(request)
            except Exception as error:
                # The server closed it while it was idle, and nothing was sent. By name, as there are two httpcores.
                if type(error).__name__ != "ConnectionNotAvailable":
                    raise
        return _Call(self.create_connection(origin), None, idle).send(request)

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop()[0].close()


def _unexpired(idle: deque[_Kept]) -> _Kept | None:
    with contextlib.suppress(IndexError):
        while (last := idle.pop())[0].has_expired():
            last[0].close()
        return last
    return None


class _Call:
    """One request's hold on a connection, and the body of its reply."""

    def __init__(self, connection: Any, its_socket: socket.socket | None, idle: deque[_Kept]) -> None:
        self._connection, self._socket, self._idle = connection, its_socket, idle
        self._lock, self._held = threading.Lock(), contextlib.ExitStack()
        self._trips = _trips.get([])
        self._sent_unix = self._read_unix = 0.0
        self._is_hung_up = False
        self._body: Any = ()

    def send(self, request: Any) -> Any:
        self._their_trace = request.extensions.get("trace")
        request = copy.copy(request)
        request.extensions = {**request.extensions, "trace": self._trace}
        self._held.callback(self._give_back)
        self._held.enter_context(current_query().cancelling(self._hang_up))
        try:
            response = self._connection.handle_request(request)
        except BaseException:
            self._held.close()
            raise
        self._body, response.stream = response.stream, self
        self._held.callback(self._body.close)
        return response

    def __iter__(self) -> Iterator[bytes]:
        for piece in self._body:
            self._read_unix = now() - self._seconds_unread()
            yield piece

    def close(self) -> None:
        self._held.close()

    def _seconds_unread(self) -> float:
        """How long ago the reply came in. A thread that waits for the GIL cannot see that on a clock."""
        with contextlib.suppress(OSError, struct.error):
            if sys.platform == "linux" and self._socket:
                facts = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA.size)
                return _LAST_DATA.unpack(facts)[0] / 1000
        return 0.0

    def _trace(self, event: str, facts: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.started", "send_request_body.started")):
            self._sent_unix = self._sent_unix or now()
        elif event.endswith(("connect_tcp.complete", "connect_unix_socket.complete", "start_tls.complete")):
            self._socket = facts["return_value"].get_extra_info("socket")
            if self._is_hung_up:
                self._hang_up()
        if self._their_trace:
            self._their_trace(event, facts)

    def _hang_up(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._is_hung_up = True
            if self._socket:
                # This wakes the thread that reads. A TLS socket's own method would pull its state from under it.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _give_back(self) -> None:
        with self._lock:
            # From here on, the connection may be another query's.
            its_socket, self._socket = self._socket, None
        # It refers back to this call, and would be left to the garbage collector.
        self._body = ()
        if self._sent_unix and self._read_unix:
            self._trips.append(max(0.0, self._read_unix - self._sent_unix))
        if self._is_hung_up or not self._connection.is_available():
            self._connection.close()
        else:
            self._idle.append((self._connection, its_socket))
