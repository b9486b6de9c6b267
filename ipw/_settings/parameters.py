"""Request parameters: nested JSON, from a mapping or from `KEY=VALUE` with dots in the key."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ipw.errors import UsageError

_WORDS = {"true": True, "false": False, "None": None}
_OWN_FLAGS = {
    "model": "--model",
    "stream": "--stream",
    "tools": "--tool",
    **dict.fromkeys(("temperature", "options.temperature", "generation_config.temperature"), "--temperature"),
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"), "--max-tokens"),
    **dict.fromkeys(("options.num_predict", "generation_config.max_output_tokens"), "--max-tokens"),
}
_MADE_FOR_EACH_CALL = ("messages", "input", "stream_options", "previous_response_id")
_CLIENT_OPTIONS = ("extra_body", "extra_headers", "extra_query", "request_params")
_EFFORTS = ("reasoning_effort", "reasoning.effort", "output_config.effort", "thinking_level", "think")


def parameters_from(given: object, label: str) -> dict[str, Any] | None:
    """`given` as nested JSON, or None if it is empty. `label` is what an error calls it."""
    found: dict[str, Any] = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        for key, value in item.items() if isinstance(item, Mapping) else [_pair(item, label)]:
            names = [name.strip() for name in str(key).split(".")]
            if not all(names):
                raise UsageError(f"{label} lacks a name in {key!r:.60}. Write KEY=VALUE, or OUTER.INNER=VALUE.")
            try:
                own = json.loads(json.dumps(value, allow_nan=False))
            except (TypeError, ValueError, RecursionError):
                raise UsageError(f"{label}: JSON cannot hold the value of {key}. Put it in quotes.") from None
            for name in reversed(names):
                own = {name: own}
            if twice := overlap(found, own):
                raise UsageError(f"{label} sets {twice} twice. Remove one.")
            found = merged(found, own)
    return found or None


def _pair(text: object, label: str) -> tuple[str, object]:
    if not isinstance(text, str) or "=" not in text or text.lstrip().startswith("{"):
        raise UsageError(f"{label} takes KEY=VALUE, such as top_p=0.9, or in a file a mapping.")
    key, _, value = (part.strip() for part in text.partition("="))
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        if not value or value.startswith(("{", "[", '"')):
            raise UsageError(
                f"{label}: the value of {key} is not JSON. Quote it for the shell, as in 'stop=[\"END\"]', "
                "or write OUTER.INNER=VALUE."
            ) from None
    # As text, False would be true to a chat template, and .9 no number to a server.
    try:
        return key, float(value) if "." in value else _WORDS.get(value, _WORDS.get(value.lower(), value))
    except ValueError:
        return key, value


def merged(under: Any, over: Any) -> Any:
    """`over`, with what it leaves unsaid of `under` at each depth. Neither is changed."""
    if not (isinstance(under, Mapping) and isinstance(over, Mapping)):
        return over
    return {**under, **{name: merged(under.get(name), value) for name, value in over.items()}}


def leaves(parameters: Mapping[str, Any] | None, above: str = "") -> Iterator[tuple[str, Any]]:
    """Each innermost value, with its dotted name."""
    for name, value in (parameters or {}).items():
        yield from leaves(value, f"{above}{name}.") if isinstance(value, dict) and value else [(above + name, value)]


def overlap(one: Mapping[str, Any], other: Mapping[str, Any]) -> str | None:
    """The dotted name of a value that both set."""
    for name in (name for name in one if name in other):
        if not (isinstance(one[name], Mapping) and isinstance(other[name], Mapping)):
            return name
        if inner := overlap(one[name], other[name]):
            return f"{name}.{inner}"
    return None


def layered(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Settings under `own`. Request parameters are overridden one by one."""
    if not (shared.get("model_params") and "model_params" in own):
        return shared | own
    over = parameters_from(own["model_params"] or {}, "model_params")
    return shared | own | {"model_params": merged(shared["model_params"], over or {})}


def refuse_clashes(parameters: Mapping[str, Any], *, has_effort: bool, has_seed: bool, may_stop: bool) -> None:
    """One of two values would be sent, and the other recorded as well."""
    for name in [*parameters, *dict(leaves(parameters))]:
        if name in _OWN_FLAGS:
            raise UsageError(f"--model-param cannot set {name}. Use {_OWN_FLAGS[name]}.")
        if name in _MADE_FOR_EACH_CALL:
            raise UsageError(f"--model-param cannot set {name}, which is made for each call. Leave it out.")
        if name in _CLIENT_OPTIONS:
            raise UsageError(f"{name} is a client's option. Give --model-param the fields of the request's body.")
        if (has_effort and name in _EFFORTS) or (has_seed and name == "seed"):
            flag = "--seed" if name == "seed" else "--reasoning-effort"
            raise UsageError(f"--model-param {name} clashes with {flag}. Give one of them.")
        if may_stop and name == "stop":
            raise UsageError("--model-param stop would replace the text protocol's own. Add --tool-protocol native.")
