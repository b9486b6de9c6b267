"""What one query did, step by step, with the joules of each step."""

import json
from typing import Any

import numpy as np

from ipw.analysis._breakdowns import outcomes
from ipw.analysis._results import Results
from ipw.analysis._summary import plain
from ipw.errors import UsageError

_SPAN_COLUMNS: tuple[str, ...] = (
    "kind",
    "name",
    "seconds",
    "input_tokens",
    "output_tokens",
    "joules",
    "attribution",
    "error",
)
_SPAN_COLUMNS += ("queue_seconds", "prefill_joules", "decode_joules", "phase_source")


class Steps:
    """Looks up the story of any row of a run's queries table."""

    def __init__(self, results: Results) -> None:
        queries, spans = results.queries, results.spans
        entries = {own.entry["attempt"]: own.entry for recording in results._recordings for own in recording.attempts}
        self._entries = [entries[attempt] for attempt in queries.attempt.tolist()]
        self._overhead = queries.overhead_joules.to_numpy()
        self._places = spans.groupby(["query_id", "repeat"], sort=False).indices
        self._keys = list(zip(queries.query_id.tolist(), queries.repeat.tolist(), strict=True))
        self._spans = {name: spans[name].to_numpy(object, na_value=None) for name in (*_SPAN_COLUMNS, "span_id")}

    def of(self, row: int) -> dict[str, Any]:
        """The question, the reply and each model or tool call. Text that the run does not hold is None or absent."""
        entry, texts = self._entries[row], {}
        for step in entry.get("trace") or ():
            ids = list(step["span_ids"])
            if step["action"] is not None and ids:
                given = (
                    step["input"] if isinstance(step["input"], str) else json.dumps(step["input"], ensure_ascii=False)
                )
                texts[ids.pop()] = {"input": given, "observation": step["observation"]}
            texts |= {span_id: {"thought": step["thought"]} for span_id in ids}
        steps = [
            {name: self._spans[name][place] for name in _SPAN_COLUMNS} | texts.get(self._spans["span_id"][place], {})
            for place in self._places.get(self._keys[row], ())
        ]
        return {
            **{key: entry.get(key) for key in ("question", "reply", "expected", "error")},
            "steps": steps,
            "overhead_joules": plain(self._overhead[row]),
        }


def stories_of(results: Results, query_id: str) -> list[dict[str, Any]]:
    """Each repeat of one query: its row, its outcome and its steps."""
    queries = results.queries
    if not len(rows := np.flatnonzero(queries.query_id == query_id)):
        known = ", ".join(queries.query_id.unique()[:5]) or "none"
        raise UsageError(f"This run has no finished query {query_id!r}. Take an id from queries.csv (first: {known}).")
    steps, chosen = Steps(results), queries.iloc[rows]
    records = chosen.astype(object).where(chosen.notna(), None).assign(outcome=outcomes(chosen)).to_dict("records")
    return [plain(record | steps.of(int(row))) for row, record in zip(rows, records, strict=True)]
