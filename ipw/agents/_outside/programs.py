"""Run a program through the keeper, and collect what it writes."""

import contextlib
import os
import selectors
import tempfile
from dataclasses import dataclass

from ipw._keeper import Keeper, Program
from ipw.errors import IpwError
from ipw.tools import QueryContext

_MOST_OUTPUT_BYTES = 10_000_000
_KEPT_ERROR_BYTES = 8000


@dataclass(frozen=True, slots=True)
class Ended:
    """What a program left. A negative status is the signal that killed it."""

    status: int
    output: str
    end_of_errors: str


class Programs:
    """Threads may share it."""

    def __init__(self) -> None:
        self._keeper = Keeper()
        self.close = self._keeper.close

    def run(self, arguments: list[str], environment: dict[str, str], text: str, query: QueryContext) -> Ended:
        """Give `text` to the program's standard input. When this returns, nothing of the program still runs."""
        with contextlib.ExitStack() as stack:
            # A file, unlike a pipe, never waits for a program that does not read.
            given = stack.enter_context(tempfile.TemporaryFile())
            given.write(text.encode(errors="replace"))
            given.seek(0)
            (output, output_end), (errors, errors_end) = os.pipe(), os.pipe()
            for descriptor in (output, output_end, errors, errors_end):
                stack.callback(os.close, descriptor)
            program = self._keeper.start(arguments, environment, (given.fileno(), output_end, errors_end))
            with contextlib.closing(program), query.cancelling(program.kill):
                return _collect(program, output, errors)


def _collect(program: Program, output: int, errors: int) -> Ended:
    written = {output: bytearray(), errors: bytearray()}
    with selectors.DefaultSelector() as selector:
        for descriptor in (program.fileno(), output, errors):
            selector.register(descriptor, selectors.EVENT_READ)
        # Until the status alone is waiting. The pipes never end, since this process holds their other ends too.
        while ready := [key.fd for key, _ in selector.select() if key.fd in written]:
            for descriptor in ready:
                written[descriptor] += os.read(descriptor, 65536)
            del written[errors][:-_KEPT_ERROR_BYTES]
            if len(written[output]) > _MOST_OUTPUT_BYTES:
                program.kill()
                program.wait()
                raise IpwError("The program printed more than 10 MB. Print the reply alone; log to standard error.")
    return Ended(program.wait(), *(data.decode("utf-8-sig", errors="replace").strip() for data in written.values()))
