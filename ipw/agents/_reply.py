"""The one reader of a model's replies: in OpenAI's, Anthropic's or Ollama's shapes, whole or streamed."""

from collections.abc import Iterable
from dataclasses import dataclass

from ipw._records.calls import Usage
from ipw.agents._asked import Drafts, ToolCall
from ipw.agents._json import Json, an_object, at, objects, text_of
from ipw.agents._markers import split_thinking, without_end
from ipw.agents._usage import TIMINGS, stated_usage, usage_of

LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_FINISH = (
    *("choices.finish_reason", "candidates.finish_reason", "finish_reason", "delta.finish_reason", "done_reason"),
    *("stop_reason", "delta.stop_reason", "message.stop_reason", "stopReason", "messageStop.stopReason", "status"),
)
_CUT = {"length", "model_length", "incomplete", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_FAILED = {"error", "abort", "failed", "cancelled", "insufficient_system_resource", "content_filter"}
_FAILED |= {"safety", "recitation", "blocklist", "prohibited_content", "spii"}
THINKING_KEYS = ("reasoning_content", "reasoning", "reasoning_text", "thinking", "reasoning_details", "thinking_blocks")
# For thinking that came under no key which a server would take back.
UNSENT_THINKING = "thinking_for_the_trace"
_WORDS = ("text", "thinking", "summary", "reasoning", "refusal")
_BLOCKS = ("message", "content_block_start", "content_block_delta")


def is_anthropics_or_ollamas(body: Json) -> bool:
    """Whether `body` holds a reply's words in one of those two APIs."""
    return body.get("type") in _BLOCKS or "done" in body


@dataclass(frozen=True, slots=True)
class Said:
    """What the model wrote in one turn."""

    text: str
    thinking: str
    calls: list[ToolCall]
    # The fields of its message that hold the thinking, as the server wants them back with the tools' results.
    sent_back: Json


class Reader:
    """Feed it a reply's body, or each piece of its stream. `cap` is the most tokens that the request allowed."""

    def __init__(self, cap: int | None = None) -> None:
        self.error: str | None = None
        # Why a part of the reply was passed over.
        self.flaw: str | None = None
        self.finish_reason: str | None = None
        # The name under which the server answered.
        self.model: str | None = None
        # Whether a token of any kind has come, and whether the reply has a shape whose text is read here.
        self.started = self.knows_shape = False
        # Whether usage has come after the last token. A running total beside a token does not show the reply's end.
        self.has_last_usage = False
        self._cap = cap
        self._cut = self._filtered = self._has_several = False
        self._figures: Json = {}
        self._content, self._drafts = _Parts(), Drafts()
        self._thinking: dict[str, _Parts] = {}
        # The places, in a stream of Anthropic's, of the calls that are the agent's to carry out.
        self._call_blocks: list[object] = []

    def feed(self, body: Json) -> str:
        """Read more, and give the text that is new."""
        kind = body.get("type")
        self.note(body)
        if not self.model and isinstance(name := body.get("model") or at(body, "message.model"), str):
            self.model = name
        if kind == "error" or body.get("object") == "error" or body.get("error"):
            error = body.get("error") or body
            self.error = str(an_object(error).get("message") or error)
        if isinstance(kind, str) and kind.startswith("response."):
            self.knows_shape = True
            return self._event(kind, body)
        if is_anthropics_or_ollamas(body):
            # Ollama's tool calls come whole, and its /api/generate has the fields at the top.
            at_top = {"content": body.get("response"), "thinking": body.get("thinking")}
            return self._blocks(body) if kind else self.add(an_object(body.get("message")) or at_top, whole=True)
        self._output(objects(body.get("output")))
        choices = objects(body.get("choices"))
        self._has_several |= any(choice.get("index") for choice in choices)
        for choice in choices:
            if not choice.get("index"):
                self.knows_shape, delta = True, an_object(choice.get("delta"))
                if "text" in choice and not (delta or choice.get("message")):
                    return self.add({"content": choice["text"]}, whole=False)
                # Some streams end with the whole message again.
                whole = not (delta or self.started)
                return self.add(an_object(choice.get("message")) if whole else delta, whole=whole)
        return ""

    def note(self, body: Json) -> None:
        """Read the usage and the end alone, in any provider's shape."""
        for own in (body, an_object(body.get("response"))) if body.get("type") in LAST_EVENTS else (body,):
            if usage := stated_usage(own):
                self.has_last_usage = True
                # A stream may give running totals, or each count once.
                known = self._figures.setdefault("usage", {})
                known |= {k: v for k, v in usage.items() if v or (v is not None and k not in known)}
            self._figures |= {name: own[name] for name in TIMINGS if own.get(name)}
            if meta := at(own, "choices.meta_info"):
                self._figures["choices"] = [{"meta_info": meta}]
            for path in _FINISH[:1] if "choices" in own else _FINISH:
                if (reason := at(own, path)) and isinstance(reason, str):
                    self.finish_reason = reason = str(getattr(reason, "value", reason))
                    self._cut |= bool({reason.lower(), str(at(own, "choices.native_finish_reason")).lower()} & _CUT)
                    self._filtered |= at(own, "incomplete_details.reason") == "content_filter"
                    break

    def add(self, message: Json, *, whole: bool) -> str:
        """Read a chat message, or a piece of one, and give its text."""
        for key in (*THINKING_KEYS, UNSENT_THINKING):
            if (given := message.get(key)) is not None:
                self._thinking.setdefault(key, _Parts()).add(given)
                self.started |= bool(given)
        content, calls = message.get("content") or message.get("refusal") or "", message.get("tool_calls") or []
        if not isinstance(content, str | list):
            self.flaw = f"the reply's content is no text: {str(content)[:200]!r}"
        if not isinstance(calls, list) or (whole and not all(an_object(at(call, "function")) for call in calls)):
            self.flaw = f"the reply holds a tool call with no function: {str(calls)[:200]}"
        for call in objects(calls):
            self._drafts.add(call, whole=whole)
        if content or calls:
            self.started, self.has_last_usage = True, False
        return self._content.add(content)

    @property
    def usage(self) -> Usage:
        """The counts and times. Words that took no tokens were not counted."""
        if self._has_several and "timings" in self._figures:
            # llama.cpp gives the figures of one choice as those of all.
            return {}
        usage = usage_of(self._figures)
        if self.started and usage.get("output_tokens") == 0:
            del usage["output_tokens"]
            usage.pop("reasoning_tokens", None)
        return usage

    @property
    def calls_asked(self) -> int:
        """How many tool calls the reply holds."""
        return len(self._drafts.calls())

    @property
    def failure(self) -> str | None:
        """Why the reply is no answer, where its end says so."""
        reason = "content_filter" if self._filtered else self.finish_reason or ""
        return f"The model server ended its reply with finish_reason {reason!r}." if reason.lower() in _FAILED else None

    def is_truncated(self, usage: Usage) -> bool:
        """Whether the reply was cut. Some servers say "stop" even then, so a count at the cap is a cut too."""
        output = usage.get("output_tokens", 0)
        # A cap may leave out the reasoning, and a count include the last token. Far above it, the cap was ignored.
        counts = (output, output - usage.get("reasoning_tokens", 0))
        return self._cut or bool(self._cap and any(count - self._cap in (0, 1) for count in counts))

    def said(self) -> Said:
        """All that has been fed, put together."""
        written, in_parts = self._content.words(thinking=False), self._content.words(thinking=True)
        inline, text = split_thinking(written)
        if text and not written.rstrip(" ").endswith(text[-1]) and self.is_truncated(self.usage):
            # The cut came after the last line had ended, which a scorer must be able to see.
            text += "\n"
        sent_back = {key: own.as_given() for key, own in self._thinking.items() if key != UNSENT_THINKING}
        if in_parts:
            sent_back["content"] = self._content.as_given()
        elif inline and "<|channel" not in written:
            # The templates of models that write channels refuse them in a message, or drop them.
            sent_back["content"] = without_end(written)
        # A server may give the same thinking under several keys.
        apart = next(filter(None, (own.words().strip() for own in self._thinking.values())), "")
        thinking = "\n".join(dict.fromkeys(filter(None, [apart, in_parts.strip(), inline])))
        return Said(text, thinking, self._drafts.calls(), sent_back)

    def _event(self, kind: str, body: Json) -> str:
        self.started |= bool(delta := body.get("delta"))
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            return self._content.add(delta)
        if kind in ("response.reasoning_text.delta", "response.reasoning_summary_text.delta"):
            self.add({"reasoning": delta}, whole=False)
        elif kind == "response.output_item.done" and at(body, "item.type") == "function_call":
            self._drafts.add(_as_chat_call(an_object(body["item"])), whole=True)
        elif kind in LAST_EVENTS:
            self.feed(an_object(body.get("response")) | {"type": None})
        return ""

    def _blocks(self, body: Json) -> str:
        """Anthropic's whole message, or the start or a piece of one of its blocks."""
        whole, index = body["type"] == "message", body.get("index")
        parts, calls = [], []
        for block in objects(body.get("content") if whole else [body.get("content_block") or body.get("delta")]):
            if block.get("type") == "tool_use":
                self._call_blocks.append(index)
                function = {"name": block.get("name"), "arguments": block.get("input") or None}
                calls.append({"index": index, "id": block.get("id"), "function": function})
            elif "partial_json" in block and index in self._call_blocks:
                calls.append({"index": index, "function": {"arguments": block["partial_json"]}})
            parts += [{"type": key, key: block[key]} for key in ("thinking", "text") if block.get(key)]
        return self.add({"content": parts, "tool_calls": calls}, whole=whole)

    def _output(self, items: list[Json]) -> None:
        """The items of a whole Responses body take the place of what its stream has brought of each kind."""
        self.knows_shape |= bool(items)
        if messages := [item for item in items if item.get("type") == "message"]:
            self._content = _Parts()
            for message in messages:
                self.add({"content": message.get("content")}, whole=True)
        if calls := [_as_chat_call(item) for item in items if item.get("type") == "function_call"]:
            self._drafts = Drafts()
            self.add({"tool_calls": calls}, whole=True)
        thoughts = (item.get("content") or item.get("summary") for item in items if item.get("type") == "reasoning")
        if thought := "".join(map(text_of, thoughts)):
            self._thinking = {}
            self.add({"reasoning": thought}, whole=True)


class _Parts:
    """A field that is a string or a list of typed parts. A stream's pieces of one part are joined once, at the end."""

    def __init__(self) -> None:
        self._parts: list[tuple[Json, list[str]]] = []
        self._is_list = False

    def add(self, given: object) -> str:
        """Take more, and give its words that are no thinking."""
        self._is_list |= isinstance(given, list)
        shown = []
        for item in given if isinstance(given, list) else [given] if given else []:
            part = {"type": "text", "text": item} if isinstance(item, str) else _filled(an_object(item))
            words = next((text_of(part[key]) for key in _WORDS if key in part), "")
            last = self._parts[-1][0] if self._parts else None
            same = last is not None and all(last.get(key) == part.get(key) for key in ("type", "index", "thought"))
            if last is None or not same or "data" in last or (words and "signature" in last):
                self._parts.append(({}, []))
            self._parts[-1][0].update(part)
            self._parts[-1][1].append(words)
            shown.append("" if _is_thinking(part) else words)
        return "".join(shown)

    def words(self, *, thinking: bool | None = None) -> str:
        """Those of the parts that are thinking, of the others, or of all."""
        return "".join("".join(own) for part, own in self._parts if thinking in (None, _is_thinking(part)))

    def as_given(self) -> str | list[Json]:
        """The field as a reply that is not streamed has it."""
        return [_with_words(part, own) for part, own in self._parts] if self._is_list else self.words()


def _with_words(part: Json, pieces: Iterable[str]) -> Json:
    words = "".join(pieces)
    keys = [key for key in _WORDS if key in part][:1]
    # Mistral's thinking is itself a list of parts.
    return part | {key: words if isinstance(part[key], str) else [{"type": "text", "text": words}] for key in keys}


def _is_thinking(part: Json) -> bool:
    kind = str(part.get("type"))
    return "think" in kind or "reasoning" in kind or bool(part.get("thought"))


def _filled(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", [])}


def _as_chat_call(item: Json) -> Json:
    call_id = item.get("call_id") or item.get("id")
    return {"id": item.get("id") or call_id, "call_id": call_id, "function": item}
