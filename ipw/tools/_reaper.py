"""A process that outlives ipw just long enough to end the tools' processes, however ipw died."""

import contextlib
import os
import signal
import threading
import time

import psutil

from ipw._child import Child, Parent

_GRACE_SECONDS = 0.5


class Reaper:
    """A busy or careless process does not notice that its input has closed, so another one watches."""

    def __init__(self) -> None:
        self._child = Child("The watcher of tool processes", "ipw.tools._reaper")
        self._lock = threading.Lock()
        self.watch(None)

    def watch(self, pid: int | None) -> None:
        """End this process, and the group that it leads, when ipw ends or `close` is called."""
        with self._lock:
            self._child.ask(pid)

    def close(self) -> None:
        """End the watched processes that still run."""
        with self._lock:
            self._child.close()


def _end(process: psutil.Process, *, gently: bool) -> bool:
    """Whether there was anything to end."""
    # A process id is not given out again while a group of that id has members.
    if os.name == "posix" and (process.is_running() or not psutil.pid_exists(process.pid)):
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGTERM if gently else signal.SIGKILL)
            return True
    with contextlib.suppress(psutil.Error):
        process.terminate() if gently else process.kill()
        return True
    return False


def _main() -> None:
    parent, watched = Parent(), set[psutil.Process]()
    try:
        while True:
            if pid := parent.request():
                watched = set(filter(psutil.Process.is_running, watched))
                with contextlib.suppress(psutil.Error):
                    watched.add(psutil.Process(pid))
            parent.reply({})
    finally:
        if left := [process for process in watched if _end(process, gently=True)]:
            time.sleep(_GRACE_SECONDS)
        for process in left:
            _end(process, gently=False)


if __name__ == "__main__":
    _main()
