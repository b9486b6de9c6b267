"""Ask one address, and no other: no proxy is used and no redirect followed. A reply's words are never repeated."""

import json
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import httpx

from ipw.telemetry._meters.address import Address

_Reply = TypeVar("_Reply")
# The first stays under the time after which the sampler takes a read to hang.
_READ_SECONDS, OPENING_SECONDS = 2.8, 10.0
_MOST_BYTES = 1 << 24


class MeterError(Exception):
    """Why there is no reading, worded to follow `since`."""


def login(kind: str, user: str = "admin") -> tuple[str, str] | None:
    """The user and password that the environment has for this kind of meter."""
    password = os.environ.get(f"IPW_{kind.upper()}_PASSWORD")
    return (os.environ.get(f"IPW_{kind.upper()}_USER", user), password) if password else None


class Site:
    """One kept connection to a meter."""

    def __init__(self, address: Address, auth: httpx.Auth | tuple[str, str] | None = None) -> None:
        self.url, self._kind = httpx.URL(address.url), address.kind
        verify = self.url.scheme == "https" and address.verify and httpx.create_ssl_context()
        self._client = httpx.Client(auth=auth, verify=verify, trust_env=False, follow_redirects=False)

    def text(self, url: httpx.URL, seconds: float = _READ_SECONDS) -> str:
        """The body at `url`, which is `self.url` with another path or query."""
        body, deadline = bytearray(), time.monotonic() + seconds
        try:
            with self._client.stream("GET", url, timeout=seconds) as response:
                self._check(response.status_code)
                for part in response.iter_bytes():
                    body += part
                    if len(body) > _MOST_BYTES:
                        raise MeterError(f"its reply is over {_MOST_BYTES >> 20} MB")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException:
            raise MeterError(f"it gave no reply in {seconds:g} s") from None
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise MeterError("its certificate is not trusted (set SSL_CERT_FILE, or add #verify=no)") from None
            raise MeterError(f"it cannot be reached ({error})") from None
        except (httpx.HTTPError, UnicodeError, KeyError, NotImplementedError) as error:
            # The last three are for a login that cannot be sent, or a challenge that cannot be met.
            raise MeterError(f"the exchange with it failed ({type(error).__name__})") from None
        return body.decode(errors="replace")

    def json(self, url: httpx.URL, seconds: float = _READ_SECONDS) -> dict[str, Any]:
        """As `text`, for a JSON object."""
        try:
            reply = json.loads(self.text(url, seconds))
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise MeterError("its reply is not a JSON object")
        return reply

    def refusal(self) -> MeterError:
        """For a login that is missing or wrong."""
        prefix = f"IPW_{self._kind.upper()}"
        return MeterError(f"it wants a login, or another one (set {prefix}_USER and {prefix}_PASSWORD)")

    def _check(self, status: int) -> None:
        if status in (401, 403):
            raise self.refusal()
        if 300 <= status < 400:
            raise MeterError(f"it redirects (status {status}), which ipw does not follow")
        if status != 200:
            raise MeterError(f"it answers with status {status}")


class Shared(Generic[_Reply]):
    """One request in `every_seconds` for all of a meter's devices.

    With `wait`, a reader waits for the next reply rather than take one that has aged.
    """

    def __init__(self, ask: Callable[[], _Reply], every_seconds: float, *, wait: bool) -> None:
        self._ask, self._every, self._wait, self._lock = ask, every_seconds, wait, threading.Lock()
        self._answered = -math.inf
        self._reply: _Reply | MeterError

    def __call__(self) -> _Reply:
        """The reply, or its error."""
        began = time.monotonic()
        with self._lock:
            if self._answered < began - self._every * (not self._wait):
                time.sleep(max(0, self._answered + self._every - time.monotonic()))
                try:
                    self._reply = self._ask()
                except MeterError as error:
                    self._reply = error
                self._answered = time.monotonic()
            if isinstance(self._reply, MeterError):
                raise MeterError(str(self._reply))
            return self._reply


def at(reply: object, *path: str | int) -> Any:
    """What lies at `path` in some JSON, or None."""
    for key in path:
        try:
            reply = reply[key] if isinstance(reply, dict | list) else None  # type: ignore[index]
        except (LookupError, TypeError):
            return None
    return reply


def machine_watts(value: object) -> float:
    """`value`, if a machine that is running can draw it."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise MeterError("its reply holds no watts")
    if not 0 < value < 200_000:
        raise MeterError(f"it reports {value!s:.12} W, which no running machine draws")
    return value


def chosen(outlets: list[str], address: Address) -> str:
    """The one outlet that is meant."""
    if not outlets:
        raise MeterError("its reply holds no watts")
    wanted = address.options.get("channel")
    fitting = [name for name in outlets if wanted in (None, name, name.rpartition(":")[2])]
    if len(fitting) != 1:
        raise MeterError(f"it has the channels {', '.join(outlets)}: name one, as in #channel={outlets[0]}")
    return fitting[0]
