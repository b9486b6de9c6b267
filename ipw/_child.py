"""Helper processes that speak JSON lines, and end when their parent does."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ipw.errors import IpwError, UsageError


class Child:
    """The parent's end of a helper process, which is also given the descriptors `shared`."""

    def __init__(self, title: str, module: str, shared: Sequence[int] = ()) -> None:
        self._title = title
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        search_path = [*filter(None, [os.environ.get("PYTHONPATH")]), str(Path(__file__).parent.parent)]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(search_path)},
            bufsize=0,
            pass_fds=shared,
            # Ctrl-C is for the parent, which still needs its helpers to close the books.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def ask(self, request: object) -> Any:
        """Send a request and wait for the reply."""
        assert self.process.stdin and self.process.stdout
        # The pipe to a dead process gives EPIPE, or on Windows EINVAL.
        with contextlib.suppress(OSError):
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
        line = self.process.stdout.readline()
        if not line:
            self.process.wait()
            raise IpwError(self.failure())
        reply = json.loads(line)
        if "refusal" in reply:
            raise UsageError(reply["refusal"])
        return reply

    def failure(self) -> str | None:
        """Why the process has ended, or None while it runs."""
        if (status := self.process.poll()) is None:
            return None
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        cause = f"killed by signal {-status}" if status < 0 else lines[-1] if lines else f"status {status}"
        return f"{self._title} stopped: {cause}"

    def close(self) -> None:
        """Ask the process to end, and wait until it has."""
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        try:
            self.process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.process.stdout.close()
        self._log.close()


class Parent:
    """A helper process's end. Its libraries can neither take a request nor print into the replies."""

    def __init__(self) -> None:
        # A batch scheduler signals every process of a job; the parent decides when helpers end.
        # Unlike SIG_IGN, a handler is not passed on to the programs that a helper starts.
        signal.signal(signal.SIGTERM, lambda *_: None)
        self._requests: Iterator[bytes] = os.fdopen(os.dup(0), "rb")
        self.replies = os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def request(self) -> Any:
        """The next request. The process ends here if the parent has gone."""
        return json.loads(next(self._requests, None) or sys.exit(0))

    def reply(self, message: Mapping[str, object]) -> None:
        """Answer the last request. A `refusal` key raises UsageError in the parent."""
        print(json.dumps(message), file=self.replies, flush=True)

    def when_gone(self, action: Callable[[], object]) -> None:
        """Call `action`, in a thread, once the parent closes the pipe or dies."""
        pipe, waiting = self._requests, queue.SimpleQueue[bytes]()
        self._requests = iter(waiting.get, b"")

        def watch() -> None:
            for line in pipe:
                waiting.put(line)
            waiting.put(b"")
            action()

        threading.Thread(target=watch, daemon=True).start()
