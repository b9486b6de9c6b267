"""Look into JSON from outside, where anything may have another shape than it should."""

import json
from typing import Any

# An object as a server or an agent sent it.
Json = dict[str, Any]


def json_object(data: bytes | str) -> Json:
    """The object in `data`, or an empty one."""
    try:
        return an_object(json.loads(data))
    except (ValueError, RecursionError):
        return {}


def an_object(value: object) -> Json:
    """`value` if it is an object, or an empty one."""
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    """The objects in `value`, if it is a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def at(value: object, path: str) -> object:
    """What is at a dotted path, or None. A list stands for its first item."""
    for key in path.split("."):
        value = value[0] if isinstance(value, list) and value else value
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def text_of(content: object) -> str:
    """A string, or the text in a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(text for part in objects(content) if isinstance(text := part.get("text"), str))
