"""A process that starts programs, and ends each one's whole tree when its query, or ipw, ends.

It runs as a script, and forks once for each program, so that no query pays for an interpreter's start.
"""

import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import threading

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def _serve() -> None:
    """Each message brings a control socket and the program's three streams."""
    requests = socket.socket(fileno=0)
    # A batch scheduler signals every process of a job. Unlike SIG_IGN, a handler is not passed on to the program.
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests.sendall(b".")
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _keep(socket.socket(fileno=descriptors[0]), *descriptors[1:])
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _keep(control: socket.socket, stdin: int, stdout: int, stderr: int) -> None:
    """Run one program until it ends or `control` closes, and send its status once nothing of it is left."""
    if sys.platform == "linux":
        # Orphans, such as daemons, become children of this process and not of init.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    request = json.loads(control.makefile("rb").readline())
    try:
        program = subprocess.Popen(**request, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
    except OSError as error:
        os.write(stderr, f"Cannot start {request['args'][0]}: {error.strerror}".encode())
        control.sendall(b"126")
        return

    def kill_when_closed() -> None:
        with contextlib.suppress(OSError):
            control.recv(1)
        _kill_descendants()

    threading.Thread(target=kill_when_closed, daemon=True).start()
    status = program.wait()
    with contextlib.suppress(OSError):
        os.killpg(program.pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                _kill_descendants()
                os.wait()
    control.sendall(b"%d" % status)


def _kill_descendants() -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    _serve()
