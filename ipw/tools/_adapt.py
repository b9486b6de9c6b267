"""Turn tools, in each form that people write them, into `Tool`s."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import pydantic
from agno.tools import Function, FunctionCall, Toolkit
from agno.tools.function import ToolResult

from ipw._names import resolve, suggestion
from ipw.errors import IpwError, UsageError
from ipw.tools import _BUILT_IN
from ipw.tools._async import finished
from ipw.tools._functions import from_callable
from ipw.tools._tool import Tool, ToolError


def as_tools(given: Any) -> list[Tool]:
    """The tools that `given` stands for; a toolkit or a server has several."""
    if isinstance(given, Tool):
        return [given]
    if isinstance(given, str):
        return _build(given, resolve("tool", given, _BUILT_IN), {})
    if isinstance(given, Mapping):
        return _from_settings(given)
    if inspect.isclass(given):
        return _build(given.__name__, given, {})
    if isinstance(given, list | tuple):
        return [tool for item in given for tool in as_tools(item)]
    if isinstance(given, Toolkit):
        return _from_toolkit(given)
    if isinstance(given, Function):
        return [from_agno(given)]
    if callable(getattr(given, "execute", None)):
        return [_from_object(given)]
    if callable(given):
        return [from_callable(given)]
    raise UsageError(
        f"A {type(given).__name__} is not a tool. Give a function, an Agno toolkit, "
        "or an object with name, description, schema and execute."
    )


def from_agno(function: Function) -> Tool:
    """A tool from an Agno function, with its own hooks still in place."""
    prepared = function.model_copy()
    prepared.process_entrypoint()

    def execute(arguments: dict[str, Any]) -> Any:
        outcome = FunctionCall(function=prepared, arguments=arguments).execute()
        if outcome.status != "success":
            raise ToolError(outcome.error)
        result = finished(outcome.result)
        return result.content if isinstance(result, ToolResult) else result

    return Tool(prepared.name, prepared.description or "", prepared.parameters, execute)


def _from_toolkit(toolkit: Toolkit) -> list[Tool]:
    functions = toolkit.async_functions | toolkit.functions
    if not functions:
        raise UsageError(
            f"The toolkit {toolkit.name!r} has no tools. For an MCP server, give "
            "{'class': 'mcp', 'params': {'command': ...}} instead."
        )
    return [from_agno(function) for function in functions.values()]


def _from_settings(entry: Mapping[str, Any]) -> list[Tool]:
    for key in entry.keys() - {"class", "params"}:
        raise UsageError(f"A tool has no setting {key!r}. {suggestion(str(key), ['class', 'params'])}")
    name, params = entry.get("class"), entry.get("params") or {}
    if not isinstance(name, str) or not isinstance(params, dict):
        raise UsageError("A tool needs a 'class' (a built-in name or module:attribute); 'params' is a mapping.")
    return _build(name, resolve("tool", name, _BUILT_IN), params)


def _build(name: str, target: Any, params: dict[str, Any]) -> list[Tool]:
    """Give `params` to a class's constructor, or bind them to a function's parameters."""
    if not params and not inspect.isclass(target):
        return as_tools(target)
    try:
        parameters = inspect.signature(target).parameters
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            for key in params.keys() - parameters.keys():
                raise UsageError(f"The tool {name!r} has no parameter {key!r}. {suggestion(key, parameters)}")
        built = target(**params) if inspect.isclass(target) else functools.partial(target, **params)
    except IpwError:
        raise
    except Exception as error:
        raise UsageError(f"Cannot build the tool {name!r}: {error}. Check its params.") from error
    return [dataclasses.replace(tool, settings=params | tool.settings) for tool in as_tools(built)]


def _from_object(given: Any) -> Tool:
    derived = from_callable(given.execute)
    schema = _attribute(given, "schema")
    if inspect.isclass(schema) and issubclass(schema, pydantic.BaseModel):
        schema = schema.model_json_schema()

    def execute(arguments: dict[str, Any]) -> Any:
        # An `execute` with one parameter that the schema does not know takes a lone value, or else all of them.
        sole = derived.sole_parameter
        if sole and sole not in schema.get("properties", {sole}):
            wants_text = derived.schema["properties"][sole].get("type") == "string" and len(arguments) == 1
            return given.execute(*arguments.values()) if wants_text else given.execute(arguments)
        return given.execute(**arguments)

    return Tool(
        name=_attribute(given, "name") or type(given).__name__,
        description=_attribute(given, "description") or derived.description or inspect.getdoc(given) or "",
        schema=schema or derived.schema,
        execute=execute if schema else derived.execute,
        examples=getattr(given, "examples", ()),
        settings=getattr(given, "settings", {}) if _is_ours(given) else {},
        close=getattr(given, "close", None) if _is_ours(given) else None,
    )


def _is_ours(given: Any) -> bool:
    return type(given).__module__.startswith("ipw.")


def _attribute(given: Any, name: str) -> Any:
    value = getattr(given, name, None)
    return value() if inspect.ismethod(value) else value
