"""A request's prompts as hashes, by which the requests of one conversation find each other."""

import hashlib
import json

from ipw._records.heard import Prompt
from ipw.agents._json import Json, an_object, json_object, objects, text_of
from ipw.agents._markers import split_thinking

_MOST_PREFIXES = 16


def messages_of(asked: Json) -> list[Json]:
    """Those of a request to any chat API, after its instructions. A bare prompt has none."""
    given = asked.get("messages") or asked.get("input")
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
    if "prompt" in asked and asked.get("images"):
        # Ollama's pictures may be all that tells one question from another.
        messages = [{"role": "user", "content": asked["prompt"], "images": asked["images"]}]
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
            extends.append((so_far, mark_of(text, [(name, given) for _, name, given in _calls(message)])))
        so_far = _hash(so_far + json.dumps(_essence(message), sort_keys=True))
    asked = [text for message, text in zip(messages, texts, strict=True) if message.get("role") == "user"]
    text = "\n".join(texts)
    prompt: Prompt = {"hash": so_far, "length": len(text), "text": text, "question": asked[-1] if asked else text}
    return prompt, extends[::-1][:_MOST_PREFIXES]


def from_last_reply(messages: list[Json]) -> list[Json]:
    """The model's last message, and those that follow it."""
    replies = (at for at, own in enumerate(messages) if own.get("role") == "assistant" or _calls(own))
    return messages[max(replies, default=0) :]


def mark_of(text: str, calls: list[tuple[object, object]]) -> str:
    """The same for a reply and for the message that a later request makes of it.

    Each call is a tool's name and its arguments. Ids have no part in it, since a client may drop them or make them up.
    """
    first = [(name, json_object(given) if isinstance(given, str) else given or {}) for name, given in calls[:1]]
    return _hash(json.dumps(first, sort_keys=True) + split_thinking(text)[1].strip())


def _calls(message: Json) -> list[tuple[str, object, object]]:
    """The id, the name and the arguments of each of its tool calls."""
    if message.get("type") == "function_call":
        return [(str(message.get("call_id")), message.get("name"), message.get("arguments"))]
    uses = [part for part in objects(message.get("content")) if part.get("type") == "tool_use"]
    made = [(call, an_object(call.get("function")) or call) for call in [*objects(message.get("tool_calls")), *uses]]
    return [(str(call.get("id") or ""), own.get("name"), own.get("arguments", own.get("input"))) for call, own in made]


def _essence(message: Json) -> object:
    """Between requests, clients move their marks for the cache, and turn a text into a list of parts."""
    if "content" not in message:
        return message
    parts = [part for part in objects(message["content"]) if "text" not in part]
    others = [{name: value for name, value in part.items() if name != "cache_control"} for part in parts]
    ids = [call_id for call_id, _, _ in _calls(message)]
    return message.get("role"), text_of(message["content"]), others, message.get("images"), ids


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()
