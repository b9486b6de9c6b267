"""Signs that a call went wrong without an error: a prompt that the server cut, or a tool call that it did not parse."""

import re
from collections import deque
from collections.abc import Sequence

from ipw._records.calls import Usage
from ipw.agents._json import Json, text_of
from ipw.agents._markers import looks_like_a_call, split_thinking
from ipw.agents._reply import Said

# No context is smaller, and Ollama cuts a prompt to half its context.
_SMALLEST_CONTEXT_TOKENS = 512
# Tokenizers split at least this finely, but for a few long words. Runs of spaces or dashes may be next to free.
_PIECE = re.compile(r"[A-Za-z]{1,12}|\d{1,3}|[^\W\d_]{1,6}")
_TOKENS_PER_PIECE, _TOKENS_PER_CHARACTER = 0.8, 0.2
_KEPT_PROMPTS = 8


def has_unparsed_call(said: Said, *, has_tools: bool) -> bool:
    """Whether the model wrote a call in its text, or in its thinking with no text after it."""
    return not said.calls and (has_tools or not said.text) and looks_like_a_call(said.text or said.thinking)


class Prompts:
    """The recent prompts that one query sent to one model. Ollama cuts a prompt to its context, and says nothing."""

    def __init__(self) -> None:
        self._recent: deque[tuple[list[Json], object, int]] = deque(maxlen=_KEPT_PROMPTS)

    def was_cut(self, messages: list[Json], rest: object, usage: Usage) -> bool:
        """Whether the server counted too few tokens. `rest` is whatever else goes into the prompt, such as tools."""
        if not (counted := usage.get("input_tokens")):
            return False
        # Some gateways leave the cached part out of their count.
        most = counted + usage.get("cached_tokens", 0)
        cut = counted >= _SMALLEST_CONTEXT_TOKENS // 2 and _holds_more(messages, most)
        for earlier, its_rest, before in self._recent:
            if max(before, counted) >= _SMALLEST_CONTEXT_TOKENS and its_rest == rest and _extends(messages, earlier):
                cut = cut or most <= before or _holds_more(messages[len(earlier) :], most - before)
        self._recent.append((messages, rest, counted))
        return cut


def _holds_more(messages: Sequence[Json], tokens: int) -> bool:
    """Whether the text is surely longer than that. A template may drop parts of the model's own turns."""
    texts = [text_of(own.get("content") or own.get("output")) for own in messages if not _is_the_models(own)]
    if sum(map(len, texts)) * _TOKENS_PER_CHARACTER <= tokens:
        return False
    return sum(len(_PIECE.findall(text)) for text in texts) * _TOKENS_PER_PIECE > tokens


def _extends(messages: list[Json], earlier: list[Json]) -> bool:
    """Whether the prompt has all of the earlier one, and more. Templates drop old thinking when the user speaks."""
    if not 0 < len(earlier) < len(messages) or messages[: len(earlier)] != earlier:
        return False
    user_speaks = any(own.get("role") == "user" for own in messages[len(earlier) :])
    return not (user_speaks and any(map(_may_hold_thinking, filter(_is_the_models, earlier))))


def _is_the_models(message: Json) -> bool:
    return message.get("role") == "assistant" or message.get("type") == "reasoning"


def _may_hold_thinking(message: Json) -> bool:
    content = message.get("content")
    has_a_key = any(value and ("reasoning" in key or "thinking" in key) for key, value in message.items())
    return has_a_key or not isinstance(content, str) or bool(split_thinking(content)[0])
