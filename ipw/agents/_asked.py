"""The tool calls that a model asks for, however loosely its server keeps to OpenAI's shape."""

import json
import re
import secrets
from dataclasses import dataclass, field

from ipw.agents._json import Json, an_object

_SPACE = re.compile(r"\s*")
_MOST_ENCODINGS = 3


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that the model asked for. `arguments` is its raw text where that is no JSON object."""

    id: str
    name: str
    arguments: Json | str
    # What a provider wants sent back, such as the Responses API's call_id or Gemini's thought signature.
    extra: Json = field(default_factory=dict)

    def for_history(self) -> Json:
        """The call as it is sent back. Servers refuse a history that holds broken JSON."""
        return self._sent_with(json.dumps(self.arguments if isinstance(self.arguments, dict) else {}))

    def as_written(self) -> Json:
        """The call with its arguments as the model wrote them."""
        return self._sent_with(self.arguments) if isinstance(self.arguments, str) else self.for_history()

    def _sent_with(self, arguments: str) -> Json:
        function = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function, **self.extra}


def new_call_id() -> str:
    """An id for a call that came without one."""
    return f"call_{secrets.token_hex(6)}"


@dataclass(slots=True)
class _Draft:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class Drafts:
    """The calls of one reply, as they come."""

    def __init__(self) -> None:
        self._all: list[_Draft] = []
        # By index and id; under the empty id, the last one of that index.
        self._latest: dict[tuple[str, str], _Draft] = {}

    def add(self, piece: Json, *, whole: bool) -> None:
        """Take a call, or a piece of one. Servers give calls one index or none, and repeat or omit names and ids."""
        function, index = an_object(piece.get("function")), str(piece.get("index"))
        call_id = given if isinstance(given := piece.get("id"), str) else ""
        name, arguments = str(function.get("name") or ""), function.get("arguments")
        draft = self._latest.get((index, call_id)) or self._latest.get((index, ""))
        if whole or not draft or _starts_another(draft, call_id, name, bool(arguments)):
            self._all.append(draft := _Draft())
        self._latest[index, call_id] = self._latest[index, ""] = draft
        draft.id = draft.id or call_id
        draft.name += "" if name == draft.name else name
        if arguments not in (None, ""):
            draft.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        draft.extra |= {k: v for k, v in piece.items() if v and k not in ("id", "index", "type", "function")}

    def calls(self) -> list[ToolCall]:
        """Each with an id of its own."""
        calls: dict[str, ToolCall] = {}
        for draft in self._all:
            each = _arguments("".join(draft.arguments))
            if draft.id and len(each) == 2 and each[0] in ({}, each[1]):
                # One call, whose stream opened with a placeholder or closed with the arguments in full.
                del each[0]
            for arguments in each:
                call_id = draft.id if draft.id and draft.id not in calls else new_call_id()
                calls[call_id] = ToolCall(call_id, draft.name or "unnamed", arguments, draft.extra)
        return list(calls.values())


def _starts_another(draft: _Draft, call_id: str, name: str, has_arguments: bool) -> bool:
    if call_id and draft.id and call_id != draft.id:
        return bool(name) or not has_arguments
    # A name may itself come in pieces.
    return bool(name and draft.name and name != draft.name and (draft.arguments or not draft.id))


def _arguments(text: str) -> list[Json | str]:
    """Those of each call in `text`. Calls that nothing told apart have left one object after another."""
    found: list[Json | str] = []
    decoder, written, place = json.JSONDecoder(), text.strip(), 0
    try:
        while place < len(written):
            value, place = decoder.raw_decode(written, place)
            for _ in range(_MOST_ENCODINGS):
                value = json.loads(value or "null") if isinstance(value, str) else value
            if not (isinstance(value, dict) or (value is None and place == len(written) and not found)):
                return [text]
            found.append(value or {})
            place = space.end() if (space := _SPACE.match(written, place)) else place
    except (ValueError, RecursionError):
        return [text]
    return found or [{}]
