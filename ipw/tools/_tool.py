"""The one shape that every tool takes inside ipw."""

import functools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jsonschema
import pydantic_core
import referencing

from ipw._secrets import is_secret
from ipw.errors import UsageError
from ipw.tools._async import finished
from ipw.tools._context import ToolError

__all__ = ["Example", "Tool", "ToolError", "as_text", "keys_in", "safe_name"]


@dataclass(frozen=True, slots=True)
class Example:
    """A worked use of a tool, which the text protocol shows as chat turns."""

    question: str
    input: str
    observation: str
    answer: str


@dataclass(frozen=True)
class Tool:
    """A named action with a JSON Schema for its arguments."""

    name: str
    description: str
    schema: dict[str, Any]
    # None for a tool that was written for Agno.
    execute: Callable[[dict[str, Any]], Any] | None
    examples: tuple[Example, ...] = ()
    settings: dict[str, object] = field(default_factory=dict)
    close: Callable[[], object] | None = None
    # The keys that it was given, which neither the model nor the trace may see.
    keys: tuple[str, ...] = field(default=(), repr=False)
    # Such a tool's `Function`, or its `Toolkit`.
    native: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", safe_name(self.name))
        try:
            self._validator.check_schema(self.schema)
        except jsonschema.SchemaError as error:
            raise UsageError(f"The schema of tool {self.name!r} is no JSON Schema: {error.message}") from error

    @functools.cached_property
    def _validator(self) -> Any:
        # An empty registry keeps a remote $ref from being fetched.
        return jsonschema.validators.validator_for(self.schema)(self.schema, registry=referencing.Registry())

    @functools.cached_property
    def definition(self) -> str:
        """The tool's `function` in a Chat Completions request, in JSON."""
        return json.dumps({"name": self.name, "description": self.description, "parameters": self.schema})

    @property
    def sole_parameter(self) -> str | None:
        """The parameter that a bare input stands for, if there is just one candidate."""
        names = self.schema.get("required") or list(self.schema.get("properties", ()))
        return names[0] if len(names) == 1 else None

    def call(self, arguments: dict[str, Any]) -> Any:
        """Check the arguments, and run the tool to its end."""
        assert self.execute
        if problem := jsonschema.exceptions.best_match(self._validator.iter_errors(arguments)):
            place = ".".join(map(str, problem.absolute_path))
            raise ToolError(f"bad arguments for {self.name}: {place + ': ' if place else ''}{problem.message}")
        return finished(self.execute(arguments))


def safe_name(name: str) -> str:
    """Providers refuse a whole request over a space or a dot in a tool's name."""
    return re.sub(r"[^\w-]+", "_", name.strip("<>"))


def keys_in(params: Mapping[str, Any]) -> tuple[str, ...]:
    """The values of those params whose names say that they are keys."""
    return tuple(value for name, value in params.items() if isinstance(value, str) and is_secret(name))


def as_text(result: Any) -> str:
    """A result for the model: text as it is, and anything else as JSON."""
    if not isinstance(result, str):
        result = pydantic_core.to_jsonable_python(result, fallback=str, bytes_mode="base64")
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
