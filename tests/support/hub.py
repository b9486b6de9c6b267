"""A stand-in for the Hugging Face hub on loopback, for HF_ENDPOINT."""

import hashlib
import json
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
        if path.startswith("api/datasets/"):
            data = self._listing(path.removeprefix("api/datasets/").partition("/tree/")[0] + "/")
        if self.server.token and self.headers.get("Authorization") != f"Bearer {self.server.token}":
            status, data, headers = 401, b"", {"X-Error-Code": "GatedRepo"}
        elif data == b"[]" and path.startswith("api/"):
            status, data, headers = 404, b"", {"X-Error-Code": "RepoNotFound"}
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

    def _listing(self, root):
        files = [(name.removeprefix(root), data) for name, data in self.server.files.items() if name.startswith(root)]
        return json.dumps([{"type": "file", "path": n, "size": len(data), "oid": "0"} for n, data in files]).encode()


class Hub(ThreadingHTTPServer):
    """`files` maps ORG/NAME/PATH to bytes. With a `token`, every repository is gated."""

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.token, self.asked = {}, None, []
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "HF_HOME": str(cache), "HF_TOKEN": ""}
        self.env["HF_HUB_CACHE"] = str(cache / "hub")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def serve_this_process(self, monkeypatch):
        """The hub's client reads its variables once, on import, so a test in this process must set the results."""
        from huggingface_hub import constants, hf_api

        endpoint = self.env["HF_ENDPOINT"]
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", self.env["HF_HUB_CACHE"])
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(hf_api.api, "endpoint", endpoint)

    def close(self):
        self.shutdown()
        self.server_close()
