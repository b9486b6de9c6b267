"""Helper processes that speak JSON lines, and end when their parent does."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ipw.errors import IpwError, UsageError


class Child:
    """The parent's end of a helper process."""

    def __init__(self, title: str, module: str) -> None:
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
            # Ctrl-C is for the parent, which still needs its helpers to close the books.
            start_new_session=True,
        )

    def ask(self, request: Any) -> Any:
        """Send a request and wait for the reply."""
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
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
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            self.process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.process.stdout.close()
        self._log.close()


class Parent:
    """A helper process's end. Whatever its libraries print goes to the log, not into the replies."""

    def __init__(self) -> None:
        # A batch scheduler signals every process of a job; the parent decides when helpers end.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._replies = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    def request(self) -> Any:
        """The next request. The process ends here if the parent has gone."""
        line = sys.stdin.readline()
        if not line:
            sys.exit(0)
        return json.loads(line)

    def reply(self, message: dict[str, Any]) -> None:
        """Answer the last request. A `refusal` key raises UsageError in the parent."""
        print(json.dumps(message), file=self._replies, flush=True)

    def when_gone(self, action: Callable[[], object]) -> None:
        """Call `action` once the parent closes the pipe or dies. No more requests can be read."""

        def watch() -> None:
            while os.read(0, 4096):
                pass
            action()

        threading.Thread(target=watch, daemon=True).start()
