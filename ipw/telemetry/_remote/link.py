"""Ask a meter: its address, its token, and every way in which that can fail."""

import time
from typing import TypeVar
from urllib.parse import urlsplit

import httpx
import pydantic

from ipw._settings.energy import METER_PORT
from ipw._text import inert
from ipw.errors import IpwError, UsageError
from ipw.telemetry._remote import wire

_Reply = TypeVar("_Reply")
_TIMEOUT_SECONDS = 3.0
_ABOUT, _BATCH = pydantic.TypeAdapter(wire.About), pydantic.TypeAdapter(wire.Batch)


class Link:
    """One kept connection to a meter."""

    def __init__(self, given: str) -> None:
        self.url = _address(given)
        self._authorization = wire.authorization()
        self._client = httpx.Client(
            headers={"Authorization": self._authorization} if self._authorization else {},
            timeout=_TIMEOUT_SECONDS,
            verify=self.url.startswith("https") and httpx.create_ssl_context(),
            # A proxy from the environment would see the token, and blur the clock.
            trust_env=False,
        )

    def about(self) -> wire.About:
        """What the meter reads."""
        about = self._get("/sensors", _ABOUT)
        if about.ipw_meter != wire.PROTOCOL:
            raise UsageError(f"The meter at {self.url} is of another version of ipw. Install the same on both.")
        return about

    def batch(self, start: int | None) -> wire.Batch:
        """The readings from `start` on, or else the latest."""
        return self._get("/readings" if start is None else f"/readings?start={start}", _BATCH)

    def close(self) -> None:
        """Drop the connection."""
        self._client.close()

    def _get(self, path: str, kind: pydantic.TypeAdapter[_Reply]) -> _Reply:
        body, deadline = b"", time.monotonic() + 3 * _TIMEOUT_SECONDS
        try:
            with self._client.stream("GET", self.url + path) as response:
                for part in response.iter_raw():
                    body += part
                    if len(body) > 4 * wire.MOST_BATCH_BYTES or time.monotonic() > deadline:
                        break
        except httpx.HTTPError as error:
            raise IpwError(
                f"Cannot reach the meter at {self.url}: {inert(error).rstrip('.') or type(error).__name__}.\n"
                "Start ipw meter serve there, with --host if it is another machine, or correct --meter."
            ) from None
        if response.status_code == 401 and "ipw meter" in response.headers.get("WWW-Authenticate", ""):
            cause = "refused the token" if self._authorization else "needs a token"
            raise UsageError(f"The meter at {self.url} {cause}. Set {wire.TOKEN_VARIABLE} to the value it has there.")
        try:
            return kind.validate_json(body)
        except pydantic.ValidationError:
            raise UsageError(
                f"{self.url} answers (status {response.status_code}), but not as a meter. "
                "Give --meter the address that ipw meter serve prints."
            ) from None


def _address(given: str) -> str:
    """`given` in full. An error never repeats it, since it may hold a token."""
    if any(mark in given for mark in "@?#"):
        raise UsageError(f"--meter takes a plain address, which the run stores. A token goes in {wire.TOKEN_VARIABLE}.")
    try:
        parts = urlsplit(given.strip() if "://" in given else f"http://{given.strip()}")
        port = f":{METER_PORT}" * (parts.port is None and parts.scheme == "http")
        url = f"{parts.scheme}://{parts.netloc}{port}{parts.path.rstrip('/')}"
        if parts.scheme in ("http", "https") and httpx.URL(url).host.encode("idna"):
            return url
    except (ValueError, httpx.InvalidURL):
        pass
    raise UsageError(f"--meter is not an address. Write it like http://gpu-box:{METER_PORT}.")
