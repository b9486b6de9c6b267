"""Find the conversation of each request, in a time that does not grow with their number."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from ipw._records.heard import Prompt, ReplyLine, RequestLine


@dataclass(eq=False, slots=True)
class Turn:
    """One prompt of one call. `reply` is None if ipw was killed first."""

    request: RequestLine
    prompt: Prompt
    reply: ReplyLine | None
    conversation: list["Turn"] = field(default_factory=list, repr=False)
    # The first turn that extends it, or that tries it again.
    next: "Turn | None" = field(default=None, repr=False)

    @property
    def end_unix(self) -> float:
        """Infinite for a call that never ended."""
        return max(self.reply["unix"], self.request["unix"]) if self.reply else math.inf

    @property
    def error(self) -> str | None:
        """Why the call failed."""
        return self.reply["facts"].get("error") if self.reply else None


def conversations_of(turns: list[Turn]) -> list[list[Turn]]:
    """In the order of their first requests, which is that of `turns`. No conversation has two queries' headers."""
    ended = sorted((turn for turn in turns if turn.reply), key=lambda turn: turn.end_unix, reverse=True)
    heads, found = _Heads(), []
    for turn in turns:
        while ended and ended[-1].end_unix < turn.request["unix"]:
            heads.add(ended.pop())
        if earlier := heads.before(turn):
            earlier.next, turn.conversation = earlier.next or turn, earlier.conversation
        else:
            found.append(turn.conversation)
        turn.conversation.append(turn)
    return found


class _Heads:
    """The turns that have ended, under each key by which a later one may look for them."""

    def __init__(self) -> None:
        self._waiting: defaultdict[tuple[str | None, ...], list[Turn]] = defaultdict(list)
        self._latest: dict[tuple[str | None, ...], Turn] = {}

    def add(self, turn: Turn) -> None:
        assert turn.reply
        query, asked = turn.request["query"], turn.prompt["hash"]
        keys: list[tuple[str | None, ...]] = [(query, "failed", asked)]
        if not turn.error:
            ids = [tool["id"] for tool in turn.reply["tools"]]
            keys = _keys(query, asked, turn.reply["mark"], ids)
            self._latest |= dict.fromkeys(keys, turn)
            keys += [(query, "tool", own) for own in ids]
        for key in keys:
            self._waiting[key].append(turn)

    def before(self, turn: Turn) -> Turn | None:
        """The turn that this one tries again or extends. The same request after a good reply starts anew."""
        query = turn.request["query"]
        if failed := self._take(query, "failed", turn.prompt["hash"]):
            return failed
        for asked, mark in turn.request["extends"]:
            # Of conversations that began alike, the one whose reply is quoted; even if this is a second branch of it.
            for key in _keys(query, asked, mark, list(turn.request["results"])):
                if earlier := self._take(*key) or self._latest.get(key):
                    return earlier
        # An agent may rewrite its history, or leave it with the server, and still answer a tool call by its id.
        return next(filter(None, (self._take(query, "tool", own) for own in turn.request["results"])), None)

    def _take(self, *key: str | None) -> Turn | None:
        waiting = self._waiting.get(key, [])
        while waiting:
            if not (turn := waiting.pop()).next:
                return turn
        return None


def _keys(query: str | None, asked: str, mark: str, ids: list[str]) -> list[tuple[str | None, ...]]:
    """Those of a request that was answered, the most telling first. `ids` are of its reply's tool calls."""
    return [(query, "answered", asked, quoted, own) for own in [*ids, None] for quoted in (mark, None)]
