"""What one query did, step by step, with the joules of each step."""

import json

import numpy as np

from ipw._records.rows import StepText, Story, StoryStep, Trail
from ipw.analysis._breakdowns import outcomes
from ipw.analysis._results import Results
from ipw.analysis._summary import plain
from ipw.errors import UsageError


class Steps:
    """Looks up the story of any row of a run's queries table."""

    def __init__(self, results: Results) -> None:
        queries, spans = results.queries, results.spans
        entries = {
            own.entry["attempt"]: own.end for recording in results._recordings for own in recording.attempts if own.end
        }
        self._entries = [entries[attempt] for attempt in queries.attempt.tolist()]
        self._overhead = queries.overhead_joules.to_numpy()
        self._notes = queries.energy_note.to_numpy(object, na_value=None) if len(queries) else ()
        self._places = spans.groupby(["query_id", "repeat"], sort=False).indices
        self._keys = list(zip(queries.query_id.tolist(), queries.repeat.tolist(), strict=True))
        shown = spans.columns.intersection([*StoryStep.__annotations__, "span_id"])
        self._spans = {name: spans[name].to_numpy(object, na_value=None) for name in shown}

    def of(self, row: int) -> Trail:
        """The question, the reply and each model or tool call. Text that the run does not hold is None or absent."""
        entry = self._entries[row]
        texts: dict[int, StepText] = {}
        for step in entry.get("trace") or ():
            ids = list(step["span_ids"])
            if step["action"] is not None and ids:
                given = (
                    step["input"] if isinstance(step["input"], str) else json.dumps(step["input"], ensure_ascii=False)
                )
                texts[ids.pop()] = {"input": given, "observation": step["observation"]}
            texts |= {span_id: {"thought": step["thought"]} for span_id in ids}
        return {
            "question": entry.get("question"),
            "reply": entry.get("reply"),
            "expected": entry.get("expected"),
            "error": entry["error"],
            "steps": [self._step(place, texts) for place in self._places.get(self._keys[row], ())],
            "overhead_joules": plain(self._overhead[row]),
            "energy_note": self._notes[row],
        }

    def _step(self, place: int, texts: dict[int, StepText]) -> StoryStep:
        spans = self._spans
        return {
            "kind": spans["kind"][place],
            "name": spans["name"][place],
            "seconds": spans["seconds"][place],
            "input_tokens": spans["input_tokens"][place],
            "output_tokens": spans["output_tokens"][place],
            "joules": spans["joules"][place],
            "attribution": spans["attribution"][place],
            "error": spans["error"][place],
            "queue_seconds": spans["queue_seconds"][place],
            "prefill_joules": spans["prefill_joules"][place],
            "decode_joules": spans["decode_joules"][place],
            "phase_source": spans["phase_source"][place],
            **texts.get(spans["span_id"][place], StepText()),
        }


def stories_of(results: Results, query_id: str) -> list[Story]:
    """Each repeat of one query: its row, its outcome and its steps."""
    queries = results.queries
    if not len(rows := np.flatnonzero(queries.query_id == query_id)):
        known = ", ".join(queries.query_id.unique()[:5]) or "none"
        raise UsageError(f"This run has no finished query {query_id!r}. Take an id from queries.csv (first: {known}).")
    steps, chosen = Steps(results), queries.iloc[rows]
    records = chosen.astype(object).where(chosen.notna(), None).assign(outcome=outcomes(chosen)).to_dict("records")
    return [plain(record | steps.of(int(row))) for row, record in zip(rows, records, strict=True)]
