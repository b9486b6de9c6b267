"""Serve the transformer on loopback as llama.cpp would: slots, a queue, and timings in each reply."""

import json
import queue
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from gpu_check.transformer import CONTEXT_TOKENS, VOCABULARY, Transformer


@dataclass
class _Call:
    prompt: list[int]
    cap: int
    written: list[int] = field(default_factory=list)
    # When its prefill began, and when each of its tokens came.
    times: list[float] = field(default_factory=list)
    error: str | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Engine(ThreadingHTTPServer):
    """A word is a token. Each prefill runs alone, and up to `slots` calls decode together."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, model: Transformer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.slots = f"http://127.0.0.1:{self.server_port}/v1", 1
        self._model, self._waiting = model, queue.SimpleQueue[_Call]()
        self._running: dict[int, _Call] = {}
        for job in (self.serve_forever, self._work):
            threading.Thread(target=job, daemon=True).start()

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        """The reply to a Chat Completions request. It always writes until the cap."""
        words = " ".join(message["content"] for message in request["messages"]).split()
        call = _Call([zlib.crc32(word.encode()) % VOCABULARY for word in words], int(request["max_tokens"]))
        if not words or len(words) + call.cap > CONTEXT_TOKENS:
            raise ValueError(f"A call needs a prompt, and may hold {CONTEXT_TOKENS} tokens.")
        self._waiting.put(call)
        call.done.wait()
        if call.error:
            raise RuntimeError(call.error)
        message = {"role": "assistant", "content": " ".join(map(str, call.written))}
        began, first, last = (1000 * call.times[place] for place in (0, 1, -1))
        return {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": "length"}],
            "usage": {"prompt_tokens": len(words), "completion_tokens": len(call.written)},
            "timings": {"cache_n": 0, "prompt_n": len(words), "predicted_n": len(call.written)}
            | {"prompt_ms": first - began, "predicted_ms": last - first},
        }

    def _work(self) -> None:
        while True:
            try:
                self._step()
            except Exception as error:
                # Such as a device out of memory. The callers are told, or they would wait for ever.
                for call in self._running.values():
                    call.error = repr(error)
            for slot, call in list(self._running.items()):
                if call.error or len(call.written) >= call.cap:
                    self._running.pop(slot).done.set()

    def _step(self) -> None:
        running = self._running
        if not running or (len(running) < self.slots and not self._waiting.empty()):
            call = self._waiting.get()
            running[slot := min(set(range(self.slots)) - set(running))] = call
            call.times.append(time.perf_counter())
            tokens = {slot: self._model.prefill(slot, call.prompt)}
        else:
            # A free slot below a busy one takes a step that is thrown away, which spares a copy of the cache.
            calls = [running.get(slot) for slot in range(max(running) + 1)]
            places = [len(call.prompt) + len(call.written) - 1 if call else 0 for call in calls]
            stepped = self._model.decode([call.written[-1] if call else 0 for call in calls], places)
            tokens = {slot: stepped[slot] for slot in running}
        for slot, token in tokens.items():
            running[slot].written.append(token)
            running[slot].times.append(time.perf_counter())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Engine

    def log_message(self, *arguments: Any) -> None:
        pass

    def do_POST(self) -> None:
        try:
            status, reply = 200, self.server.complete(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        except Exception as error:
            status, reply = 500 if isinstance(error, RuntimeError) else 400, {"error": {"message": str(error)}}
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
