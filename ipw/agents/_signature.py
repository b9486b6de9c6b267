"""Named, typed inputs and outputs, written like "city, date -> forecast, celsius: float"."""

import ast
import contextlib
import dataclasses
import json
import re
from typing import Any, Literal

import pydantic

from ipw.agents._result import AgentRunResult, Step
from ipw.errors import ModelError, UsageError

_TYPES = {kind.__name__: kind for kind in (str, int, float, bool, list, dict)}
_AS_TYPED = pydantic.ConfigDict(coerce_numbers_to_str=True)


class Signature:
    """Writes the prompt from the inputs, and reads the outputs from the answer."""

    def __init__(self, text: str) -> None:
        try:
            inputs, outputs = text.split("->")
            self._inputs, self._outputs = list(_fields(inputs)), _fields(outputs)
        except (ValueError, SyntaxError, KeyError, TypeError):
            raise UsageError(
                f"Cannot read the signature {text!r}. Write it like 'city, date -> forecast, celsius: float', "
                f"with the types {', '.join(_TYPES)} and Literal[...]."
            ) from None
        wanted = {"reasoning": "your reasoning, in brief"}
        wanted |= {name: json.dumps(kind.json_schema()) for name, kind in self._outputs.items()}
        self.instructions = "Give your final answer as one JSON object with these keys:\n" + "\n".join(
            f"- {name}: {kind}" for name, kind in wanted.items()
        )

    def prompt(self, given: Any, fields: dict[str, Any]) -> Any:
        """The user's message. A lone input may come without its name."""
        if given is not None and not fields and (len(self._inputs) == 1 or not isinstance(given, str)):
            return given
        if given is not None or fields.keys() != set(self._inputs):
            raise UsageError(f"The signature needs exactly these inputs, by name: {', '.join(self._inputs)}.")
        return "\n".join(f"{name}: {fields[name]}" for name in self._inputs)

    def read(self, result: AgentRunResult, steps: list[Step]) -> AgentRunResult:
        """`result` with its outputs. With a single output, `content` is that output as text."""
        found = _json_object(result.content) or self._labelled_lines(result.content)
        found = {key.lower(): value for key, value in found.items()}
        thoughts = "\n".join(step.thought for step in steps if step.thought)
        outputs = {"reasoning": str(found.get("reasoning") or thoughts)}
        for name, kind in self._outputs.items():
            value = found.get(name.lower(), result.content if len(self._outputs) == 1 and not found else None)
            try:
                outputs[name] = _typed(value, kind)
            except pydantic.ValidationError as error:
                problem = "is missing" if value is None else f"is wrong ({error.errors()[0]['msg']})"
                raise ModelError(f"The output {name!r} {problem} in the answer {result.content[:300]!r}.") from None
        only, *others = self._outputs
        return dataclasses.replace(result, outputs=outputs, content=result.content if others else str(outputs[only]))

    def _labelled_lines(self, text: str) -> dict[str, Any]:
        names = "|".join(["reasoning", *self._outputs])
        _, *parts = re.split(rf"(?im)^[ \t*#-]*({names})\**:\**", text)
        return {name: value.strip() for name, value in zip(parts[::2], parts[1::2], strict=True)}


def _typed(value: Any, kind: pydantic.TypeAdapter[Any]) -> Any:
    with contextlib.suppress(pydantic.ValidationError):
        return kind.validate_python(value)
    return kind.validate_json(value) if isinstance(value, str) else kind.validate_python(value)


def _json_object(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, RecursionError):
        return json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]
    return None


def _fields(text: str) -> dict[str, pydantic.TypeAdapter[Any]]:
    """Fields have the syntax of a function's parameters. They are parsed, never run."""
    match ast.parse(f"def f({text}): pass").body:
        case [ast.FunctionDef(args=ast.arguments(args=fields, defaults=[]))] if fields:
            return {f.arg: pydantic.TypeAdapter(_type(f.annotation), config=_AS_TYPED) for f in fields}
    raise ValueError


def _type(node: ast.expr | None) -> Any:
    match node:
        case None:
            return str
        case ast.Name(id=name):
            return _TYPES[name]
        case ast.Subscript(value=ast.Name(id="Literal"), slice=choices):
            return Literal[ast.literal_eval(choices)]
        case ast.Subscript(value=outer, slice=inner):
            return _type(outer)[tuple(map(_type, inner.elts if isinstance(inner, ast.Tuple) else [inner]))]
    raise ValueError
