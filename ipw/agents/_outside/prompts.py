"""A request's prompts as hashes, by which the requests of one conversation find each other."""

import hashlib
import json
from collections.abc import Iterable

from ipw._records.heard import Prompt
from ipw.agents._json import Json, objects, text_of
from ipw.agents._markers import split_thinking

_MOST_PREFIXES = 16


def messages_of(asked: Json) -> list[Json]:
    """Those of a request to any chat API, after its instructions. A bare prompt has none."""
    given = asked.get("messages") or asked.get("input")
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
    system = asked.get("system") or asked.get("instructions")
    return [{"role": "system", "content": system}, *messages] if system and messages else messages


def bare_prompts(given: object) -> list[Prompt]:
    """Those of `/completions` or `/embeddings`: a text, a list of token ids, or a list of either."""
    several = isinstance(given, list) and given and not isinstance(given[0], int)
    prompts: list[Prompt] = []
    for own in given if several and isinstance(given, list) else [given]:
        text, length = own if isinstance(own, str) else None, len(own) if isinstance(own, str | list) else 0
        prompts.append({"hash": _hash(json.dumps(own)), "length": length, "text": text, "question": text})
    return prompts


def chat_prompt(messages: list[Json]) -> tuple[Prompt, list[tuple[str, str]]]:
    """The prompt, and the requests that it may extend."""
    so_far, extends, texts = "", [], [text_of(message.get("content")) for message in messages]
    for message, text in zip(messages, texts, strict=True):
        if so_far and message.get("role") != "tool":
            extends.append((so_far, mark_of(text, _call_ids(message))))
        so_far = _hash(so_far + json.dumps(_essence(message), sort_keys=True))
    asked = [text for message, text in zip(messages, texts, strict=True) if message.get("role") == "user"]
    text = "\n".join(texts)
    prompt: Prompt = {"hash": so_far, "length": len(text), "text": text, "question": asked[-1] if asked else text}
    return prompt, extends[::-1][:_MOST_PREFIXES]


def after_last_reply(messages: list[Json]) -> list[Json]:
    """The messages that follow the model's last."""
    replies = (at for at, own in enumerate(messages, 1) if own.get("role") == "assistant" or _call_ids(own))
    return messages[max(replies, default=0) :]


def mark_of(text: str, call_ids: Iterable[str]) -> str:
    """The same for a reply and for the message that a later request makes of it."""
    return _hash(next(iter(call_ids), "") + split_thinking(text)[1].strip())


def _call_ids(message: Json) -> list[str]:
    if message.get("type") == "function_call":
        return [str(message.get("call_id"))]
    uses = [part for part in objects(message.get("content")) if part.get("type") == "tool_use"]
    return [str(call.get("id") or "") for call in [*objects(message.get("tool_calls")), *uses]]


def _essence(message: Json) -> object:
    """Between requests, clients move their marks for the cache, and turn a text into a list of parts."""
    if "content" not in message:
        return message
    parts = [part for part in objects(message["content"]) if "text" not in part]
    others = [{name: value for name, value in part.items() if name != "cache_control"} for part in parts]
    return message.get("role"), text_of(message["content"]), others, message.get("images"), _call_ids(message)


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()
