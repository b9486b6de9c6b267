"""Read a model's reply: its text, its thinking, its tool calls and its usage."""

import json
import math
import re
import secrets
from dataclasses import dataclass, field
from typing import Any, cast

from ipw._records.calls import Usage

_THINKING = re.compile(r"<(think|thinking)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_WRITTEN_CALL = re.compile(
    r"<tool_call>|<function[=_ ]|\[TOOL_CALLS\]|<\|python_tag\|>"
    r'|"name"\s*:\s*"[^"]*"\s*,\s*"(arguments|parameters)"\s*:|^Action:.*\nAction Input:',
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that the model asked for. `arguments` is its raw text where that is no JSON object."""

    id: str
    name: str
    arguments: dict[str, Any] | str
    # What a provider wants sent back, such as the Responses API's call_id or Gemini's thought signature.
    extra: dict[str, Any] = field(default_factory=dict)

    def for_history(self) -> dict[str, Any]:
        """The call as it is sent back. Servers refuse a history that holds broken JSON."""
        return self._sent_with(json.dumps(self.arguments if isinstance(self.arguments, dict) else {}))

    def as_written(self) -> dict[str, Any]:
        """The call with its arguments as the model wrote them."""
        return self._sent_with(self.arguments) if isinstance(self.arguments, str) else self.for_history()

    def _sent_with(self, arguments: str) -> dict[str, Any]:
        function = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function, **self.extra}


def new_call_id() -> str:
    """An id for a call that came without one."""
    return f"call_{secrets.token_hex(6)}"


def tool_calls(raw_calls: list[dict[str, Any]]) -> list[ToolCall]:
    """Calls in OpenAI's shape, however loosely a server keeps to it."""
    calls: dict[str, ToolCall] = {}
    for raw in raw_calls:
        function = raw.get("function") or {}
        given_id = raw.get("id")
        call_id = given_id if given_id and isinstance(given_id, str) and given_id not in calls else new_call_id()
        name = str(function.get("name") or "unnamed")
        calls[call_id] = ToolCall(call_id, name, _arguments(function.get("arguments")), _extra(raw))
    return list(calls.values())


def _extra(raw: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if value and key not in ("id", "index", "type", "function")}


def _arguments(given: Any) -> dict[str, Any] | str:
    if given in (None, "", "null"):
        return {}
    try:
        parsed = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        return given
    return parsed if isinstance(parsed, dict) else given if isinstance(given, str) else json.dumps(given)


def joined_calls(pieces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Whole calls from a stream's pieces. Ollama gives every call index 0, so a new id starts a new call."""
    calls: list[dict[str, Any]] = []
    latest: dict[Any, dict[str, Any]] = {}
    for piece in pieces:
        call = latest.get(piece.get("index"))
        if call is None or (piece.get("id") and call["id"] not in (None, piece["id"])):
            call = latest[piece.get("index")] = {"id": None, "function": {"name": "", "arguments": ""}}
            calls.append(call)
        function = piece.get("function") or {}
        arguments = function.get("arguments") or ""
        call |= _extra(piece)
        call["id"] = call["id"] or piece.get("id")
        call["function"]["name"] = call["function"]["name"] or function.get("name")
        call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
    return calls


def split_thinking(content: str) -> tuple[str, str]:
    """The thinking, and the text without it. A block may be empty, unclosed, or opened by the template."""
    head, closed, _ = content.partition("</think>")
    if closed and "<think>" not in head:
        content = f"<think>{content}"
    thinking = "\n".join(filter(None, (block[2].strip() for block in _THINKING.finditer(content))))
    return thinking, _THINKING.sub("", content).strip()


def looks_like_a_call(text: str) -> bool:
    """Whether the model wrote a tool call that the server did not parse."""
    return bool(_WRITTEN_CALL.search(text))


def usage_of(body: dict[str, Any]) -> Usage:
    """The counts and times that a Chat Completions or Responses body gives; absent ones are left out."""

    def count(*paths: str) -> int | None:
        return next((int(value) for path in paths if (value := _number(body, path)) >= 0), None)

    counts = {
        "input_tokens": count("usage.prompt_tokens", "usage.input_tokens"),
        "output_tokens": count("usage.completion_tokens", "usage.output_tokens"),
        "cached_tokens": count(
            "usage.prompt_tokens_details.cached_tokens",
            "usage.input_tokens_details.cached_tokens",
            "timings.cache_n",
        ),
        "reasoning_tokens": count(
            "usage.completion_tokens_details.reasoning_tokens", "usage.output_tokens_details.reasoning_tokens"
        ),
    }
    return cast(Usage, {name: own for name, own in counts.items() if own is not None} | _timings(body))


def _timings(body: dict[str, Any]) -> dict[str, float]:
    """As llama.cpp, vLLM or SGLang states them. The ledger judges whether they can be right."""
    choices = body.get("choices")
    meta = choices[0] if isinstance(choices, list) and choices else None
    sglang = [_number(meta, f"meta_info.{name}_latency") for name in ("prefill", "first_token", "e2e")]
    # Outside a stream, SGLang's "first token" is its first batch of them, which comes this long after the prefill.
    held = max(0.0, _number(meta, "meta_info.after_prefill"))
    for times in (
        [_number(body, f"timings.{name}_ms") / 1000 for name in ("prompt", "predicted")],
        [_number(body, f"metrics.{name}_ms") / 1000 for name in ("time_to_first_token", "generation_time")],
        [sglang[0], sglang[2] - sglang[1] + held],
    ):
        named = zip(("prefill_seconds", "decode_seconds"), times, strict=True)
        if given := {name: seconds for name, seconds in named if not math.isnan(seconds)}:
            return given
    return {}


def _number(value: Any, path: str) -> float:
    """The number at a dotted path, or NaN."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) in (int, float) and abs(value) < 2**53 else math.nan
