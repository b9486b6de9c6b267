"""Run a program through the keeper, and collect what it writes."""

import contextlib
import json
import os
import selectors
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ipw.errors import IpwError
from ipw.tools._context import QueryContext

_MOST_OUTPUT_BYTES = 10_000_000
_KEPT_ERROR_BYTES = 8000
_KEEPER_GONE = "The process that starts the agent's program has stopped. Resume the run."


@dataclass(frozen=True, slots=True)
class Ended:
    """What a program left. A negative status is the signal that killed it."""

    status: int
    output: str
    end_of_errors: str


class Programs:
    """This process's end of the keeper. Threads may share it."""

    def __init__(self) -> None:
        self._requests, theirs = socket.socketpair()
        with theirs:
            line = [sys.executable, "-P", str(Path(__file__).with_name("keeper.py"))]
            # In a session of its own, the keeper outlives a signal to our whole group, and can clear up.
            self._keeper = subprocess.Popen(line, stdin=theirs.fileno(), start_new_session=True)
        if not self._requests.recv(1):
            raise IpwError("Cannot start the process that runs the agent's program. Its error is above.")

    def run(self, arguments: list[str], environment: dict[str, str], text: str, query: QueryContext) -> Ended:
        """Give `text` to the program's standard input. When this returns, nothing of the program still runs."""
        with contextlib.ExitStack() as stack:
            control, theirs = socket.socketpair()
            stack.enter_context(control)
            (output, output_end), (errors, errors_end) = os.pipe(), os.pipe()
            stack.callback(os.close, output)
            stack.callback(os.close, errors)
            try:
                # A file, unlike a pipe, never waits for a program that does not read.
                with theirs, tempfile.TemporaryFile() as given:
                    given.write(text.encode(errors="replace"))
                    given.seek(0)
                    socket.send_fds(self._requests, [b"."], [theirs.fileno(), given.fileno(), output_end, errors_end])
                control.sendall(json.dumps({"args": arguments, "env": environment}).encode() + b"\n")
            except ConnectionError:
                raise IpwError(_KEEPER_GONE) from None
            finally:
                os.close(output_end)
                os.close(errors_end)
            with query.cancelling(lambda: _kill(control)):
                return _collect(control, output, errors)

    def close(self) -> None:
        """End the keeper."""
        self._requests.close()
        self._keeper.wait()


def _kill(control: socket.socket) -> None:
    with contextlib.suppress(OSError):
        control.shutdown(socket.SHUT_WR)


def _collect(control: socket.socket, output: int, errors: int) -> Ended:
    written = {output: bytearray(), errors: bytearray()}
    with selectors.DefaultSelector() as selector:
        for descriptor in (control.fileno(), output, errors):
            selector.register(descriptor, selectors.EVENT_READ)
        # Until the status alone is waiting. The keeper holds both pipes open for as long as that takes.
        while ready := [key.fd for key, _ in selector.select() if key.fd in written]:
            for descriptor in ready:
                written[descriptor] += (data := os.read(descriptor, 65536))
                if not data:
                    selector.unregister(descriptor)
            del written[errors][:-_KEPT_ERROR_BYTES]
            if len(written[output]) > _MOST_OUTPUT_BYTES:
                _kill(control)
                control.recv(16)
                raise IpwError("The program printed more than 10 MB. Print the reply alone; log to standard error.")
    if not (status := control.recv(16)):
        raise IpwError(_KEEPER_GONE)
    return Ended(int(status), *(data.decode("utf-8-sig", errors="replace").strip() for data in written.values()))
