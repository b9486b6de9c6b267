"""A stand-in for the Hugging Face hub on loopback, for HF_ENDPOINT."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

_ADDRESS = re.compile(r"/(api/)?(?:datasets/)?([^/]+/[^/]+)(?:/(resolve|revision|tree|paths-info)/([^/]+)/?(.*))?")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        status, data, headers = self._answer()
        self.send_response(status)
        for header, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(header, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_HEAD = do_POST = do_GET

    def _answer(self):
        address, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(unquote(address.path))
        if not (found := _ADDRESS.fullmatch(address.path)):
            return 404, b"", {}
        is_api, repository, action, revision, path = (unquote(part or "") for part in found.groups())
        # As on the hub, anyone may list a gated repository and read its card.
        is_open = is_api or path == "README.md" or not self.server.token
        if not is_open and self.headers.get("Authorization") != f"Bearer {self.server.token}":
            return 401, b"", {"X-Error-Code": "GatedRepo"}
        commit = (
            self.server.commit(repository) if revision in ("", "main") else self.server.tags.get(revision, revision)
        )
        if (files := self.server.commits.get(commit)) is None:
            return 404, b"", {"X-Error-Code": "RevisionNotFound"}
        if is_api and not files:
            return 404, b"", {"X-Error-Code": "RepoNotFound"}
        headers, entries = {"X-Repo-Commit": commit}, _entries(files)
        if action == "resolve" and path in files:
            data, headers["ETag"] = files[path], f'"{hashlib.sha1(files[path]).hexdigest()}"'
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                return 206, data[int(wanted[1]) : int(wanted[2]) + 1], headers
            return 200, data, headers
        if action == "paths-info":
            reply = [entries[name] for name in parse_qs(body.decode())["paths"] if name in entries]
        elif action == "tree" and (not path or (path in entries and path not in files)):
            depth = None if "recursive=true" in address.query.lower() else 1
            reply = [e for name, e in entries.items() if PurePosixPath(path) in PurePosixPath(name).parents[:depth]]
        elif action in ("", "revision"):
            reply = {"id": repository, "sha": commit}
        else:
            return 404, b"", headers | {"X-Error-Code": "EntryNotFound"}
        return 200, json.dumps(reply).encode(), headers


def _entries(files):
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents[:-1]}
    return {
        name: {"type": "file" if name in files else "directory", "path": name, "size": len(data), "oid": "0"}
        for name, data in sorted((dict.fromkeys(folders, b"") | files).items())
    }


class Hub(ThreadingHTTPServer):
    """`files` maps ORG/NAME/PATH to bytes, and `tags` a name to a commit. With a `token`, every repository is gated."""

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.token, self.asked, self.commits, self.tags = {}, None, [], {}, {}
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "HF_HOME": str(cache), "HF_TOKEN": ""}
        self.env["HF_HUB_CACHE"] = str(cache / "hub")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def commit(self, repository):
        """The commit that holds the repository's files as they are now. It is served from then on."""
        root = f"{repository}/"
        files = {name.removeprefix(root): data for name, data in self.files.items() if name.startswith(root)}
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits[commit] = files
        return commit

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

    def serve_the_library(self, monkeypatch):
        """The same for `datasets`, whose download counter is also led here."""
        from datasets import config

        self.serve_this_process(monkeypatch)
        endpoint, cache = self.env["HF_ENDPOINT"], Path(self.env["HF_HOME"], "datasets")
        monkeypatch.setattr(config, "HUB_DATASETS_URL", config.HUB_DATASETS_URL.replace(config.HF_ENDPOINT, endpoint))
        monkeypatch.setattr(config, "HF_ENDPOINT", endpoint)
        monkeypatch.setattr(config, "S3_DATASETS_BUCKET_PREFIX", f"{endpoint}/counter")
        for name in ("HF_DATASETS_CACHE", "DOWNLOADED_DATASETS_PATH", "EXTRACTED_DATASETS_PATH"):
            monkeypatch.setattr(config, name, cache / name)

    def close(self):
        self.shutdown()
        self.server_close()
