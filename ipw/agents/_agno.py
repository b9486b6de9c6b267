"""Run Agno's `Agent` with its model calls and tool calls handed to us. Its surprises are handled here."""

import contextlib
import copy
import functools
import importlib
import json
import logging
from collections.abc import Callable
from typing import Any, Protocol

from agno.agent import Agent
from agno.exceptions import RunCancelledException
from agno.models.base import Model
from agno.models.message import Message
from agno.models.response import ModelResponse
from agno.run.base import RunStatus
from agno.tools import Function, FunctionCall

from ipw.agents._reply import ToolCall
from ipw.agents._result import AgentRunResult
from ipw.errors import ModelError
from ipw.tools._context import CURRENT
from ipw.tools._tool import Tool, ToolError


class Turns(Protocol):
    """What takes over from the model inside Agno's loop."""

    pending: list[ToolCall]
    result: AgentRunResult | None

    def model_turn(self, request: dict[str, Any]) -> ModelResponse:
        """Make the call that Agno asks for, and leave its tool calls in `pending`."""

    def tool_turn(self, call: ToolCall, function: Function | None) -> str:
        """Carry out one of them."""


@functools.cache
def quiet(kind: type[Agent]) -> type[Agent]:
    """The class with telemetry off for good. AGNO_TELEMETRY=true would override the argument."""
    return type(kind.__name__, (kind,), {"telemetry": property(lambda self: False, lambda self, value: None)})


def stand_in_for(model: Model) -> Any:
    """A copy for Agno's loop to drive, which neither retries a call nor answers it from a cache."""
    stand_in = copy.copy(model)
    stand_in.retries, stand_in.cache_response = 0, False
    return stand_in


def through_hooks(function: Function | None, tool: Tool, arguments: dict[str, Any]) -> str:
    """Call `tool` inside the agent's `tool_hooks`, which may change its arguments or answer in its place."""
    if not (function and function.tool_hooks):
        return tool.call(arguments)
    hooked = Function(name=tool.name, entrypoint=lambda **given: tool.call(given), tool_hooks=function.tool_hooks)
    hooked._agent, hooked._run_context = function._agent, function._run_context
    ended = FunctionCall(function=hooked, arguments=dict(arguments)).execute()
    if ended.status != "success":
        raise ToolError(ended.error)
    return str(ended.result)


# Agno would import these during the first tool call, and that query would pay.
for _module in ("agno.team", "agno.offload.store"):
    importlib.import_module(_module)

# Agno logs to stdout the errors that we raise or record.
logging.getLogger("agno").addFilter(lambda record: record.levelno < logging.INFO or not CURRENT.get(None))


def new_agent(model: Model, tools: list[Tool], options: dict[str, Any]) -> Agent:
    """An agent for one query. Without `resolve_in_context=False`, Agno rewrites `$$` and `{name}` in questions."""
    functions: list[Any] = [json.loads(tool.definition) for tool in tools]
    # Agno passes a plain definition on as it is, which is much cheaper, but gives hooks only to a `Function`.
    if options.get("tool_hooks"):
        blank: dict[str, Any] = {"entrypoint": lambda: None, "skip_entrypoint_processing": True}
        functions = [Function(**definition["function"], **blank) for definition in functions]
    return quiet(Agent)(model=model, tools=functions, **{"resolve_in_context": False, **options})


def drive(make_agent: Callable[[Model], Agent], model: Model, messages: list[Message], turns: Turns) -> Any:
    """Run the agent on `messages`, and return the answer as Agno leaves it. Errors are raised, unlike in Agno."""
    raised: list[BaseException] = []

    def guarded(action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except BaseException as error:
            raised.append(error)
            # The one exception that Agno neither retries nor hands to the model.
            raise RunCancelledException(str(error)) from None

    def calls_to_run(
        assistant_message: Message, messages: list[Message], functions: dict[str, Function] | None = None
    ) -> list[FunctionCall]:
        # Agno's own version turns the strings "none" and "true" into values, and skips unknown tools.
        return [function_call(call, (functions or {}).get(call.name)) for call in turns.pending]

    def function_call(call: ToolCall, known: Function | None) -> FunctionCall:
        function = Function(
            # Agno pauses the run at a tool with one of these names.
            name=f"{call.name}_" if call.name in ("ask_user", "get_user_input") else call.name,
            entrypoint=lambda: guarded(turns.tool_turn, call, known),
        )
        return FunctionCall(function=function, call_id=call.id)

    def response(*arguments: Any, **options: Any) -> ModelResponse:
        whole = type(model).response(stand_in, *arguments, **options)
        # Agno joins the text of all turns, and would hand that to `output_schema` and `post_hooks`.
        whole.content = turns.result.content if turns.result else whole.content
        return whole

    stand_in = stand_in_for(model)
    stand_in.response = response
    stand_in.invoke = lambda **request: guarded(turns.model_turn, request)
    stand_in.get_function_calls_to_run = calls_to_run
    output = None
    with contextlib.suppress(RunCancelledException):
        output = make_agent(stand_in).run(messages, stream=False)
    if raised:
        raise raised[0]
    if output is None or output.status is RunStatus.cancelled:
        raise KeyboardInterrupt
    if output.status is RunStatus.error:
        raise ModelError(f"The agent failed: {output.content}")
    return output.content
