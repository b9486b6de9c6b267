"""A loopback stand-in for a Shelly plug, whose reading moves each second."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Plug(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        seconds = int(time.monotonic())
        status = {"switch:0": {"id": 0, "apower": 2000 + seconds % 2, "aenergy": {"total": round(seconds / 1.8, 3)}}}
        body = json.dumps(status).encode()
        self.send_response(200 if self.path == "/rpc/Shelly.GetStatus" else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def serving() -> Iterator[str]:
    """Its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Plug) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
