"""What `React` adds to Agno's loop: the text protocol, an end to cycles, and results worded for the model."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from agno.exceptions import AgentRunException, RunCancelledException
from agno.models.base import Model
from agno.models.message import Message
from agno.run.base import BaseRunOutputEvent
from agno.tools import Function, FunctionCall
from agno.tools.function import ToolResult

from ipw._names import suggestion
from ipw._secrets import environment_keys, scrub, unwordlike
from ipw.agents import _text
from ipw.agents._asked import ToolCall
from ipw.agents._call import Reply
from ipw.agents._completion import Request
from ipw.agents._failure import refuses_tools
from ipw.agents._result import StopReason
from ipw.agents._tool_call import ObservedCall
from ipw.agents._turns import Turn, Turns, without_tools
from ipw.agents._watch import has_unparsed_call
from ipw.errors import ModelError, ToolsNotSupportedError
from ipw.models import denies_tools
from ipw.tools import PAUSING_NAMES, OwnFunction, Tool, ToolError, as_text, described, in_a_thread

_LAST_CALL = "\n\nYou may use no more tools. Give your final answer now."
_REPEATS_IN_A_CYCLE = 3


@dataclass
class ToolProtocol:
    """How one agent's tools are called. Its first call with tools settles that."""

    wanted: Literal["auto", "native", "text"]
    chosen: Literal["native", "text"] | None = None

    def is_text(self, model: Model) -> bool:
        """Whether tools are called in the reply's text."""
        if self.chosen is None:
            if self.wanted == "text" or denies_tools(model):
                self.fall_back(model, "The server says that its chat template has no tools.")
            self.chosen = self.chosen or "native"
        return self.chosen == "text"

    def fall_back(self, model: Model, evidence: str) -> None:
        """Call tools in text from now on, unless native calls were demanded."""
        if self.wanted == "native":
            raise ToolsNotSupportedError(
                f"{model.id} cannot make native tool calls. {evidence}\n"
                "Use --tool-protocol text (tool_protocol='text' in Python), or a model and server with tool support."
            )
        self.chosen = "text"


