"""Tools as Agno's `Agent` takes them. Those that were written for Agno go to it as they are."""

import contextlib
import copy
import functools
import inspect
import json
import re
import threading
import typing
from collections.abc import Callable, Iterable
from typing import Any

from agno.tools import Function, Toolkit

from ipw._agno_private import is_marked_for_approval
from ipw._names import name_of
from ipw.errors import UsageError
from ipw.tools._async import awaited
from ipw.tools._tool import Tool, safe_name

# Agno pauses at a tool of one of these names, if it is called with this argument.
PAUSING_NAMES = {"ask_user": "questions", "get_user_input": "user_input_fields"}
_PAUSING_FIELDS = {
    "requires_confirmation": "for a person's confirmation",
    "requires_user_input": "for a person's input",
    "external_execution": "to be run outside the agent",
}
# As written in an annotation that cannot be resolved.
_AGNOS_TYPES = re.compile(r"(Optional\[)?[\w.]*\b(RunContext|Agent)(]| \| None)?")


class OwnFunction(Function):
    """A `Tool` that ipw describes and checks. Each call gives it an entry point."""

    tool: Any

    def process_entrypoint(self, strict: bool = False) -> None:
        """Its schema is final."""

    def to_dict(self) -> dict[str, Any]:
        """A new copy each time, since some providers' classes rewrite it."""
        return json.loads(self.tool.definition)


def for_agno(tools: Iterable[Tool]) -> list[Function | Toolkit]:
    """The list for `Agent(tools=...)`."""
    given = [tool.native or OwnFunction(name=tool.name, description=tool.description, tool=tool) for tool in tools]
    return list({id(each): each for each in given}.values())


def is_for_agno(given: object) -> bool:
    """Whether this is Agno's own kind of tool, or a plain function that asks for something of Agno's."""
    if isinstance(given, Function | Toolkit) or is_marked_for_approval(given):
        return True
    if inspect.isroutine(given):
        return bool(_agnos_parameters(given))
    call = getattr(given, "execute", given)
    for parameter in _agnos_parameters(call) if callable(call) else ():
        if parameter.default is parameter.empty:
            raise UsageError(
                f"The tool {name_of(given)} takes {parameter.name}, which Agno gives only to a plain function or to a "
                "toolkit's method. Write it as one of those."
            )
    return False


def from_agno(given: Any) -> list[Tool]:
    """A `Tool` for each function, which Agno will run."""
    refuse_pauses([given])
    if not isinstance(given, Toolkit):
        function = _prepared(given if isinstance(given, Function) else Function.from_callable(given))
        return [described(function, function)]
    toolkit, functions = shared(given), map(_prepared, (given.get_async_functions() | given.get_functions()).values())
    toolkit.functions, toolkit.async_functions = {function.name: function for function in functions}, {}
    if not toolkit.functions:
        raise UsageError(
            f"The toolkit {given.name!r} has no tools. For an MCP server, give "
            "{'class': 'mcp', 'params': {'command': ...}} instead."
        )
    return [described(function, toolkit) for function in toolkit.functions.values()]


def shared(toolkit: Toolkit) -> Toolkit:
    """A copy of the toolkit that several queries may use at once."""
    connection, own = _SharedConnection(toolkit), copy.copy(toolkit)
    vars(own).update(connect=connection.connect, close=connection.close)
    return own


def described(function: Function, native: Function | Toolkit) -> Tool:
    """The function as the model sees it."""
    prepared = function.model_copy(deep=True)
    prepared.process_entrypoint()
    return Tool(prepared.name, prepared.description or "", prepared.parameters, None, native=native)


def refuse_pauses(tools: Iterable[object]) -> None:
    """Refuse a tool at which Agno would pause, since nobody is there to let it go on."""
    for tool in tools:
        if isinstance(tool, Toolkit):
            refuse_pauses([*tool.functions.values(), *tool.async_functions.values()])
        elif reason := _awaited_by(tool):
            raise UsageError(
                f"The tool {getattr(tool, 'name', None) or name_of(tool)} waits {reason}, which no query of ipw's can "
                "give. Leave the tool out, or build it so that it runs by itself."
            )


def _awaited_by(tool: object) -> str | None:
    if not isinstance(tool, Function):
        return "for a person's approval" if is_marked_for_approval(tool) else None
    asks = tool.name in PAUSING_NAMES and tool.entrypoint
    if asks and PAUSING_NAMES[tool.name] in inspect.signature(asks).parameters:
        return "for a person's input"
    return next((reason for field, reason in _PAUSING_FIELDS.items() if getattr(tool, field)), None)


def _prepared(function: Function) -> Function:
    """With a name that providers take. An async one is waited for, since Agno's `run` would refuse it."""
    own, entry = function.model_copy(), function.entrypoint
    own.name = safe_name(function.name)
    if entry and (inspect.iscoroutinefunction(entry) or inspect.isasyncgenfunction(entry)):
        own.entrypoint = functools.wraps(entry)(lambda *values, **named: awaited(entry(*values, **named)))
    return own


def _agnos_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Agno would also take over a parameter for its name alone, such as `team: str` or `files`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    hints = {}
    with contextlib.suppress(Exception):
        hints = typing.get_type_hints(function)
    return [
        parameter
        for parameter in parameters
        if _is_agnos(hint := hints.get(parameter.name, parameter.annotation))
        or (isinstance(hint, str) and _AGNOS_TYPES.fullmatch(hint))
        or (parameter.name == "run_context" and hint in (parameter.empty, Any))
    ]


def _is_agnos(hint: object) -> bool:
    kinds = getattr(hint, "__mro__", ())
    return any(kind.__module__.startswith("agno.") for kind in kinds) or any(map(_is_agnos, typing.get_args(hint)))


class _SharedConnection:
    """Agno closes a toolkit after each run, which would cut off the queries that still use it."""

    def __init__(self, toolkit: Toolkit) -> None:
        self._toolkit, self._users, self._lock = toolkit, 0, threading.Lock()

    def connect(self) -> None:
        with self._lock:
            if not self._users:
                self._toolkit.connect()
            self._users += 1

    def close(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._toolkit.close()
