"""Whether `ipw record` stays as small and as quick after 100,000 calls as it was at their start.

Run from the checkout: .venv/bin/python -m scripts.benchmark_record [CALLS]
Each conversation has four turns, and every second one starts with the same question.
"""

import gc
import http.client
import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psutil

TURNS, PARTS = 4, 10
MESSAGE = {"role": "assistant", "content": "Done."}
USAGE = {"prompt_tokens": 50, "completion_tokens": 2, "total_tokens": 52}
BODY = json.dumps({"choices": [{"index": 0, "finish_reason": "stop", "message": MESSAGE}], "usage": USAGE}).encode()


class Handler(socketserver.StreamRequestHandler):
    """A model server that takes next to no time."""

    def handle(self) -> None:
        while first := self.rfile.readline():
            headers = dict(line.lower().split(b":", 1) for line in iter(self.rfile.readline, b"\r\n"))
            self.rfile.read(int(headers.get(b"content-length", 0)))
            status = b"200 OK" if b"chat/completions" in first else b"404 Not Found"
            head = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % (status, len(BODY))
            self.wfile.write(head + BODY)


def client(calls: int) -> None:
    """The recorded program. It prints ipw's memory, and the time of a call, after each tenth of the calls."""
    link, parent = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2]), psutil.Process().parent()
    headers, each = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}, calls // PARTS // TURNS
    for part in range(PARTS):
        seconds = []
        for number in range(part * each, (part + 1) * each):
            messages = [{"role": "user", "content": f"Question {number % 2 and number}: " + "word " * 50}]
            for _ in range(TURNS):
                start = time.perf_counter()
                link.request("POST", "/v1/chat/completions", json.dumps({"messages": messages}).encode(), headers)
                link.getresponse().read()
                seconds.append(time.perf_counter() - start)
                messages += [MESSAGE, {"role": "user", "content": "Go on."}]
        megabytes, done = parent.memory_info().rss / 1e6, (part + 1) * each * TURNS
        print(
            f"{done:>7,} calls: ipw holds {megabytes:.1f} MB; a call takes {1000 * median(seconds):.2f} ms", flush=True
        )


def main(calls: int) -> None:
    from ipw.runs._record.queries import sort_out
    from ipw.store import RunFolder

    socketserver.ThreadingTCPServer.daemon_threads = True
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server, tempfile.TemporaryDirectory() as home:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = f"--model m --base-url http://127.0.0.1:{server.server_address[1]}/v1 --sensors estimate --json"
        program = [sys.executable, __file__, str(calls), "client"]
        line = [sys.executable, "-m", "ipw", "record", *flags.split(), "--output-dir", home, "--", *program]
        summary = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
        print(f"{summary['queries']:,} queries of {summary['totals']['lm_calls']:,} calls")
        lines = list(RunFolder(Path(summary["path"])).calls)
        server.shutdown()
    gc.disable()
    for count in (len(lines) // PARTS, len(lines)):
        start = time.process_time()
        sort_out(lines[:count])
        seconds = (time.process_time() - start) / (count // 2)
        print(f"Among {count // 2:,} calls, finding a conversation takes {1e6 * seconds:.1f} µs")


if __name__ == "__main__":
    (client if "client" in sys.argv else main)(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
