"""A model server that costs next to nothing and answers each call after a fixed time. Usage: slow_server.py SECONDS

It prints its address. GET /held gives the mean number of calls that it has held since the last time that was asked,
and GET /calls how many it got.
"""

import asyncio
import json
import re
import sys
import time

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_ANSWER = {
    "id": "1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "FINAL ANSWER: 7"}}],
    "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
}


def response(status: str, body: object) -> bytes:
    data = json.dumps(body)
    return f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode()


def held(arrivals: list[float], seconds: float) -> float:
    """The mean from the first reply to the last request, which leaves out the ramp and the tail."""
    start, end = arrivals[0] + seconds, arrivals[-1]
    return sum(max(0, min(at + seconds, end) - max(at, start)) for at in arrivals) / (end - start)


async def serve(seconds: float) -> None:
    loop, arrivals, answer = asyncio.get_running_loop(), list[float](), response("200 OK", _ANSWER)

    class Connection(asyncio.Protocol):
        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            assert isinstance(transport, asyncio.Transport)
            self.write, self.data = transport.write, b""

        def data_received(self, data: bytes) -> None:
            self.data += data
            head, whole, body = self.data.partition(b"\r\n\r\n")
            if not whole or ((length := _LENGTH.search(head)) and len(body) < int(length[1])):
                return
            self.data = b""
            if head.startswith(b"GET /held"):
                self.write(response("200 OK", held(arrivals, seconds)))
                arrivals.clear()
            elif head.startswith(b"GET /calls"):
                self.write(response("200 OK", len(arrivals)))
            elif head.startswith(b"GET"):
                self.write(response("404 Not Found", {}))
            elif b"Reply with the word: ready" in body:
                self.write(answer)
            else:
                arrivals.append(time.perf_counter())
                loop.call_later(seconds, self.write, answer)

    server = await loop.create_server(Connection, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
