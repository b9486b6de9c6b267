"""A stand-in for the Hugging Face hub on loopback, for HF_ENDPOINT."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        path = unquote(urlsplit(self.path).path).removeprefix("/datasets").lstrip("/")
        repository, _, rest = path.partition("/resolve/")
        name = f"{repository}/{rest.partition('/')[2]}"
        self.server.asked.append(name)
        data, headers = self.server.files.get(name), {"X-Repo-Commit": "0" * 40}
        if self.server.token and self.headers.get("Authorization") != f"Bearer {self.server.token}":
            status, data, headers = 401, b"", {"X-Error-Code": "GatedRepo"}
        elif data is None:
            status, data, headers = 404, b"", headers | {"X-Error-Code": "EntryNotFound"}
        else:
            status, headers = 200, headers | {"ETag": f'"{hashlib.sha1(data).hexdigest()}"'}
        self.send_response(status)
        for header, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(header, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    do_HEAD = do_GET


class Hub(ThreadingHTTPServer):
    """`files` maps ORG/NAME/PATH to bytes. With a `token`, every repository is gated."""

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.token, self.asked = {}, None, []
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "HF_HOME": str(cache), "HF_TOKEN": ""}
        self.env["HF_HUB_CACHE"] = str(cache / "hub")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
