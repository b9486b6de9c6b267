"""Requests and replies of Chat Completions and Responses, as the proxy changes and reads them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ipw._records.calls import Usage
from ipw.agents._reply import ToolCall, joined_calls, tool_calls, usage_of
from ipw.models import CAPS, Connection, asking_for_timings

_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.MULTILINE)
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def for_the_run(asked: dict[str, Any], connection: Connection, *, chat: bool, seed: int | None) -> dict[str, Any]:
    """The request with the run's model, temperature and cap, so that what the run records of them is true."""
    sent = {name: value for name, value in asked.items() if name not in CAPS} | {"model": connection.model.id}
    if connection.temperature is not None:
        sent["temperature"] = connection.temperature
    caps = [cap for cap in (connection.max_tokens, *map(asked.get, CAPS)) if isinstance(cap, int) and cap > 0]
    if caps:
        name = "max_completion_tokens" if getattr(connection.model, "max_completion_tokens", None) else "max_tokens"
        sent[name if chat else "max_output_tokens"] = min(caps)
    if chat and seed is not None and sent.get("seed") is None:
        sent["seed"] = seed
    if chat and sent.get("stream"):
        sent["stream_options"] = _object(asked.get("stream_options")) | {"include_usage": True}
    elif chat:
        sent |= asking_for_timings(connection.model)
    return sent


def tool_results(request: dict[str, Any]) -> dict[str, str]:
    """The tools' results in a request's history, by the id of their call."""
    results = {}
    for item in _objects(request.get("messages") or request.get("input")):
        if item.get("role") == "tool":
            results[str(item.get("tool_call_id"))] = _text(item.get("content"))
        elif item.get("type") == "function_call_output":
            results[str(item.get("call_id"))] = _text(item.get("output"))
    return results


class Reading:
    """One reply, read whole or as a stream. Whatever has an unexpected shape is passed over."""

    def __init__(self, asked: dict[str, Any], sent: dict[str, Any]) -> None:
        self.results: Usage = {}
        self.text = ""
        self.error: str | None = None
        # The stream's last event has come.
        self.over = False
        self._any_token = False
        self._hide_usage = "stream_options" in sent and not _object(asked.get("stream_options")).get("include_usage")
        self._responses_cap = sent.get("max_output_tokens")
        self._pieces: list[dict[str, Any]] = []
        self._unfinished = b""

    @property
    def finished(self) -> bool:
        """Whether the model has stopped writing. Its usage may still be on the way."""
        return self.over or "finish_reason" in self.results

    @property
    def started(self) -> bool:
        """Whether a token of any kind has come, reasoning included."""
        return self._any_token or self.finished

    @property
    def truncated(self) -> bool:
        """Whether the reply was cut at a token cap."""
        # llama.cpp's Responses API says "completed" even then.
        at_cap = self._responses_cap is not None and self.results.get("output_tokens", 0) >= self._responses_cap
        return at_cap or self.results.get("finish_reason") in ("length", "incomplete")

    def tool_calls(self) -> list[ToolCall]:
        """The calls that the model asked for."""
        return tool_calls(joined_calls(self._pieces))

    def read_whole(self, data: bytes) -> None:
        """Read a reply that is not streamed."""
        self._read(json_object(data))

    def read_stream(self, data: bytes) -> bytes:
        """Read more of a stream, and give what the agent is to see of it. Empty `data` is its end."""
        return b"".join(map(self._read_event, self._events(data)))

    def _events(self, data: bytes) -> Iterator[bytes]:
        start, waiting = 0, self._unfinished + data
        for end in _EVENT_END.finditer(waiting):
            yield waiting[start : end.end()]
            start = end.end()
        self._unfinished = waiting[start:]
        if not data:
            yield self._unfinished

    def _read_event(self, event: bytes) -> bytes:
        data = b"\n".join(_DATA.findall(event))
        body = json_object(data)
        deltas = [_object(choice.get("delta")) for choice in _objects(body.get("choices"))]
        self._any_token |= bool(body.get("delta") or any(own[key] for own in deltas for key in own if key != "role"))
        if body.get("type") in _LAST_EVENTS:
            self.text = ""
            self.results |= usage_of(body)
            self._read(_object(body.get("response")))
        elif body.get("type") == "response.output_text.delta":
            self.text += _text(body.get("delta"))
        elif body.get("type") == "error":
            self._read({"error": body.get("error") or body})
        elif "type" not in body:
            self._read(body)
        self.over |= data == b"[DONE]" or body.get("type") in _LAST_EVENTS
        if not (self._hide_usage and "usage" in body):
            return event
        # The agent did not ask for usage, and many would fail on a chunk that has no choices.
        if body.pop("usage") and not (body.get("choices") or body.get("error")):
            return b""
        return b"data: %s\n\n" % json.dumps(body, separators=(",", ":")).encode()

    def _read(self, body: dict[str, Any]) -> None:
        self.results |= usage_of(body)
        if error := body.get("error"):
            self.error = str(_object(error).get("message") or error)
        for choice in _objects(body.get("choices"))[:1]:
            message = _object(choice.get("delta") or choice.get("message"))
            if not choice.get("index"):
                self.text += _text(message.get("content"))
                calls = enumerate(_objects(message.get("tool_calls")))
                self._pieces += [{"index": i, **call, "function": _object(call.get("function"))} for i, call in calls]
            if isinstance(reason := choice.get("finish_reason"), str):
                self.results["finish_reason"] = reason
        for index, item in enumerate(_objects(body.get("output"))):
            if item.get("type") == "function_call":
                self._pieces.append({"index": index, "id": item.get("call_id"), "function": item})
            elif item.get("type") == "message":
                self.text += _text(item.get("content"))
        if "output" in body and isinstance(status := body.get("status"), str):
            self.results["finish_reason"] = status


def json_object(data: bytes) -> dict[str, Any]:
    """The object in `data`, or an empty one."""
    try:
        return _object(json.loads(data))
    except (ValueError, RecursionError):
        return {}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in _objects(content))
