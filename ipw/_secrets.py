"""Keep keys out of everything that is stored or shown."""

import json
import os
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"(^|[_-])(api_?key|key|token|secret|password|authorization)$", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"(sort|primary|foreign|partition|group|index|cache)[_-]key|(bos|eos|pad|stop|page)[_-]token")
_ADDRESS = re.compile(r"""(https?|wss?)?://[^\s"<>\\]+""", re.IGNORECASE)
_USER = re.compile(r"(?<=://)(?:[^/:]*:[^/]+|[^/?#]+)(?=@)")
# A value that starts with $ or { is a variable.
_PARAMETER = re.compile(r"(?<=[?&;#])([\w.-]+)=([^&;#'${][^&;#']*?)(?=[.,:)]{0,3}(?:[&;#']|$))")
_SECRET_PARAMETER = re.compile(
    r"(key|tokens?|secret|pass(word|wd)?|pwd|auth(orization)?|sig(nature)?|credentials?|jwt|appid|^code)$",
    re.IGNORECASE,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{12,}")
# A password such as postgres, which a setting may hold by chance.
_WORD = re.compile(r"[A-Za-z]{,15}|\d{,15}")
# The fields that say what ran, and where.
_NAMING = re.compile(
    r"agent|(judge_)?model|dataset|scorer|name|id|class|tools|split|subset|fingerprint|commit|revision|\w+_column"
    r"|working_directory|output_dir"
)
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
    # A key that is part of a longer one would leave the rest of that to be read.
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, HIDDEN)
    return text


def not_in(keys: Iterable[str], *texts: str | None) -> list[str]:
    """The keys that none of `texts` holds. What a question or its truth spells out is no secret in that query."""
    known = "\n".join(filter(None, texts)).casefold()
    return [key for key in keys if key.casefold() not in known]


def unwordlike(keys: Iterable[str]) -> list[str]:
    """The keys to hide from a model. To hide one that is a plain word could take an answer from it."""
    return [key for key in keys if not _WORD.fullmatch(key)]


def address_keys(text: str) -> list[str]:
    """The keys in the addresses in `text`, in each form in which a server may echo them."""
    found = [key for address in _ADDRESS.finditer(text) for key in _without_keys(address)[1]]
    return [*dict.fromkeys(form for key in found for form in (key, unquote(key)) if len(form) >= _SHORTEST_KEY)]


def _without_keys(address: re.Match[str]) -> tuple[str, list[str]]:
    """An address with its keys hidden, and those keys. On the web, a user name alone is a token."""
    keys = []

    def user(found: re.Match[str]) -> str:
        name, _, password = found[0].partition(":")
        if not (password or address[1]):
            return found[0]
        keys.append(password or name)
        return HIDDEN

    def parameter(found: re.Match[str]) -> str:
        name, value = found.groups()
        is_random = any(not (word.isalpha() or word.isdigit()) for word in _LONG_WORD.findall(value))
        if _PLAIN_NAME.fullmatch(name) or not (_SECRET_PARAMETER.search(name) or is_random):
            return found[0]
        keys.append(value)
        return f"{name}={HIDDEN}"

    return _PARAMETER.sub(parameter, _USER.sub(user, address[0])), keys


def scrubbed_json(settings: Any, keys: list[str], default: Callable[[Any], str]) -> str:
    """Settings or facts as JSON without `keys`.

    A plain name is never changed, and a key that is a plain word is hidden only where it stands as a key.
    """
    words = [key for key in keys if _WORD.fullmatch(key)]
    others = [key for key in keys if key not in words]

    def word(found: re.Match[str]) -> str:
        return found[0].removesuffix(found[2]) + HIDDEN if _SECRET_PARAMETER.search(found[1]) else found[0]

    def hidden(value: Any, field: str, *, in_params: bool) -> Any:
        if isinstance(value, dict):
            inside = in_params or field in ("params", "settings")
            return {scrub(name, others): hidden(own, name, in_params=inside) for name, own in value.items()}
        if isinstance(value, list):
            return [hidden(own, field, in_params=in_params) for own in value]
        if not isinstance(value, str):
            return value
        if not in_params and _NAMING.fullmatch(field) and not re.search(r"://|=| -", value):
            return value
        if value in words and _SECRET_PARAMETER.search(field):
            return HIDDEN
        for key in words:
            value = re.sub(rf"\b(\w+)(?:=|: ?| )({key})\b", word, value)
        return scrub(value, others)

    return json.dumps(hidden(json.loads(json.dumps(settings, default=default)), "", in_params=False))


def masked(settings: Any) -> Any:
    """A copy of nested settings, or of a message, with named keys and those in addresses hidden."""
    if isinstance(settings, dict):
        # Any variable that is given to a tool's process may be a key, whatever its name.
        if isinstance(settings.get("env"), dict):
            settings = settings | {"env": dict.fromkeys(settings["env"], HIDDEN)}
        return {name: HIDDEN if value and is_secret(str(name)) else masked(value) for name, value in settings.items()}
    if isinstance(settings, list | tuple):
        return [masked(value) for value in settings]
    if isinstance(settings, str) and "://" in settings:
        return _ADDRESS.sub(lambda address: _without_keys(address)[0], settings)
    return settings
