"""A scripted, OpenAI-compatible model server on loopback."""

import contextlib
import itertools
import json
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WARM_UP = "Reply with the word: ready"


@dataclass
class Raw:
    """A reply sent as it is. `chunks` makes it a stream; a number among them is a pause in seconds."""

    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    chunks: Iterable | None = None
    last: str = "data: [DONE]\n\n"


def say(content, *, finish="stop", usage=(10, 5), **message):
    """A chat completion. `usage` is (input, output), a whole usage object, or None."""
    body = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [
            {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
        ],
    }
    if isinstance(usage, tuple):
        usage = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return body | ({"usage": usage} if usage else {})


def calls(*pairs, content=None, **options):
    """A completion that calls tools. Each pair is a name and its arguments, as a dict or as raw text."""
    made = [
        {
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for index, (name, given) in enumerate(pairs)
    ]
    return say(content, **{"finish": "tool_calls", "tool_calls": made, **options})


def call(tool, /, **arguments):
    return calls((tool, arguments))


def fail(status, message, **headers):
    return Raw({"error": {"message": message}}, status, {k.replace("_", "-"): v for k, v in headers.items()})


def chunk(delta, finish=None, **extra):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": "scripted", "choices": [choice], **extra}


def question_of(request):
    return next(message["content"] for message in request["messages"] if message["role"] == "user")


def observations(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def use_calculator(request):
    """A script that solves the arithmetic dataset in two model calls and one tool call."""
    if seen := observations(request):
        return say(f"FINAL ANSWER: {seen[-1]}")
    return call("calculator", expression=question_of(request).removeprefix("What is ").rstrip("?"))


def _as_stream(body):
    message, pieces = body["choices"][0]["message"], []
    for key in (*(key for key in message if key not in ("role", "content", "tool_calls")), "content"):
        whole = message.get(key) or ""
        size = 4 if isinstance(whole, str) else 1
        pieces += [chunk({key: whole[start : start + size]}) for start in range(0, len(whole), size)]
    pieces += [chunk({"tool_calls": [{"index": i, **made}]}) for i, made in enumerate(message.get("tool_calls") or [])]
    pieces.append(chunk({}, body["choices"][0]["finish_reason"]))
    return pieces + ([chunk({}) | {"choices": [], "usage": body["usage"]}] if "usage" in body else [])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self._send(Raw(page) if page else fail(404, "not found"))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.reply_to(request, self.path, self.headers)
        if not isinstance(reply, Raw):
            reply = Raw(chunks=_as_stream(reply)) if request.get("stream") else Raw(reply)
        self._send(reply)

    def _send(self, reply):
        self.send_response(reply.status)
        streamed = reply.chunks is not None
        data = reply.body.encode() if isinstance(reply.body, str) else json.dumps(reply.body).encode()
        length = {"Transfer-Encoding": "chunked"} if streamed else {"Content-Length": len(data)}
        kind = "text/event-stream" if streamed else "application/json"
        for name, value in {"Content-Type": kind, **length, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if not streamed:
            self.wfile.write(data)
            return
        for piece in itertools.chain(reply.chunks, [reply.last, ""] if reply.last else [""]):
            if isinstance(piece, int | float):
                time.sleep(piece)
            else:
                data = (piece if isinstance(piece, str) else f"data: {json.dumps(piece)}\n\n").encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


class ScriptedServer(ThreadingHTTPServer):
    """Set `script` to a function of the request, or to a list of replies whose last one repeats."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, script=use_calculator, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.script, self.warm_up = script, say("ready")
        self.pages = {}
        self.requests, self.warm_ups, self.keys, self.paths = [], [], set(), set()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._open = set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def reply_to(self, request, path, headers):
        self.keys.add(headers.get("Authorization", "").removeprefix("Bearer "))
        self.paths.add(path)
        if self.warm_up and any(message.get("content") == WARM_UP for message in request.get("messages", [])):
            self.warm_ups.append(request)
            return self.warm_up
        self.requests.append(request)
        if callable(self.script):
            return self.script(request)
        return self.script[min(len(self.requests), len(self.script)) - 1]

    def process_request(self, request, address):
        self._open.add(request)
        super().process_request(request, address)

    def handle_error(self, request, address):
        """A client that hangs up is part of several tests."""

    def close(self):
        """Die as a process would, with open connections cut."""
        self.shutdown()
        self.server_close()
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(2)
