"""Requests and replies of Chat Completions and Responses, as the proxy changes and passes them."""

import json
import re
from collections.abc import Iterator

from ipw.agents._json import Json, an_object, json_object, objects, text_of
from ipw.agents._reply import LAST_EVENTS, Reader
from ipw.models import CAPS, Connection, Offer, asking_for_timings

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.MULTILINE)


def for_the_run(asked: Json, connection: Connection, *, chat: bool, seed: int | None) -> tuple[Json, Offer]:
    """The request with the run's model and temperature, and what is added to it, so that the run's record is true."""
    model = connection.model
    sent = {name: value for name, value in asked.items() if name not in CAPS} | {"model": model.id}
    if connection.temperature is not None:
        sent["temperature"] = connection.temperature
    sent = connection.asked.over(sent, chat=chat)
    added: Json = {}
    caps = [cap for cap in (connection.max_tokens, *map(asked.get, CAPS)) if isinstance(cap, int) and cap > 0]
    if caps:
        name = "max_tokens" if getattr(model, "max_tokens", None) else "max_completion_tokens"
        added[name if chat else "max_output_tokens"] = min(caps)
    if chat and seed is not None and sent.get("seed") is None:
        added["seed"] = seed
    if chat and sent.get("stream"):
        added["stream_options"] = an_object(asked.get("stream_options")) | {"include_usage": True}
    elif chat:
        added |= asking_for_timings(model)
    return sent, Offer(model, added)


def tool_results(request: Json) -> dict[str, str]:
    """The tools' results in a request's history, by the id of their call."""
    results = {}
    for item in objects(request.get("messages") or request.get("input")):
        if item.get("role") == "tool":
            results[str(item.get("tool_call_id"))] = text_of(item.get("content"))
        elif item.get("type") == "function_call_output":
            results[str(item.get("call_id"))] = text_of(item.get("output"))
    return results


class Exchange:
    """One request, and the bytes of its reply on their way to the reader and to the agent."""

    def __init__(self, asked: Json, sent: Json) -> None:
        self.sent = sent
        self.reader = Reader(next((sent[name] for name in CAPS if name in sent), None))
        # The stream's last event has come.
        self.over = False
        self._hide_usage = "stream_options" in sent and not an_object(asked.get("stream_options")).get("include_usage")
        self._unfinished = bytearray()

    @property
    def finished(self) -> bool:
        """Whether the model has stopped writing. Its usage may still be on the way."""
        return self.over or self.reader.finish_reason is not None

    def prompt(self) -> tuple[list[Json], object]:
        """The request's messages, and what else goes into its prompt."""
        given = self.sent.get("messages") or self.sent.get("input")
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
        rest = ("tools", "tool_choice", "response_format", "instructions", "previous_response_id")
        return messages, [self.sent.get(name) for name in rest]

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
        for end in [found.end() for found in _EVENT_END.finditer(self._unfinished, searched)]:
            yield bytes(self._unfinished[start:end])
            start = end
        del self._unfinished[:start]
        if not data:
            yield bytes(self._unfinished)

    def _read_event(self, event: bytes) -> bytes:
        data = b"\n".join(_DATA.findall(event))
        self.reader.feed(body := json_object(data))
        self.over |= data == b"[DONE]" or body.get("type") in LAST_EVENTS
        if not (self._hide_usage and "usage" in body):
            return event
        # The agent did not ask for usage, and many would fail on a chunk that has no choices.
        if body.pop("usage") and not (body.get("choices") or body.get("error")):
            return b""
        return b"data: %s\n\n" % json.dumps(body, separators=(",", ":")).encode()
