"""What the proxy adds to a call and to a chunk, how many streams it holds, and what a program's start costs.

Run from the checkout: .venv/bin/python -m scripts.benchmark_proxy
The server and the client each have a process of their own, as in a real run. Direct and proxied calls alternate.
The exit status is 1 if, in `ipw run` or in `ipw record`, the proxy adds over 1.5 ms to a call or drops a stream.
"""

import http.client
import json
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from multiprocessing.connection import Connection
from statistics import median
from typing import Any
from urllib.parse import urlsplit

CALLS, STREAMS, CHUNKS, STARTS = 500, 20, 10, 50
PAUSE_SECONDS = 0.02
AT_ONCE, MOST_ADDED_MS = 256, 1.5


def serve(parent: Connection) -> None:
    from tests.support.server import Raw, ScriptedServer, chunk, say

    class Stamped(dict[str, Any]):
        """A chunk that holds the time at which it is sent."""

        def items(self) -> Any:
            return chunk({"content": repr(time.monotonic())}).items()

    stream = Raw(chunks=[PAUSE_SECONDS, Stamped(stamp=True)] * CHUNKS + [chunk({}, "stop")])
    all_read = threading.Event()

    def held() -> Iterator[object]:
        yield chunk({"content": "first"})
        yield chunk({}, "stop" if all_read.wait(60) else "error", usage={"prompt_tokens": 1, "completion_tokens": 1})

    def reply(request: dict[str, Any]) -> object:
        if request.get("user") == "release":
            all_read.set()
        if request.get("user") == "hold":
            return Raw(chunks=held())
        return stream if request.get("stream") else say("word " * 200)

    parent.send(ScriptedServer(reply).url)
    threading.Event().wait()


def streams_held(address: str, headers: dict[str, str]) -> int:
    """How many streams end well, when none may end until each has brought its first chunk."""

    def opened(user: str) -> http.client.HTTPResponse:
        link = http.client.HTTPConnection(address)
        links.append(link)
        link.request("POST", "/v1/chat/completions", json.dumps({"stream": True, "user": user}).encode(), headers)
        return link.getresponse()

    links: list[http.client.HTTPConnection] = []
    begun = [reply for reply in map(opened, ["hold"] * AT_ONCE) if b"first" in reply.readline()]
    opened("release").read()
    return sum(b'"stop"' in reply.read() for reply in begun)


def client(direct: str) -> None:
    """The agent's program. Its reply is the median seconds of each kind of measurement."""
    addresses = {"direct": direct, "proxied": os.environ["OPENAI_BASE_URL"]}
    links = {name: http.client.HTTPConnection(urlsplit(url).netloc) for name, url in addresses.items()}
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    seconds = defaultdict(list)
    for stream in [False] * CALLS + [True] * STREAMS:
        body = json.dumps({"model": "m", "stream": stream, "messages": [{"role": "user", "content": "word " * 1000}]})
        for name, link in links.items():
            start = time.monotonic()
            link.request("POST", "/v1/chat/completions", body.encode(), headers)
            reply = link.getresponse()
            assert reply.status == 200
            for line in reply:
                if stream and b'"content"' in line:
                    sent = float(json.loads(line[6:])["choices"][0]["delta"]["content"])
                    seconds[f"chunk {name}"].append(time.monotonic() - sent)
            reply.close()
            if not stream:
                seconds[f"call {name}"].append(time.monotonic() - start)
    held = streams_held(urlsplit(addresses["proxied"]).netloc, headers)
    print(json.dumps({name: median(values) for name, values in seconds.items()} | {"held": held}))


def new_server() -> str:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
    return ours.recv()


def within_limits(command: str, seconds: dict[str, float]) -> bool:
    for kind in ("call", "chunk"):
        direct, proxied = seconds[f"{kind} direct"] * 1000, seconds[f"{kind} proxied"] * 1000
        print(f"{command}, {kind}: {direct:.2f} ms direct, {proxied:.2f} ms proxied, {proxied - direct:+.2f} ms")
    print(f"{command}, streams held at once: {seconds['held']} of {AT_ONCE}")
    return seconds["held"] == AT_ONCE and (seconds["call proxied"] - seconds["call direct"]) * 1000 <= MOST_ADDED_MS


def main() -> None:
    import ipw
    from ipw.models import allow_connections
    from tests.support.files import read_jsonl

    allow_connections(AT_ONCE)
    url, other = new_server(), new_server()
    with tempfile.TemporaryDirectory() as folder:
        settings = {"model": "m", "base_url": url, "idle_seconds": 0, "sensors": "estimate", "output_dir": folder}
        results = ipw.run(agent_command=shlex.join([sys.executable, __file__, url]), max_queries=1, **settings)
        assert results.queries.lm_calls[0] == CALLS + STREAMS + AT_ONCE + 1, results.queries.error[0]
        ended = next(line for line in read_jsonl(results.path / "journal.jsonl") if line["type"] == "end")
        starts = ipw.run(agent_command="true", max_queries=STARTS, **settings).queries.seconds
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in (settings | {"base_url": other}).items()]
        line = [sys.executable, "-m", "ipw", "record", *flags, "--", sys.executable, __file__, other]
        printed = subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout.splitlines()[0]
    held = [within_limits("ipw run", json.loads(ended["reply"])), within_limits("ipw record", json.loads(printed))]
    print(f"a query whose program does nothing: {starts.median() * 1000:.1f} ms")
    sys.exit(not all(held))


if __name__ == "__main__":
    client(sys.argv[1]) if sys.argv[1:] else main()
