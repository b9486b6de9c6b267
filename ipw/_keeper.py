"""The helper that ends whole trees of processes, which may be busy or careless, however ipw itself ends."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable

import psutil

from ipw._child import Child, Parent
from ipw.errors import IpwError

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 0.5
_GONE = "The process that starts programs has stopped. Resume the run."


class Program(socket.socket):
    """The line to a program that the keeper started. It is readable once nothing of the program is left."""

    def kill(self) -> None:
        """End its whole tree, as closing the line also does."""
        with contextlib.suppress(OSError):
            self.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        """Its status, which is negative for the signal that killed it."""
        if not (status := self.recv(16)):
            raise IpwError(_GONE)
        return int(status)


class Keeper:
    """This process's end of a keeper. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._streams, theirs = socket.socketpair()
        with theirs:
            self._theirs = theirs.fileno()
            self._child = Child("The keeper of processes", __name__, [self._theirs] * (os.name == "posix"))
        self._child.ask({})

    def start(self, arguments: list[str], environment: dict[str, str], streams: tuple[int, int, int]) -> Program:
        """Run a program, on POSIX. On Linux even its daemons end with it."""
        ours, theirs = socket.socketpair()
        with self._lock, ours, theirs:
            try:
                socket.send_fds(self._streams, [b"."], [theirs.fileno(), *streams])
            except ConnectionError:
                raise IpwError(_GONE) from None
            self._child.ask({"arguments": arguments, "environment": environment, "streams": self._theirs})
            return Program(fileno=ours.detach())

    def watch(self, pid: int) -> None:
        """Take over a process that other code started, with its descendants and the group that it leads."""
        with self._lock:
            self._child.ask({"pid": pid})

    def close(self) -> None:
        """End the watched processes that still run."""
        with self._lock, self._streams:
            self._child.close()


def _end(roots: Iterable[psutil.Process], grace_seconds: float = 0) -> None:
    """Kill these processes, their descendants, and the groups that any of them leads."""
    tree = set(roots)
    for root in list(tree):
        with contextlib.suppress(psutil.Error):
            tree.update(root.children(recursive=True))
    if grace_seconds and (tree := {process for process in tree if _signal(process, gently=True)}):
        time.sleep(grace_seconds)
    for process in tree:
        _signal(process, gently=False)


def _signal(process: psutil.Process, *, gently: bool) -> bool:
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


def _keep(arguments: list[str], environment: dict[str, str], line: int, stdin: int, stdout: int, stderr: int) -> int:
    """Run one program until it ends or `line` closes, and give its status once nothing of it is left."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if sys.platform == "linux":
        # Orphans, such as daemons, become children of this process and not of init.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        program = subprocess.Popen(
            arguments, env=environment, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )
    except OSError as error:
        os.write(stderr, f"Cannot start {arguments[0]}: {error.strerror}".encode())
        return 126

    def kill_when_closed() -> None:
        with contextlib.suppress(OSError):
            os.read(line, 1)
        _end(psutil.Process().children())

    threading.Thread(target=kill_when_closed, daemon=True).start()
    status = program.wait()
    with contextlib.suppress(OSError):
        os.killpg(program.pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                _end(psutil.Process().children())
                os.wait()
    return status


def _fork(parent: Parent, arguments: list[str], environment: dict[str, str], streams: int) -> None:
    """Each program is kept by a fork, so that no query pays for an interpreter's start."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(streams)) as coming:
        descriptors = socket.recv_fds(coming, 1, 4)[1]
    if os.fork() == 0:
        try:
            parent.replies.close()
            os.write(descriptors[0], b"%d" % _keep(arguments, environment, *descriptors))
        finally:
            os._exit(0)
    for descriptor in descriptors:
        os.close(descriptor)


def _serve() -> None:
    parent, watched = Parent(), set[psutil.Process]()
    try:
        while True:
            if "pid" in (request := parent.request()):
                watched = set(filter(psutil.Process.is_running, watched))
                with contextlib.suppress(psutil.Error):
                    watched.add(psutil.Process(request["pid"]))
            parent.reply({})
            if "arguments" in request:
                _fork(parent, **request)
    finally:
        _end(watched, _GRACE_SECONDS)


if __name__ == "__main__":
    _serve()
