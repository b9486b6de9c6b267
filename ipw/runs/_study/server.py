"""A model server that a study starts before a cell's pass and stops after it, outside the meter."""

import contextlib
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import httpx

from ipw._keeper import Keeper
from ipw._names import suggestion
from ipw._settings.file import place_of
from ipw.errors import IpwError, UsageError
from ipw.models import is_loopback

_KEYS = ("command", "wait_for", "timeout")
_STOP_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Server:
    """A command, and the address that answers once it is ready."""

    command: list[str]
    wait_for: str
    timeout_seconds: float

    def check(self) -> None:
        """Refuse a program that is not there."""
        if not shutil.which(self.command[0]):
            raise UsageError(f"The server's program {self.command[0]!r} is not on PATH. Install it, or give its path.")

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Ready inside the block, and gone after it or when ipw dies."""
        if self._status() is not None:
            raise IpwError(f"Something already answers at {self.wait_for}, and would be measured instead. Stop it.")
        with contextlib.closing(Keeper()) as keeper, tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
            try:
                keeper.watch(process.pid)
                end = time.monotonic() + self.timeout_seconds
                # llama.cpp answers 503 while it loads.
                while (self._status() or 500) >= 500:
                    if process.poll() is not None or time.monotonic() > end:
                        log.seek(max(0, log.tell() - 2000))
                        last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                        cause = "ended" if process.poll() is not None else f"took {self.timeout_seconds:g} s"
                        raise IpwError(f"The server {cause} without answering at {self.wait_for}. It said: {last}")
                    time.sleep(0.2)
                yield
            finally:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS)
        process.wait()

    def _status(self) -> int | None:
        try:
            return httpx.get(self.wait_for, timeout=5, trust_env=not is_loopback(self.wait_for)).status_code
        except httpx.TransportError:
            return None


def _split(command: str) -> list[str]:
    """On Windows a backslash and an apostrophe are part of a path."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape, words.quotes = "", '"'
    return list(words)


def read_server(given: Any, place: str) -> Server | None:
    """The `server` of a study file."""
    if given is None:
        return None
    for key in given.keys() - _KEYS if isinstance(given, dict) else ():
        raise UsageError(f"{place_of(given, key)}A server has no setting {key!r}. {suggestion(str(key), _KEYS)}")
    with contextlib.suppress(KeyError, TypeError, ValueError, httpx.InvalidURL):
        command = given["command"]
        words = _split(command) if isinstance(command, str) else [str(word) for word in command]
        if words and httpx.URL(given["wait_for"]).scheme in ("http", "https"):
            return Server(words, given["wait_for"], float(given.get("timeout", 600)))
    raise UsageError(f"{place}A server needs a command, and an http address as wait_for. timeout is in seconds.")
