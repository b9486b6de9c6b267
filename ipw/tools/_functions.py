"""Make a tool from a callable, by its signature and docstring."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any

import docstring_parser
import pydantic

from ipw.tools._tool import Tool, keys_in


def from_callable(function: Callable[..., Any]) -> Tool:
    """A tool from a function, a method, a partial or an object with `__call__`."""
    inner, fixed = function, dict[str, Any]()
    while isinstance(inner, functools.partial):
        # What a partial has bound is not the model's to see or change: it may be a key.
        fixed = inner.keywords | fixed
        inner = inner.func
    described = inner.__call__ if inspect.ismethod(inner.__call__) and inner.__call__.__doc__ else inner  # type: ignore[operator]
    doc = docstring_parser.parse(inspect.getdoc(described) or "")
    notes = {parameter.arg_name: parameter.description for parameter in doc.params}
    every = inspect.signature(function).parameters.values()
    named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in fixed]
    adapters = {p.name: _adapter(p.annotation, inner) for p in named}

    schemas, definitions = pydantic.TypeAdapter.json_schemas(
        [(name, "validation", adapter) for name, adapter in adapters.items()]
    )
    schema = {
        "type": "object",
        "properties": {
            name: part | ({"description": notes[name]} if notes.get(name) else {})
            for (name, _), part in schemas.items()
        },
        "required": [p.name for p in named if p.default is p.empty],
        "additionalProperties": not fixed and any(p.kind is p.VAR_KEYWORD for p in every),
        **definitions,
    }

    def execute(arguments: dict[str, Any]) -> Any:
        values = {name: _converted(value, adapters.get(name)) for name, value in arguments.items()}
        positional = [values.pop(p.name, p.default) for p in named if p.kind is p.POSITIONAL_ONLY]
        return function(*positional, **values)

    name = getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
    return Tool(name, (doc.description or "").strip(), schema, execute, keys=keys_in(fixed))


def _adapter(annotation: Any, function: Callable[..., Any]) -> pydantic.TypeAdapter[Any]:
    """A checker for one parameter. A missing annotation, or one that JSON cannot express, allows anything."""

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    names = getattr(inspect.unwrap(function), "__globals__", None) or vars(inspect.getmodule(function) or typing)
    try:
        adapter = pydantic.TypeAdapter(typing.get_type_hints(holder, names, include_extras=True)["value"])
        adapter.json_schema()
    except (NameError, pydantic.PydanticUserError):
        return pydantic.TypeAdapter(Any)
    return adapter


def _converted(value: Any, adapter: pydantic.TypeAdapter[Any] | None) -> Any:
    """JSON values pass unchanged; a date, an enum or a model is built where the annotation asks for one."""
    built = adapter.validate_python(value) if adapter else value
    return value if type(built) is float and built == value else built
