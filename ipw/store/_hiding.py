"""Keep keys out of a run's lines, without changing a result.

Only what a model, a tool or a server wrote is changed; never the dataset's text, nor the name of something that ran.
"""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

from ipw._records.lines import EndLine, ScoreLine
from ipw._secrets import HIDDEN, address_keys, environment_keys, masked, not_in, scrub, scrubbed_json

# The fields of calls.jsonl that hold text. A recorded program's prompts are no dataset, and may quote a key.
_HEARD = {"prompts", "results", "text", "thinking", "tools", "question", "reply", "answers", "error"}


class Hider:
    """Turns lines into JSON. `settings` are the run's as they were given, and `tools` the names of its tools.

    `keys` are those that ipw made itself.
    """

    def __init__(self, settings: object = None, tools: Iterable[str] = (), keys: Iterable[str] = ()) -> None:
        self._keys = [*keys, *environment_keys(), *address_keys(" ".join([repr(settings), *os.environ.values()]))]
        self._signs = ["://", *(json.dumps(key)[1:-1] for key in self._keys)]
        self._tools = set(tools)

    def json_of(self, line: object, end: EndLine | None = None) -> str:
        """`end` is the query's line, if `line` is a verdict on its reply as that was before hiding."""
        text = _json(line)
        if not any(sign in text for sign in self._signs):
            return text
        own = json.loads(text)
        if own.get("type") in ("request", "reply", "result"):
            if "error" in own.get("facts", ()):
                own["facts"]["error"] = _hidden(own["facts"]["error"], self._keys)
            return _json(own | {name: _hidden(own[name], self._keys) for name in own.keys() & _HEARD})
        query = own if own.get("type") == "end" else end
        keys = not_in(self._keys, query["question"], query["expected"]) if query else self._keys
        if own.get("error"):
            own["error"] = _hidden(own["error"], keys)
        if "sensors" in own:
            own["sensors"] = json.loads(scrubbed_json(masked(own["sensors"]), keys, str))
        # An address in a reply may be the answer, so only the keys that are known leave it.
        for field in ("reply", "answer"):
            if query and own.get(field):
                own[field] = scrub(own[field], keys)
        if "events" in own:
            self._hide_in_calls(own, keys)
        return _json(own)

    def _hide_in_calls(self, end: dict[str, Any], keys: list[str]) -> None:
        # A model can write anything in the place of a tool's name, but such a call fails.
        ran = [facts for kind, _, facts in end["events"] if kind == "tool_call_end" and "error" not in facts]
        tools = [*self._tools, *(facts.get("tool") for facts in ran)]
        for fields in [*(facts for _, _, facts in end["events"]), *(end["trace"] or ())]:
            for name, value in fields.items():
                if name != "model" and not (name in ("tool", "action") and value in tools):
                    fields[name] = _hidden(value, keys)


def holds_hidden(end: EndLine) -> bool:
    """Whether something was hidden in the text that a scorer reads. Older folders may have that in the truth too."""
    return "key_hidden" in end["flags"] or HIDDEN in f"{end.get('reply')}{end.get('expected')}"


def sound_verdicts(scores: Iterable[ScoreLine], ends: Iterable[EndLine]) -> Iterator[ScoreLine]:
    """`scores`, but for later verdicts that may differ from the earlier one only because something was hidden."""
    changed = {end["attempt"]: end.get("expected") for end in ends if holds_hidden(end) and "reply" in end}
    latest: dict[int, ScoreLine] = {}
    for line in scores:
        if line["attempt"] in changed:
            if (old := latest.get(line["attempt"])) and old["correct"] is not None:
                read = f"{old['answer']}{line['answer'] or HIDDEN}{changed[line['attempt']]}"
                if HIDDEN in read or old["scorer"] == line["scorer"]:
                    continue
            latest[line["attempt"]] = line
        yield line


def _hidden(value: Any, keys: list[str]) -> Any:
    if isinstance(value, dict):
        return {_hidden(name, keys): _hidden(own, keys) for name, own in value.items()}
    if isinstance(value, list):
        return [_hidden(own, keys) for own in value]
    return scrub(masked(value), keys) if isinstance(value, str) else value


def _json(value: object) -> str:
    return json.dumps(value, default=str, separators=(",", ":"))
