"""Check real records against their types."""

import functools
import json
import operator
import types
import typing

import typing_extensions
from pydantic import ConfigDict, TypeAdapter, with_config


def check(kind, value):
    """Fails on a missing key, an unknown key, or a value of another type."""
    _adapter(kind).validate_json(json.dumps(value, allow_nan=False), strict=True)


@functools.cache
def _adapter(kind):
    return TypeAdapter(_closed(kind))


def _closed(kind):
    """`kind` with no other keys allowed. Before Python 3.12, pydantic takes only typing_extensions' TypedDict."""
    if typing.is_typeddict(kind):
        fields = {key: _closed(own) for key, own in kind.__annotations__.items()}
        fields |= {key: typing.NotRequired[fields[key]] for key in kind.__optional_keys__}
        return with_config(ConfigDict(extra="forbid"))(typing_extensions.TypedDict(kind.__name__, fields))
    origin, parts = typing.get_origin(kind), tuple(map(_closed, typing.get_args(kind)))
    if origin in (typing.Union, types.UnionType):
        return functools.reduce(operator.or_, parts)
    if origin is typing.NotRequired:
        return parts[0]
    return origin[parts] if origin in (list, dict, tuple) else kind
