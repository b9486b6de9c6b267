"""The two kinds of call, a long prompt and a long answer, and how large each is to be on this server."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ipw._records.calls import Usage
from ipw.agents import usage_of
from ipw.telemetry import now

Kind = Literal["prompt", "answer"]
# Sends a prompt with a cap on the reply's tokens, and gives the body of the reply.
Ask = Callable[[str, int], dict[str, Any]]

# Each is one token to most tokenizers, so prompts of equal words are of equal tokens.
_WORDS = "air boat city day door field fire game hand house light line night road room star table time tree water"
_OWN_WORDS = 12
_TASKS = {"prompt": "Name one of these words.", "answer": "Ignore these words. Count from 1 to 5000, and never stop."}
_LEAST = {"prompt": 48, "answer": 8}
_MOST_GROWTH, _MOST_TRIES = 8, 5
# Kinds that cost alike would pass however their joules were shared out.
ANSWER_OVER_PROMPT = 4


@dataclass(frozen=True, slots=True)
class Call:
    """One call that was made. `size` is the words of a long prompt, or the cap on a long answer."""

    kind: Kind
    size: int
    start_unix: float
    end_unix: float
    usage: Usage


@dataclass(frozen=True, slots=True)
class Server:
    """A model server. `room_tokens` is the context that each call can count on."""

    ask: Ask
    room_tokens: int
    max_tokens: int | None = None

    def call(self, kind: Kind, size: int) -> Call:
        """Make one call. It starts with words of its own, or a prompt cache would skip its prefill."""
        words = random.choices(_WORDS.split(), k=size if kind == "prompt" else _OWN_WORDS)
        prompt = f"{random.randrange(10**7, 10**8)} {' '.join(words)}\n{_TASKS[kind]}"
        start, body, end = now(), self.ask(prompt, 1 if kind == "prompt" else size), now()
        return Call(kind, size, start, end, usage_of(body))

    def sized(self, kind: Kind, prompt_seconds: float) -> int:
        """Try larger and larger calls, until one lasts about as long as it should or fills the context."""
        wanted, size = prompt_seconds * (1 if kind == "prompt" else ANSWER_OVER_PROMPT), _LEAST[kind]
        for _ in range(_MOST_TRIES):
            call = self.call(kind, size)
            growth = wanted / (call.end_unix - call.start_unix)
            # A model that stops by itself is alike from call to call only below the point where it does.
            if kind == "answer" and (written := call.usage.get("output_tokens", size)) < size:
                return max(_LEAST[kind], written // 2)
            before, size = size, int(max(_LEAST[kind], min(size * min(growth, _MOST_GROWTH), self._most(call))))
            if size < 1.3 * before:
                break
        return size

    def _most(self, call: Call) -> float:
        given = call.usage.get("input_tokens") or 2 * call.size
        if call.kind == "prompt":
            return 0.75 * self.room_tokens * call.size / given
        return min(0.75 * self.room_tokens - given, self.max_tokens or self.room_tokens)
