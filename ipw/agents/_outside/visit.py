"""What an agent did during one query, as far as its calls through the proxy show."""

import dataclasses

from ipw.agents._episode import Episode
from ipw.agents._json import Json
from ipw.agents._markers import split_thinking
from ipw.agents._outside.tool_spans import ToolSpans
from ipw.agents._outside.wire import Exchange
from ipw.agents._result import AgentRunResult, Step
from ipw.agents._watch import Prompts, has_unparsed_call
from ipw.errors import IpwError, ModelError
from ipw.telemetry import OpenSpan, now


class Visit:
    """The proxy tells it of each call; the agent's thread asks it for the outcome."""

    def __init__(self, episode: Episode, *, as_asked: bool = False) -> None:
        self.episode = episode
        # Whether its requests are changed in nothing but the model's name and the asking for usage.
        self.as_asked = as_asked
        self.calls_made = 0
        # Why the last call could not reach the server, if it could not.
        self.unreachable: str | None = None
        # Whether the last reply was cut at its cap.
        self.truncated = False
        self._any_reply = False
        self._text, self._failure = "", ""
        self._prompts = Prompts()
        self._tools = ToolSpans(episode)

    def note_request(self, request: Json) -> None:
        """Count the call, and end the tool calls whose results it carries."""
        self.calls_made += 1
        self.unreachable = None
        self._tools.collect(request)

    def note_reply(self, exchange: Exchange, span: OpenSpan) -> None:
        """Add a step for the reply, or one for each tool that it calls."""
        ended_unix = now()
        if self._prompts.was_cut(*exchange.prompt(), span.results):
            self.episode.flags.add("prompt_truncated")
        if not exchange.writes:
            return
        self._any_reply = True
        said, self.truncated = exchange.reader.said(), exchange.reader.is_truncated(span.results)
        broken = None if exchange.finished else self.unreachable
        self._text, self._failure = said.text, exchange.reader.failure or broken or ""
        if has_unparsed_call(said, has_tools=bool(exchange.sent.get("tools"))):
            self.episode.flags.add("unparsed_tool_call")
        step = Step("\n".join(filter(None, [said.thinking, said.text])), seconds=span.seconds, span_ids=(span.id,))
        if not said.calls:
            self.episode.add_step(step)
        for call in said.calls:
            self._tools.expect(call, exchange.sent, ended_unix)
            self.episode.add_step(dataclasses.replace(step, action=call.name, input=call.arguments))
            step = Step("")

    def answered(self, reply: str) -> AgentRunResult:
        """The result of an agent that ended well."""
        if self.unreachable and not self._any_reply:
            # The agent hid the failure, and its apology would be scored as the model's answer.
            raise ModelError(self.unreachable, unreachable=True)
        if not self.calls_made:
            self.episode.flags.add("no_model_call")
        reply = split_thinking(reply)[1]
        if self._failure and reply in self._text:
            # It has handed on a reply that the server did not finish.
            raise ModelError(self._failure, unreachable=bool(self.unreachable))
        reply += "\n" * self._text.endswith(f"{reply}\n")
        self.episode.add_step(Step("", answer=reply))
        return AgentRunResult(reply, reply=reply, stop_reason="truncated" if self.truncated else "answered")

    def failed(self, message: str) -> IpwError:
        """The error of an agent that ended badly."""
        return ModelError(f"{self.unreachable}\n{message}", unreachable=True) if self.unreachable else IpwError(message)
