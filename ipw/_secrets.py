"""Keep keys out of everything that is stored or shown."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

_SECRET_NAME = re.compile(r"(^|[_-])(api_?key|key|token|secret|password|authorization)$", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"(sort|primary|foreign|partition|group|index|cache)[_-]key|(bos|eos|pad|stop|page)[_-]token")
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s:]*:[^/@\s]+(?=@)")
# A JSON string, but for the name of a field such as ours.
_JSON_STRING = re.compile(r'(?P<field>"[a-z_]+":)|"[^"\\]*(?:\\.[^"\\]*)*"')
HIDDEN = "[hidden]"
# Shorter values are placeholders such as "EMPTY", and hiding them would mangle ordinary text.
_SHORTEST_KEY = 8


def is_secret(name: str) -> bool:
    """Whether a setting or an environment variable of this name holds a key."""
    return bool(_SECRET_NAME.search(name)) and not _PLAIN_NAME.fullmatch(name)


def environment_keys() -> list[str]:
    """The keys that this process was given."""
    return [value for name, value in os.environ.items() if is_secret(name) and len(value) >= _SHORTEST_KEY]


def scrub(text: str, keys: list[str]) -> str:
    """`text` without `keys`, which servers echo in their errors and tools in their output."""
    for key in keys:
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, HIDDEN)
    return text


def scrubbed_json(value: Any, keys: list[str], default: Callable[[Any], str]) -> str:
    """`value` as JSON without `keys`. A password such as 12345678 may also be part of a number, which must stay."""
    text = json.dumps(value, default=default, separators=(",", ":"))
    if found := [escaped for key in keys if (escaped := json.dumps(key)[1:-1]) in text]:
        return _JSON_STRING.sub(lambda string: string["field"] or scrub(string[0], found), text)
    return text


def masked(settings: Any) -> Any:
    """A copy of nested settings, with keys and the passwords in addresses hidden."""
    if isinstance(settings, dict):
        # Any variable that is given to a tool's process may be a key, whatever its name.
        if isinstance(settings.get("env"), dict):
            settings = settings | {"env": dict.fromkeys(settings["env"], HIDDEN)}
        return {name: HIDDEN if value and is_secret(str(name)) else masked(value) for name, value in settings.items()}
    if isinstance(settings, list | tuple):
        return [masked(value) for value in settings]
    return _URL_PASSWORD.sub(HIDDEN, settings) if isinstance(settings, str) else settings
