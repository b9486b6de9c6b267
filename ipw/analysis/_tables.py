"""The queries table and the spans table."""

from typing import Any

import pandas as pd

from ipw.analysis._energy import Energy
from ipw.analysis._journal import Attempt
from ipw.store._folder import RunFolder


def _typed(**names_by_type: str) -> dict[str, str]:
    return {name: kind for kind, names in names_by_type.items() for name in names.split()}


_QUERY_COLUMNS = """run_id agent model dataset query_id repeat category status stop_reason error answer expected correct
    input_tokens output_tokens cached_tokens reasoning_tokens lm_calls tool_calls start_unix seconds joules gpu_joules
    cpu_joules dram_joules lm_joules tool_joules overhead_joules joules_above_idle joules_low joules_high energy_source
    energy_scope cost_usd provider_joules_low provider_joules_high score flags question_hash attempt
    queue_seconds prefill_joules decode_joules"""
_SPAN_COLUMNS = """query_id repeat kind name start_unix seconds input_tokens output_tokens joules gpu_joules cpu_joules
    joules_low joules_high attribution cached_tokens reasoning_tokens first_token_seconds prefill_seconds
    decode_seconds error span_id queue_seconds prefill_joules decode_joules phase_source energy_note"""
# Every other column is a float.
_TYPES = _typed(
    str="""run_id agent model dataset query_id category status stop_reason error answer expected energy_source
        energy_scope flags question_hash kind name attribution phase_source energy_note""",
    int64="repeat lm_calls tool_calls attempt",
    Int64="input_tokens output_tokens cached_tokens reasoning_tokens span_id",
    boolean="correct",
)


def tables(folder: RunFolder, attempts: list[Attempt], energy: Energy) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows for the attempts that count, pass by pass in the order of the questions."""
    record = folder.record
    verdicts = latest_verdicts(folder)
    shared = {key: record[key] for key in ("run_id", "agent", "model", "energy_scope")}
    shared |= {"dataset": record["dataset"]["name"], "energy_source": energy.facts["energy_source"]}
    queries, spans = [], []
    for attempt in attempts:
        entry = attempt.entry
        verdict = verdicts.get(entry["attempt"], {})
        kinds = [span.kind for span in attempt.spans]
        queries.append(
            shared
            | entry
            | {
                "answer": verdict.get("answer"),
                "correct": verdict.get("correct"),
                "lm_calls": kinds.count("lm"),
                "tool_calls": kinds.count("tool"),
                "seconds": entry.get("end_unix", entry["start_unix"]) - entry["start_unix"],
                "score": verdict.get("score"),
                "flags": _flags(entry, verdict),
                "order": (entry["repeat"], entry["position"]) if attempt.counts else None,
            }
        )
        spans += [
            span.metadata
            | {key: queries[-1][key] for key in ("query_id", "repeat", "order")}
            | {"kind": span.kind, "name": span.name, "start_unix": span.start_unix}
            | {"seconds": span.end_unix - span.start_unix}
            for span in attempt.spans
        ]
    return _frame(queries, energy.attempts, _QUERY_COLUMNS), _frame(spans, energy.spans, _SPAN_COLUMNS)


def _flags(entry: dict[str, Any], verdict: dict[str, Any]) -> str | None:
    flags = list(entry.get("flags", ()))
    if verdict.get("error"):
        flags.append("scorer_error" if verdict["correct"] is None else "scorer_timeout")
    elif verdict and entry.get("status") == "ok" and verdict["answer"] is None:
        flags.append("no_answer_found")
    return " ".join(flags) or None


def latest_verdicts(folder: RunFolder) -> dict[int, dict[str, Any]]:
    """Each attempt's last verdict."""
    return {entry["attempt"]: entry for entry in folder.entries("scores")}


def _frame(rows: list[dict[str, Any]], energy: pd.DataFrame, names: str) -> pd.DataFrame:
    """`energy` has a row for each of `rows`. Its columns that `names` lacks come last."""
    kept = sorted((i for i, row in enumerate(rows) if row["order"]), key=lambda i: rows[i]["order"])
    columns = {}
    for name in dict.fromkeys([*names.split(), *energy.columns]):
        if name in energy:
            columns[name] = energy[name].iloc[kept].reset_index(drop=True)
        else:
            values = [rows[i].get(name) for i in kept]
            if _TYPES.get(name) == "str":
                # Half of a surrogate pair is no text, and no table can hold it.
                values = [v if v is None or v.isascii() else v.encode(errors="replace").decode() for v in values]
            columns[name] = pd.Series(values, dtype=_TYPES.get(name, "float64"))
    return pd.DataFrame(columns)
