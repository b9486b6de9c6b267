"""Turn tools, in each form that people write them, into `Tool`s."""

import contextlib
import dataclasses
import functools
import inspect
import json
from collections.abc import Iterable, Mapping
from typing import Any

import pydantic

from ipw._names import suggestion
from ipw._parts import resolve
from ipw.errors import IpwError, UsageError
from ipw.tools._agno_tools import from_agno, is_for_agno
from ipw.tools._async import finished
from ipw.tools._functions import from_callable
from ipw.tools._tool import Tool, keys_in


def as_tools(given: Any) -> list[Tool]:
    """The tools that `given` stands for; a toolkit or a server has several."""
    if isinstance(given, Tool):
        return [given]
    if isinstance(given, str):
        return _build(given, resolve("tool", given), {})
    if isinstance(given, Mapping):
        return _from_settings(given)
    if inspect.isclass(given):
        return _build(given.__name__, given, {})
    if is_for_agno(given):
        return from_agno(given)
    if callable(getattr(given, "execute", None)):
        return [_from_object(given)]
    if callable(given):
        return [from_callable(given)]
    if isinstance(given, Iterable) and not isinstance(given, bytes):
        return _from_several(given)
    raise UsageError(
        f"A value of type {type(given).__name__} is not a tool. Give a function, an Agno toolkit, "
        "or an object with name, description, schema and execute."
    )


def _from_several(several: Iterable[Any]) -> list[Tool]:
    tools: list[Tool] = []
    with contextlib.ExitStack() as opened:
        for given in several:
            for tool in as_tools(given):
                tools.append(tool)
                if tool.close:
                    opened.callback(tool.close)
        opened.pop_all()
    return tools


def _from_settings(entry: Mapping[str, Any]) -> list[Tool]:
    for key in entry.keys() - {"class", "params"}:
        raise UsageError(f"A tool has no setting {key!r}. {suggestion(str(key), ['class', 'params'])}")
    name, params = entry.get("class"), entry.get("params") or {}
    if not isinstance(name, str) or not isinstance(params, dict):
        raise UsageError("A tool needs a 'class' (a built-in name or module:attribute); 'params' is a mapping.")
    return _build(name, resolve("tool", name), params)


def _build(name: str, target: Any, params: dict[str, Any]) -> list[Tool]:
    """Give `params` to a class's constructor, or bind them to a function's parameters."""
    if not params and not inspect.isclass(target):
        return as_tools(target)
    try:
        parameters = inspect.signature(target).parameters
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            for key in params.keys() - parameters.keys():
                raise UsageError(f"The tool {name!r} has no parameter {key!r}. {suggestion(key, parameters)}")
        for key, p in parameters.items() if inspect.isclass(target) else ():
            if key not in params and p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                example = f"{{class: {name}, params: {{{key}: ...}}}}"
                raise UsageError(f"The tool {name!r} needs {key!r}. In a --config file, list it as {example}.")
        built = target(**params) if inspect.isclass(target) else functools.partial(target, **params)
    except IpwError:
        raise
    except Exception as error:
        raise UsageError(f"Cannot build the tool {name!r}: {error}. Check its params.") from error
    # What ipw has built is ipw's to close, and only once.
    close = functools.cache(lambda: finished(built.close())) if hasattr(built, "close") else None
    try:
        return [
            dataclasses.replace(tool, settings=params | tool.settings, close=close, keys=tool.keys + keys_in(params))
            for tool in as_tools(built)
        ]
    except BaseException:
        if close:
            close()
        raise


def _from_object(given: Any) -> Tool:
    derived = from_callable(given.execute)
    by_signature = derived.execute
    assert by_signature
    name = _attribute(given, "name") or type(given).__name__
    schema = _json_schema(name, _attribute(given, "schema"))

    def execute(arguments: dict[str, Any]) -> Any:
        # An `execute` with one parameter that the schema does not know takes a lone value, or else all of them.
        sole = derived.sole_parameter
        if sole and sole not in schema.get("properties", {sole}):
            if derived.schema["properties"][sole].get("type") != "string":
                return by_signature({sole: arguments})
            text, *others = arguments.values() or [""]
            return given.execute(text if isinstance(text, str) and not others else json.dumps(arguments))
        return given.execute(**arguments)

    is_built_in = type(given).__module__.startswith("ipw.")
    return Tool(
        name=name,
        description=_attribute(given, "description") or derived.description or inspect.getdoc(given) or "",
        schema=schema or derived.schema,
        execute=execute if schema else by_signature,
        examples=getattr(given, "examples", ()) if is_built_in else (),
        settings=getattr(given, "settings", {}) if is_built_in else {},
    )


def _json_schema(name: str, schema: Any) -> dict[str, Any]:
    """A JSON Schema from itself, a pydantic model, an OpenAI tool definition, or a mapping of properties."""
    if inspect.isclass(schema) and issubclass(schema, pydantic.BaseModel):
        return schema.model_json_schema()
    if not schema:
        return {}
    if not isinstance(schema, Mapping):
        raise UsageError(f"The schema of tool {name!r} is a {type(schema).__name__}. Give a JSON Schema as a dict.")
    if schema.get("type") == "function":
        schema = schema.get("function", schema)
    if isinstance(schema.get("name"), str) and (inner := schema.get("parameters") or schema.get("input_schema")):
        schema = inner
    if "properties" not in schema and all(isinstance(part, Mapping) for part in schema.values()):
        schema = {"properties": schema}
    elif schema.get("type", "object") != "object":
        schema = {"properties": {"input": schema}, "required": ["input"]}
    elif not schema.keys() & {"type", "properties", "$ref", "allOf", "anyOf", "oneOf"}:
        raise UsageError(
            f"The schema of tool {name!r} is no JSON Schema. "
            "Write it like {'type': 'object', 'properties': {'city': {'type': 'string'}}}."
        )
    return {"type": "object", **schema}


def _attribute(given: Any, name: str) -> Any:
    value = getattr(given, name, None)
    return value() if inspect.ismethod(value) else value
