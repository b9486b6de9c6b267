"""`ipw meter serve` in a process of its own that may pass for another machine, and a link to it that can be cut."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import threading

_ELSEWHERE = """
import sys, time
ahead, rate, host = float(sys.argv.pop(1)), float(sys.argv.pop(1)), sys.argv.pop(1)
wall, steady, start = time.time, time.perf_counter, time.perf_counter()
time.time = lambda: wall() + ahead
time.perf_counter = lambda: start + (steady() - start) * rate
import platform
from ipw.telemetry._remote import wire
if host:
    platform.node = wire.kernel = lambda: host
from ipw.cli import main
main()
"""


class Meter:
    """With `host`, it takes itself for another machine. `ahead` and `drift_ppm` put its clock off."""

    def __init__(self, *flags, ahead=0, drift_ppm=0, host="", port=0, env=None):
        line = [sys.executable, "-c", _ELSEWHERE, ahead, 1 + drift_ppm / 1e6, host, "meter", "serve", "--port", port]
        self.process = subprocess.Popen(
            [*map(str, line), *map(str, flags)],
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        found = re.search(r"http://127\.0\.0\.1:(\d+)", self.process.stdout.readline())
        assert found, self.process.communicate()
        self.url, self.port = found[0], int(found[1])

    def close(self):
        """Stop it, and give what it printed."""
        if self.process.returncode is None:
            self.process.terminate()
            self.printed = "".join(self.process.communicate(timeout=30))
        return self.printed


class Cable:
    """Forwards connections to `port`. While `up` is clear, every byte is held back."""

    def __init__(self, port):
        self.port, self.up = port, threading.Event()
        self.up.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, seconds):
        self.up.clear()
        threading.Timer(seconds, self.up.set).start()

    def close(self):
        self.up.set()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=(self._listener.accept()[0],), daemon=True).start()

    def _join(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(("127.0.0.1", self.port)) as far:
            threading.Thread(target=self._copy, args=(far, near), daemon=True).start()
            self._copy(near, far)

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self.up.wait()
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
