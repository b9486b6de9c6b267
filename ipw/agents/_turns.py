"""One of Agno's loops over a model, observed: a span for each call, and the steps of the trace."""

import copy
import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, Self, Unpack

from agno.models.base import Model
from agno.models.message import Message
from agno.models.response import ModelResponse
from agno.tools import Function, FunctionCall

from ipw._agno_private import SENT_BACK
from ipw._settings.agent import AgentSettings
from ipw.agents._asked import ToolCall
from ipw.agents._call import Reply, call_model
from ipw.agents._completion import Request
from ipw.agents._episode import Episode
from ipw.agents._guard import Guard
from ipw.agents._result import Step, StopReason
from ipw.agents._tool_call import ObservedCall
from ipw.agents._watch import Prompts, has_unparsed_call
from ipw.tools import in_a_thread


@dataclass(frozen=True, slots=True)
class Limits:
    """The settings of these names."""

    max_iterations: int
    max_retries: int
    max_tool_chars: int
    stream: bool

    @classmethod
    def of(cls, settings: AgentSettings) -> Self:
        """From the agent's settings."""
        return cls(settings.max_iterations, settings.max_retries, settings.max_tool_chars, settings.stream)


@dataclass(frozen=True, slots=True)
class Turn:
    """A reply, read. `text` is what the history keeps of it, and `calls` are those to carry out."""

    reply: Reply
    text: str
    thought: str
    answer: str
    calls: list[ToolCall]


@dataclass
class Turns:
    """Agno decides what is sent and what is run. Only its loop is given an end, which `tool_call_limit` is not."""

    model: Model
    episode: Episode
    guard: Guard
    limits: Limits
    tools: list[object]
    # False for a loop that serves the agent on the side, such as a parser's or a memory manager's.
    answers: bool = True

    def __post_init__(self) -> None:
        self.stop_reason: StopReason = "answered"
        self.reply = self.answer = ""
        # The last model call, until a step has shown it.
        self.unshown = Step("")
        self._calls: list[ToolCall] = []
        # For each turn that called tools, the steps that came of it.
        self._rounds: list[list[Step]] = []
        self._shown_results: list[str] = []
        self._prompts = Prompts()

    def observed_model(self) -> Model:
        """A copy of the model that reports here, and neither retries a call nor answers it from a cache."""
        model: Any = copy.copy(self.model)
        model.retries, model.cache_response = 0, False
        model.invoke = self.invoke
        model.ainvoke = lambda **request: in_a_thread(functools.partial(self.invoke, **request))
        model.get_function_calls_to_run = self._calls_to_run
        model.create_function_call_result = self._result_of
        return model

    def finish(self, whole: ModelResponse) -> ModelResponse:
        """Agno joins the text of all turns. The answer is the last, or the result of a tool that ended the loop."""
        if self._shown_results:
            self.reply = self.answer = "\n".join(self._shown_results)
        whole.content = self.answer
        return whole

    def invoke(self, **request: Unpack[Request]) -> ModelResponse:
        """Make the call that Agno asks for."""
        with self.guard.watching():
            forced = self._reason_to_stop()
            turn = self._take_turn(request, last=bool(forced))
            reply, self._calls, self._shown_results = turn.reply, [] if forced else turn.calls, []
            self._rounds += [[]] if self._calls else []
            self.reply, self.answer = reply.said.text, turn.answer
            self.stop_reason = "truncated" if reply.truncated else forced or "answered"
            aside = "" if self.answers or self._calls else turn.answer
            thought = "\n".join(filter(None, [reply.said.thinking, turn.thought, aside]))
            self.unshown = Step(thought, seconds=reply.seconds, span_ids=(reply.span_id,))
            if not (self.answers or self._calls):
                self.episode.add_step(self.unshown)
        response = reply.response
        response.content, response.reasoning_content = turn.text, reply.said.thinking or None
        if self._calls and reply.said.sent_back:
            response.provider_data = {**(response.provider_data or {}), SENT_BACK: reply.said.sent_back}
        response.tool_calls = [call.for_history() for call in self._calls]
        return response

    def _reason_to_stop(self) -> StopReason | None:
        return "max_iterations" if len(self._rounds) >= self.limits.max_iterations else None

    def _take_turn(self, request: Request, *, last: bool) -> Turn:
        reply = self._call(without_tools(request) if last else request)
        return self._native_turn(reply)

    def _native_turn(self, reply: Reply) -> Turn:
        said = reply.said
        if has_unparsed_call(said, has_tools=bool(self.tools)):
            self.episode.flags.add("unparsed_tool_call")
        return Turn(reply, said.text, said.text if said.calls else "", said.text, said.calls)

    def _call(self, request: Request, stop: str | None = None) -> Reply:
        on_token = self.episode.on_token if self.answers else None
        stream, retries = self.limits.stream or on_token is not None, self.limits.max_retries
        reply = call_model(
            self.model, request, self.episode, stream=stream, on_token=on_token, stop=stop, max_retries=retries
        )
        compressed = request.get("compress_tool_results", False)
        sent = [
            {"role": own.role, "content": own.get_content(compressed), "reasoning": own.reasoning_content}
            for own in request["messages"]
        ]
        if self._prompts.was_cut(sent, (request.get("tools"), request.get("tool_choice")), reply.usage):
            self.episode.flags.add("prompt_truncated")
        return reply

    def _calls_to_run(
        self, assistant_message: Message, messages: list[Message], functions: dict[str, Function] | None = None
    ) -> list[FunctionCall]:
        asked = {call.id: call for call in self._calls}
        as_written = Message(role="assistant", tool_calls=[call.as_written() for call in self._calls])
        # A mistaken call is the model's fault, and it is told.
        with self.guard.listening(keep=False):
            chosen = self.model.get_function_calls_to_run(as_written, messages, functions)
        return [self._observed(call.function, call.arguments, asked[str(call.call_id)]) for call in chosen]

    def _observed(self, function: Function, arguments: dict[str, Any] | None, asked: ToolCall) -> ObservedCall:
        if function.cache_results:
            self.episode.flags.add("tool_cache")
        return ObservedCall(
            function=function,
            arguments=arguments,
            call_id=asked.id,
            asked=asked,
            episode=self.episode,
            guard=self.guard,
        )

    def _result_of(self, call: ObservedCall, **outcome: Any) -> Message:
        """Agno asks for each result's message in the order of the calls, also where they ran side by side."""
        message = self.model.create_function_call_result(call, **outcome)
        with self.guard.watching():
            text, observation = self._read_result(call, message)
            if call.function.show_result and not message.tool_call_error:
                self._shown_results.append(text)
            before, self.unshown = self.unshown, Step("")
            step = dataclasses.replace(
                before,
                action=call.asked.name,
                input=call.asked.arguments,
                observation=observation,
                seconds=before.seconds + call.span.seconds,
                span_ids=(*before.span_ids, call.span.id),
            )
            self._rounds[-1].append(step)
            self.episode.add_step(step)
        return message

    def _read_result(self, call: ObservedCall, message: Message) -> tuple[str, str]:
        """The whole result, and what the trace keeps of it."""
        text = message.get_content_string()
        return text, call.hiding_keys(text)[: self.limits.max_tool_chars]


def without_tools(request: Request) -> Request:
    """The request for a reply in words."""
    return {**request, "tools": None, "tool_choice": None}
