"""A gathered query as the lines that `ipw run` would have written for it."""

import itertools
from collections.abc import Iterator
from typing import Any

from ipw._records.blame import blame_of
from ipw._records.calls import lacks_counts
from ipw._records.heard import ReplyLine
from ipw._records.lines import Bill, EndLine, EventRecord, Interrupted, Interruption, Place, ScoreLine, TraceStep
from ipw.agents import Awaited, answered
from ipw.runs._attempt import _digest
from ipw.runs._record.conversations import Turn
from ipw.runs._record.queries import Query, Verdict
from ipw.telemetry import total_tokens

_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")


def end_line(query: Query, place: Place, interrupted: Interruption | None) -> EndLine:
    """For a query whose calls have all ended."""
    (start, end), result = query.times, query.result
    spans, calls = _Spans(), list(_calls(query))
    for turn, reply, facts, _ in calls:
        span_id = spans.add("lm_inference", turn.request["unix"], turn.end_unix, facts)
        spans.step(
            span_id, turn.end_unix - turn.request["unix"], "\n".join(filter(None, [reply["thinking"], reply["text"]]))
        )
        if not (result and result["tools"]):
            _infer_tools(turn, reply, spans)
    for tool in result["tools"] if result else ():
        facts = {"tool": tool["name"]} | ({"error": tool["error"]} if tool["error"] else {})
        span_id = spans.add("tool_call", tool["start_unix"], tool["end_unix"], facts)
        spans.step(span_id, tool["end_unix"] - tool["start_unix"], "", tool["name"], tool["input"], tool["observation"])
    last = calls[-1][1] if calls else None
    # A harness knows how its sample ended. Elsewhere the last call says, and its words are the plainer.
    error = (calls[-1][0].error if calls and (query.error or not result) else None) or query.error
    is_late = bool(result and result["limit"] in ("time", "working"))
    apart: Interrupted = {"interrupted": interrupted} if interrupted else {}
    return {
        "type": "end",
        **place,
        **apart,
        "start_unix": start,
        "end_unix": end,
        "question": query.question,
        "question_hash": _digest(query.identity or query.question, query.expected),
        "category": query.task,
        "expected": query.expected,
        "status": "error" if error else "timeout" if is_late else "ok",
        "stop_reason": None if error or is_late else "truncated" if last and last["truncated"] else "answered",
        "error": error or ("The sample ran past its harness's time limit." if is_late else None),
        "reply": result["reply"] if result else last["text"] if last and "share" not in calls[-1][2] else "",
        "flags": _flags(query),
        **total_tokens(facts for _, _, facts, _ in calls),
        **_bill([(reply, share) for _, reply, _, share in calls]),
        "events": sorted(spans.events, key=lambda event: event[1]),
        "trace": spans.trace,
    }


def score_line(place: Place, verdict: Verdict) -> ScoreLine:
    """Only full marks are correct."""
    return {
        "attempt": place["attempt"],
        "query_id": place["query_id"],
        "repeat": place["repeat"],
        "scorer": verdict.scorer,
        "answer": verdict.answer,
        "correct": verdict.score >= 1,
        "error": None,
        "score": verdict.score,
    }


class _Spans:
    def __init__(self) -> None:
        self.events: list[EventRecord] = []
        self.trace: list[TraceStep] = []

    def add(self, kind: str, start: float, end: float, facts: dict[str, Any]) -> int:
        span_id = len(self.events) // 2 + 1
        names = {name: facts[name] for name in ("model", "tool") if name in facts} | {"span_id": span_id}
        self.events += [(f"{kind}_start", start, names), (f"{kind}_end", max(start, end), facts | names)]
        return span_id

    def step(
        self,
        span_id: int,
        seconds: float,
        thought: str,
        tool: str | None = None,
        given: object = None,
        seen: str | None = None,
    ) -> None:
        words = {"thought": thought, "action": tool, "input": given, "observation": seen, "answer": None}
        self.trace.append({**words, "seconds": seconds, "span_ids": [span_id]})  # type: ignore[typeddict-item]


def _calls(query: Query) -> Iterator[tuple[Turn, ReplyLine, dict[str, Any], float]]:
    """Each call once, with the query's share of it, which is that of its prompts' lengths."""
    for number, group in itertools.groupby(query.turns, key=lambda turn: turn.request["call"]):
        turns = list(group)
        reply, prompts, own = turns[0].reply, turns[0].request["prompts"], {id(turn.prompt) for turn in turns}
        assert reply
        facts, share = dict(reply["facts"]), 1.0
        if len(turns) < len(prompts):
            edges = [0, *itertools.accumulate(max(prompt["length"], 1) for prompt in prompts)]
            parts = [edges[at : at + 2] for at, prompt in enumerate(prompts) if id(prompt) in own]
            share = sum(high - low for low, high in parts) / edges[-1]
            # Rounded at the edges, so that the parts add up to the server's count.
            for name in _COUNTS:
                if (count := facts.get(name)) is not None:
                    facts[name] = sum(count * high // edges[-1] - count * low // edges[-1] for low, high in parts)
            facts |= {"shared_call": number, "share": share}
        yield turns[0], reply, facts, share


def _infer_tools(turn: Turn, reply: ReplyLine, spans: _Spans) -> None:
    """From a reply that asks for tools to the request that brings their results."""
    if turn.error or not turn.next:
        return
    request, tools = turn.next.request, reply["tools"]
    awaited = [Awaited(own["id"], own["name"], own["offered"], turn.end_unix, at) for at, own in enumerate(tools)]
    found = answered(awaited, request["results"], request["result_tools"].items())
    for call, result in sorted(found, key=lambda pair: pair[0].place):
        facts = {"tool": call.name, "inferred": True} | ({"error": call.error} if call.error else {})
        span_id = spans.add("tool_call", turn.end_unix, request["unix"], facts)
        spans.step(span_id, request["unix"] - turn.end_unix, "", call.name, tools[call.place]["input"], result)


def _flags(query: Query) -> list[str]:
    flags = {flag for turn in query.turns if turn.reply for flag in turn.reply["flags"]}
    flags |= {"retried" for turn in query.turns if turn.error and turn.next}
    flags |= {"server_fault" for turn in query.turns if blame_of(turn.error) in ("server", "either")}
    return sorted(flags if query.turns else {"no_model_call"})


def _bill(replies: list[tuple[ReplyLine, float]]) -> Bill:
    """Dollars as far as the tokens are known, unless a model has no price; the provider's joules only if all are."""
    if any(not (reply["bill"] or lacks_counts(reply["facts"])) for reply, _ in replies):
        return {}
    total: Any = {}
    for reply, share in replies:
        amounts: Any = reply["bill"]
        for name, amount in amounts.items():
            if name == "cost_usd" or all(name in other["bill"] for other, _ in replies):
                total[name] = total.get(name, 0) + amount * share
    return total
