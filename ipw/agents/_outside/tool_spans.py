"""Infer an agent's tool calls: each lasts from the reply that asks for it to the request that brings its result."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ipw.agents._asked import ToolCall
from ipw.agents._episode import Episode
from ipw.agents._json import Json, at, objects
from ipw.agents._outside.wire import last_turn, tool_results
from ipw.telemetry import OpenSpan, now

KEPT_RESULT_CHARACTERS = 20_000


@dataclass(frozen=True, slots=True)
class Awaited:
    """A tool call that a reply asked for."""

    id: str
    name: str
    offered: bool
    since_unix: float
    # Its place among the steps, or the calls, that its owner keeps.
    place: int

    @property
    def error(self) -> str | None:
        """The only failure of a tool that the proxy can see."""
        return None if self.offered else "The request offered no such tool."


def id_of(call: ToolCall) -> str:
    """The id under which its result comes back."""
    return str(call.extra.get("call_id", call.id))


def is_offered(name: str, request: Json) -> bool:
    """A request that lists no tools may have them in its prompt."""
    offered = [at(tool, "function.name") or tool.get("name") for tool in objects(request.get("tools"))]
    return not offered or name in offered


def answered(
    awaited: list[Awaited], results: Mapping[str, str], names: Iterable[tuple[str, object]]
) -> Iterator[tuple[Awaited, str]]:
    """Take each call that has a result out of `awaited`. The others are from `tool_results` and `last_turn`."""
    left = dict(results)
    # Some servers give the same ids in every turn, so the latest call has the first claim.
    for call in awaited[::-1]:
        if call.id in left:
            awaited.remove(call)
            yield call, left.pop(call.id)
    # Ollama may give no ids, and its clients then make up their own, or send the results in the calls' order.
    for result_id, name in names:
        named = [call for call in awaited if call.name == name]
        if named and result_id in left:
            awaited.remove(latest := next(call for call in named if call.since_unix == named[-1].since_unix))
            yield latest, left.pop(result_id)


class ToolSpans:
    """The tool calls of one query whose results have not come yet."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._awaited: list[Awaited] = []

    def expect(self, call: ToolCall, request: Json, since_unix: float) -> None:
        """The reply to `request` asks for `call`, which is the episode's next step."""
        offered = is_offered(call.name, request)
        self._awaited.append(Awaited(id_of(call), call.name, offered, since_unix, len(self._episode.steps)))

    def collect(self, request: Json) -> None:
        """End each call whose result `request` brings."""
        if not self._awaited:
            return
        arrived = now()
        for call, result in answered(self._awaited, tool_results(request), last_turn(request)):
            span = OpenSpan(self._episode.recorder, "tool", {"tool": call.name, "inferred": True})
            span.record(call.since_unix, arrived, call.error)
            step = self._episode.steps[call.place]
            self._episode.steps[call.place] = dataclasses.replace(
                step,
                observation=result[:KEPT_RESULT_CHARACTERS],
                seconds=step.seconds + span.seconds,
                span_ids=(*step.span_ids, span.id),
            )
