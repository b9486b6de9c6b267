"""A run as OpenTelemetry spans, by the conventions for generative AI. They hold no question and no answer."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from ipw._records.run import RunRecord
from ipw.analysis import Results, plain

_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}
# These columns, and all with `joules` in their name, become attributes under `ipw.`.
_COLUMNS = {
    *("query_id", "repeat", "category", "status", "correct", "flags", "cost_usd"),
    *("attribution", "phase_source", "queue_seconds", "energy_note", "inferred"),
}
# A row of a table, in which only what is known has a key.
_Row = Mapping[str, Any]


def spans_of(run: Results) -> Iterator[ReadableSpan]:
    """A trace for each query, whose root has a child for each call. The ids are the same in every export."""
    record, summary = run.record, run.summary
    resource = Resource({"service.name": "ipw", "ipw.run_id": record["run_id"], "ipw.dataset": summary["dataset"]})
    scope = InstrumentationScope("ipw", record["versions"]["ipw"])
    # A backend shows a span without its resource, and no figure may be seen without these.
    basis = {"ipw.energy_source": summary["energy_source"], "ipw.energy_scope": summary["energy_scope"]}

    def span(row: _Row, place: int | None, name: str, attributes: _Row) -> ReadableSpan:
        query = record["run_id"], row.get("query_id"), row.get("repeat")
        root, own = (
            SpanContext(_id(query, 16), _id((query, at), 8), False, TraceFlags(TraceFlags.SAMPLED))
            for at in (None, place)
        )
        # An error's words may quote a question.
        error = "timeout" if row.get("status") == "timeout" else "_OTHER" if "error" in row else None
        attributes = {
            **attributes,
            **{attribute: row.get(column) for column, attribute in _USAGE.items()},
            **{f"ipw.{column}": value for column, value in row.items() if column in _COLUMNS or "joules" in column},
            **basis,
            "error.type": error,
        }
        start = round(row["start_unix"] * 1e9)
        return ReadableSpan(
            name,
            context=own,
            parent=None if place is None else root,
            resource=resource,
            attributes={key: value for key, value in attributes.items() if value is not None},
            kind=SpanKind.CLIENT if row.get("kind") == "lm" else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if error else StatusCode.UNSET),
            start_time=start,
            end_time=start + round(row["seconds"] * 1e9),
            instrumentation_scope=scope,
        )

    for row in map(_known, run.queries.to_dict("records")):
        yield span(row, None, *_of_query(row, record, summary["model"]))
    for place, row in enumerate(map(_known, run.spans.to_dict("records"))):
        yield span(row, place, *_of_call(row, record))


def _of_query(row: _Row, record: RunRecord, model: str) -> tuple[str, _Row]:
    score = row.get("score", row.get("correct"))
    return f"invoke_agent {record['agent']}", {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": record["agent"],
        "gen_ai.provider.name": _provider(record),
        "gen_ai.request.model": model,
        "gen_ai.evaluation.score.value": None if score is None else float(score),
    }


def _of_call(row: _Row, record: RunRecord) -> tuple[str, _Row]:
    name = row["name"]
    if row["kind"] == "lm":
        model = {"gen_ai.provider.name": _provider(record), "gen_ai.request.model": name}
        return f"chat {name}", {"gen_ai.operation.name": "chat", **model}
    if row["kind"] == "tool":
        return f"execute_tool {name}", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return name, {}


def _provider(record: RunRecord) -> str:
    return (record["price"]["provider"] if record["price"] else record["server"]["software"] or "unknown").lower()


def _known(row: _Row) -> _Row:
    return {column: value for column, value in plain(row).items() if value is not None}


def _id(of: object, size: int) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(of).encode()).digest()[:size])
