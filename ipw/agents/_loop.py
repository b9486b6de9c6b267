"""One query's turns: when to stop, what the model is sent, and what its tools give back."""

import json
from dataclasses import dataclass, field
from typing import Any

from agno.models.base import Model
from agno.models.message import Message
from agno.models.response import ModelResponse
from agno.tools import Function

from ipw._names import suggestion
from ipw._secrets import environment_keys, scrub
from ipw._settings.agent import AgentSettings
from ipw.agents import _text
from ipw.agents._agno import through_hooks
from ipw.agents._call import Reply, call_model
from ipw.agents._episode import Episode
from ipw.agents._failure import refuses_tools
from ipw.agents._reply import ToolCall, looks_like_a_call
from ipw.agents._result import AgentRunResult, Step, StopReason
from ipw.errors import ModelError, ToolsNotSupportedError
from ipw.tools._adapt import from_agno
from ipw.tools._tool import Tool, ToolError

_LAST_CALL = "\n\nYou may use no more tools. Give your final answer now."
_REPEATS_IN_A_CYCLE = 3
# No context is smaller, so a count that stands still below this is no sign of truncation.
_SMALLEST_CONTEXT_TOKENS = 512


def tools_not_supported(model: Model, evidence: str) -> ToolsNotSupportedError:
    """The error for `native` on a model without tool calls."""
    return ToolsNotSupportedError(
        f"{model.id} cannot make native tool calls. {evidence}\n"
        "Use --tool-protocol text (tool_protocol='text' in Python), or a model and server with tool support."
    )


@dataclass
class Loop:
    """The state of one query inside Agno's loop."""

    model: Model
    tools: dict[str, Tool]
    settings: AgentSettings
    episode: Episode
    protocol: str
    # A warm-up makes one call and runs no tool.
    warming_up: bool = False
    pending: list[ToolCall] = field(default_factory=list)
    result: AgentRunResult | None = None
    # Each past turn's calls with their observations.
    _turns: list[list[str]] = field(default_factory=list)
    _last: Reply | None = None
    _thought: str = ""

    def model_turn(self, request: dict[str, Any]) -> ModelResponse:
        """Call the model, and tell Agno which tools to run."""
        forced = self._reason_to_stop()
        if forced:
            *earlier, last = request["messages"]
            nudged = last.model_copy(update={"content": _with_nudge(last)})
            request = {**request, "messages": [*earlier, nudged], "tools": None, "tool_choice": None}
        reply = self._ask(request)
        self._check_prompt_grew(reply, forced)
        text, thought, answer, calls = reply.text, "", reply.text, reply.calls
        if self.protocol == "text" and self.tools:
            turn = _text.read_turn(reply.text, self.tools)
            text, thought, answer, calls = (
                turn.text,
                turn.thought,
                turn.answer,
                [turn.call] if turn.call else [],
            )
        elif calls:
            thought = text
        elif self.tools and looks_like_a_call(text):
            self.episode.flags.add("unparsed_tool_call")
        self._last, self._thought = reply, "\n".join(filter(None, [reply.thinking, thought]))
        # A call that was cut off may lack part of its arguments.
        self.pending = [] if forced or reply.truncated or self.warming_up or not self.tools else calls
        if self.pending:
            self._turns.append([])
        else:
            stop_reason = "truncated" if reply.truncated else forced or "answered"
            self.result = AgentRunResult(answer, stop_reason=stop_reason, reply=reply.text)
            self.episode.add_step(Step(self._thought, answer=answer, seconds=reply.seconds, span_ids=(reply.span_id,)))
        reply.response.content = text
        reply.response.tool_calls = [call.for_history() for call in self.pending]
        return reply.response

    def tool_turn(self, call: ToolCall, function: Function | None) -> str:
        """Run a tool. Whatever goes wrong is an observation for the model."""
        with self.episode.span("tool", tool=call.name) as span:
            try:
                observation = self._observe(call, function)
            except (Exception, SystemExit) as error:
                self.episode.raise_if_stopped()
                cause = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
                cause = scrub(cause, environment_keys())
                span.end(cause[:500])
                observation = f"Error: {cause}"
        if (length := len(observation)) > (limit := self.settings.max_tool_chars):
            observation = f"{observation[:limit]}\n[Cut: these are the first {limit} of {length} characters.]"
        assert self._last
        step = Step("", call.name, call.arguments, observation, seconds=span.seconds, span_ids=(span.id,))
        if not self._turns[-1]:
            seconds, ids = self._last.seconds + span.seconds, (self._last.span_id, span.id)
            step = Step(self._thought, call.name, call.arguments, observation, seconds=seconds, span_ids=ids)
        self._turns[-1].append(json.dumps([call.name, call.arguments, observation], sort_keys=True))
        self.episode.add_step(step)
        return observation

    def _ask(self, request: dict[str, Any]) -> Reply:
        as_text = self.protocol == "text" and bool(self.tools)
        if as_text:
            messages = _text.as_text(request["messages"], self.tools)
            request = {**request, "messages": messages, "tools": None, "tool_choice": None}
        try:
            return call_model(
                self.model,
                request,
                self.episode,
                stream=self.settings.stream or self.episode.on_token is not None,
                stop=_text.STOP if as_text else None,
                max_retries=self.settings.max_retries,
            )
        except ModelError as error:
            if not (request.get("tools") and refuses_tools(error)):
                raise
            if self.settings.tool_protocol == "native" or not self.tools:
                raise tools_not_supported(self.model, str(error)) from error
        self.protocol = "text"
        return self._ask(request)

    def _reason_to_stop(self) -> StopReason | None:
        window = self._turns[-self.settings.cycle_window :] if self.settings.cycle_window else []
        repeats = min(_REPEATS_IN_A_CYCLE, max(2, self.settings.cycle_window))
        # A turn is empty where Agno's tool_call_limit ran none of its calls.
        if window and window[-1] and window.count(window[-1]) >= repeats:
            return "cycle"
        return "max_iterations" if len(self._turns) >= self.settings.max_iterations else None

    def _check_prompt_grew(self, reply: Reply, forced: str | None) -> None:
        """Ollama cuts a prompt to its context size, and says nothing."""
        before = self._last.usage.get("input_tokens") if self._last and not forced else None
        if before and _SMALLEST_CONTEXT_TOKENS <= reply.usage.get("input_tokens", 0) <= before:
            self.episode.flags.add("prompt_truncated")

    def _observe(self, call: ToolCall, function: Function | None) -> str:
        if call.name in self.tools:
            return through_hooks(function, self.tools[call.name], _as_object(call))
        if function is None:
            raise ToolError(f"there is no tool {call.name!r}. {suggestion(call.name, self.tools)}")
        # One that Agno added, for a keyword such as search_knowledge.
        return from_agno(function).call(_as_object(call))


def _as_object(call: ToolCall) -> dict[str, Any]:
    if isinstance(call.arguments, str):
        raise ToolError(f"the arguments must be a valid JSON object, not: {call.arguments[:500]}")
    return call.arguments


def _with_nudge(message: Message) -> Any:
    """Some chat templates refuse a user message after a tool's, so the nudge joins the last observation."""
    return message.content + _LAST_CALL if isinstance(message.content, str) else message.content
