"""What one query did, step by step, with the joules of each step."""

import json
from typing import Any

from ipw.analysis._results import Results
from ipw.analysis._summary import plain

_SPAN_COLUMNS = ("kind", "name", "seconds", "input_tokens", "output_tokens", "joules", "attribution", "error")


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
