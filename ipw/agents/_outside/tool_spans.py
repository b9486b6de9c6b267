"""Infer an agent's tool calls: each lasts from the reply that asks for it to the request that brings its result."""

import dataclasses
from dataclasses import dataclass

from ipw.agents._asked import ToolCall
from ipw.agents._episode import Episode
from ipw.agents._json import Json, at, objects
from ipw.agents._outside.wire import last_turn, tool_results
from ipw.telemetry import OpenSpan, now

_KEPT_OBSERVATION_CHARACTERS = 20_000


@dataclass(frozen=True, slots=True)
class _Awaited:
    id: str
    name: str
    # The place of its step in the episode.
    step: int
    since_unix: float
    error: str | None


class ToolSpans:
    """The tool calls of one query whose results have not come yet."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._awaited: list[_Awaited] = []

    def expect(self, call: ToolCall, request: Json, since_unix: float) -> None:
        """The reply to `request` asks for `call`, which is the episode's next step."""
        offered = [at(tool, "function.name") or tool.get("name") for tool in objects(request.get("tools"))]
        error = "The request offered no such tool." if offered and call.name not in offered else None
        call_id = str(call.extra.get("call_id", call.id))
        self._awaited.append(_Awaited(call_id, call.name, len(self._episode.steps), since_unix, error))

    def collect(self, request: Json) -> None:
        """End each call whose result `request` brings."""
        if not self._awaited:
            return
        arrived, results = now(), tool_results(request)
        # Some servers give the same ids in every turn, so the latest call has the first claim.
        for call in self._awaited[::-1]:
            if call.id in results:
                self._end(call, results.pop(call.id), arrived)
        # Ollama may give no ids, and its clients then make up their own, or send the results in the calls' order.
        for result_id, name in last_turn(request):
            named = [call for call in self._awaited if call.name == name]
            if named and result_id in results:
                latest = next(call for call in named if call.since_unix == named[-1].since_unix)
                self._end(latest, results.pop(result_id), arrived)

    def _end(self, call: _Awaited, result: str, arrived_unix: float) -> None:
        self._awaited.remove(call)
        span = OpenSpan(self._episode.recorder, "tool", {"tool": call.name, "inferred": True})
        span.record(call.since_unix, arrived_unix, call.error)
        step = self._episode.steps[call.step]
        self._episode.steps[call.step] = dataclasses.replace(
            step,
            observation=result[:_KEPT_OBSERVATION_CHARACTERS],
            seconds=step.seconds + span.seconds,
            span_ids=(*step.span_ids, span.id),
        )
