"""Requests and replies of each API, as the proxy reads and passes them."""

import json
import re
from collections.abc import Iterator

from ipw.agents._json import Json, an_object, at, json_object, objects, text_of
from ipw.agents._outside.routes import Api
from ipw.agents._reply import LAST_EVENTS, Reader
from ipw.models import CAPS

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_LINE_END = re.compile(rb"\n")
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.MULTILINE)
_REST_OF_PROMPT = ("model", "system", "tools", "tool_choice", "response_format", "instructions", "previous_response_id")


def tool_results(request: Json) -> dict[str, str]:
    """The tools' results in a request's history, by the id of their call. One without an id goes by its place."""
    results = {}
    for place, item in enumerate(_history(request)):
        if item.get("role") in ("tool", "function"):
            results[_result_id(item, place)] = text_of(item.get("content"))
        elif item.get("type") == "function_call_output":
            results[str(item.get("call_id"))] = text_of(item.get("output"))
        for part in objects(item.get("content")):
            if part.get("type") == "tool_result":
                results[str(part.get("tool_use_id"))] = text_of(part.get("content"))
    return results


def last_turn(request: Json) -> list[tuple[str, object]]:
    """For each tool message after the model's last one, its id in `tool_results` and its tool's name."""
    calls: list[Json] = []
    brought: list[tuple[str, object]] = []
    for place, item in enumerate(_history(request)):
        if item.get("role") == "assistant":
            calls, brought = objects(item.get("tool_calls")), []
        elif item.get("role") == "tool":
            name = item.get("tool_name") or item.get("name") or at(calls[len(brought) :], "function.name")
            brought.append((_result_id(item, place), name))
    return brought


def _history(request: Json) -> list[Json]:
    return objects(request.get("messages") or request.get("input"))


def _result_id(message: Json, place: int) -> str:
    return str(message.get("tool_call_id") or f"message {place}")


class Exchange:
    """One request, and the bytes of its reply on their way to the reader and to the agent."""

    def __init__(self, asked: Json, sent: Json, api: Api = "chat") -> None:
        self.sent, self.api = sent, api
        caps = (*map(sent.get, CAPS), at(sent, "options.num_predict"))
        self.reader = Reader(next((cap for cap in caps if isinstance(cap, int) and cap > 0), None))
        # Whether the model is to write something. Embeddings and a prompt's likelihood are no reply.
        self.writes = api != "embeddings" and not (sent.get("echo") and sent.get("max_tokens") in (0, 1))
        # The stream's last event has come.
        self.over = False
        self._hide_usage = "stream_options" in sent and not an_object(asked.get("stream_options")).get("include_usage")
        self._unfinished, self._in_lines = bytearray(), False

    @property
    def finished(self) -> bool:
        """Whether the model has stopped writing. Its usage may still be on the way."""
        return self.over or self.reader.finish_reason is not None

    def prompt(self) -> tuple[list[Json], object]:
        """The request's messages, and what else goes into its prompt."""
        given = self.sent.get("messages") or self.sent.get("input") or self.sent.get("prompt")
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
        return messages, [self.sent.get(name) for name in _REST_OF_PROMPT]

    def opens_stream(self, content_type: str) -> bool:
        """Whether a reply of this type is a stream. Ollama's has an object on each line, and the others have events."""
        self._in_lines = content_type == "application/x-ndjson"
        return self._in_lines or content_type == "text/event-stream"

    def read_whole(self, data: bytes) -> None:
        """Read a reply that is not streamed."""
        self.reader.feed(json_object(data))

    def read_stream(self, data: bytes) -> bytes:
        """Read more of a stream, and give what the agent is to see of it. Empty `data` is its end."""
        return b"".join(map(self._read_event, self._events(data)))

    def _events(self, data: bytes) -> Iterator[bytes]:
        # An event's end may have begun in the last three bytes, and no earlier.
        start, searched = 0, max(0, len(self._unfinished) - 3)
        self._unfinished += data
        ends = (_LINE_END if self._in_lines else _EVENT_END).finditer(self._unfinished, searched)
        for end in [found.end() for found in ends]:
            yield bytes(self._unfinished[start:end])
            start = end
        del self._unfinished[:start]
        if not data:
            yield bytes(self._unfinished)

    def _read_event(self, event: bytes) -> bytes:
        data = event if self._in_lines else b"\n".join(_DATA.findall(event))
        self.reader.feed(body := json_object(data))
        self.over |= data == b"[DONE]" or body.get("type") in (*LAST_EVENTS, "message_stop") or body.get("done") is True
        if not (self._hide_usage and "usage" in body):
            return event
        # The agent did not ask for usage, and many would fail on a chunk that has no choices.
        if body.pop("usage") and not (body.get("choices") or body.get("error")):
            return b""
        return b"data: %s\n\n" % json.dumps(body, separators=(",", ":")).encode()