@dataclass(kw_only=True)
class ReactTurns(Turns):
    """The loop that answers."""

    known: dict[str, Tool]
    protocol: ToolProtocol
    cycle_window: int
    # A warm-up makes one call and runs no tool.
    warming_up: bool

    @functools.cached_property
    def _described(self) -> dict[str, Tool]:
        """Also those that Agno has added, for a keyword such as `knowledge_retriever`."""
        functions = (tool for tool in self.tools if isinstance(tool, Function))
        return {f.name: self.known.get(f.name) or described(f, f) for f in functions}

    def _reason_to_stop(self) -> StopReason | None:
        recent = self._rounds[-self.cycle_window :] if self.cycle_window else []
        window = [[(step.action, step.input, step.observation) for step in steps] for steps in recent]
        # A turn is empty where Agno's tool_call_limit ran none of its calls.
        if window and window[-1] and window.count(window[-1]) >= min(_REPEATS_IN_A_CYCLE, max(2, self.cycle_window)):
            return "cycle"
        return super()._reason_to_stop()

    def _take_turn(self, request: Request, *, last: bool) -> Turn:
        if last:
            request = without_tools(request) | {"messages": _nudged(request["messages"])}
        reply, in_text = self._ask(request)
        turn = self._text_turn(reply) if in_text else self._native_turn(reply)
        # A call that was cut off may lack part of its arguments.
        return dataclasses.replace(turn, calls=[]) if reply.truncated or self.warming_up or not self.tools else turn

    def _text_turn(self, reply: Reply) -> Turn:
        if has_unparsed_call(reply.said, has_tools=False):
            self.episode.flags.add("unparsed_tool_call")
        read = _text.read_turn(reply.said.text, self._described)
        return Turn(reply, read.text, read.thought, read.answer, [read.call] if read.call else [])

    def _ask(self, request: Request) -> tuple[Reply, bool]:
        """The reply, and whether it is in the text protocol."""
        if not (self.tools and self.protocol.is_text(self.model)):
            try:
                return self._call(request), False
            except ModelError as error:
                if not (request.get("tools") and refuses_tools(error)):
                    raise
                self.protocol.fall_back(self.model, str(error))
        messages = _text.as_text(request["messages"], self._described, request.get("compress_tool_results", False))
        return self._call(without_tools(request) | {"messages": messages}, _text.STOP), True

    def _calls_to_run(
        self, assistant_message: Message, messages: list[Message], functions: dict[str, Function] | None = None
    ) -> list[FunctionCall]:
        """Agno's own version turns the strings "none" and "true" into values, and a mistaken call gets no span."""
        return [self._prepared(call, functions or {}) for call in self._calls]

    def _prepared(self, asked: ToolCall, functions: dict[str, Function]) -> ObservedCall:
        if not (function := functions.get(asked.name)):
            return self._refused(asked, f"there is no tool {asked.name!r}. {suggestion(asked.name, functions)}")
        if isinstance(asked.arguments, str):
            return self._refused(asked, f"the arguments must be a valid JSON object, not: {asked.arguments[:500]}")
        call = self._observed(function.model_copy(), dict(asked.arguments), asked)
        if isinstance(function, OwnFunction):
            _give_entry_point(call, function.tool)
        if call.has_async_hooks() and (enter := call.function.entrypoint):
            # Its hooks run on the event loop, which must stay free for the tool, and they await it.
            async def enter_from_the_loop(**arguments: Any) -> Any:
                return await in_a_thread(functools.partial(enter, **arguments))

            call.function.entrypoint = functools.wraps(enter)(enter_from_the_loop)
        call.keys = self.known[asked.name].keys if asked.name in self.known else ()
        return call

    def _refused(self, asked: ToolCall, why: str) -> ObservedCall:
        def refuse() -> NoReturn:
            raise ToolError(why)

        return self._observed(Function(name=asked.name, entrypoint=refuse), None, asked)

    def _read_result(self, call: ObservedCall, message: Message) -> tuple[str, str]:
        """The model is sent what the trace keeps."""
        text = message.get_content_string()
        if message.tool_call_error:
            text = f"Error: {scrub(text, unwordlike(environment_keys()))}"
        elif not isinstance(call.result, str | ToolResult | Iterator) and text == str(call.result):
            # Agno would send Python's repr.
            text = as_text(call.result)
        message.content = text = scrub(text, unwordlike(call.keys))
        if len(text) > (limit := self.limits.max_tool_chars):
            message.content = f"{text[:limit]}\n[Cut: these are the first {limit} of {len(text)} characters.]"
        return text, message.content


def _give_entry_point(call: ObservedCall, tool: Tool) -> None:
    """Let Agno run one of ipw's tools. It would keep an error's text alone, which for a `KeyError` is just the key."""

    def enter(**arguments: Any) -> Any:
        try:
            result = tool.call(arguments)
        except (ToolError, AgentRunException, RunCancelledException):
            raise
        except Exception as error:
            call.raised = error
            raise
        is_a_stream = isinstance(result, list) and any(isinstance(item, BaseRunOutputEvent) for item in result)
        return iter(result) if is_a_stream else result

    call.function.entrypoint = enter
    if PAUSING_NAMES.get(tool.name) in (call.arguments or ()):
        call.function.name += "_"


def _nudged(messages: list[Message]) -> list[Message]:
    """Some chat templates refuse a user message after a tool's, so the nudge joins the last observation."""
    *earlier, last = messages
    texts = {"content": last.content, "compressed_content": last.compressed_content}
    nudged = {name: text + _LAST_CALL for name, text in texts.items() if isinstance(text, str)}
    return [*earlier, last.model_copy(update=nudged)]
