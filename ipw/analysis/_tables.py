"""The queries table and the spans table."""

import itertools
from collections.abc import Mapping

import pandas as pd

from ipw._records.calls import is_cut_off
from ipw._records.lines import EndLine, ScoreLine
from ipw._records.rows import QueryRow, SpanRow
from ipw._records.run import RunRecord, is_open_ended
from ipw.analysis._energy import Energy
from ipw.analysis._journal import Attempt
from ipw.analysis._unseen import (
    NO_CALLS,
    NO_MODEL,
    NO_TOKENS,
    OF_MODEL_CALLS,
    unknown_tokens,
    unmarked_calls,
    unseen_calls,
)
from ipw.store import holds_hidden

# pandas' type for each annotation of a row. Every other column is text.
_DTYPES = {float: "float64", float | None: "float64", int: "int64", int | None: "Int64", bool | None: "boolean"}


def tables(
    record: RunRecord, attempts: list[Attempt], verdicts: Mapping[int, ScoreLine], energy: Energy
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows for the attempts that count, pass by pass in the order of the questions."""
    shared: dict[str, object] = {key: record[key] for key in ("run_id", "agent", "model", "energy_scope")}
    shared |= {"dataset": record["dataset"]["name"], "energy_source": energy.facts["energy_source"]}
    # Where each attempt's spans start among the ledger's rows.
    firsts = [0, *itertools.accumulate(len(attempt.spans) for attempt in attempts)]
    counted = [(place, attempt.end) for place, attempt in enumerate(attempts) if attempt.end and attempt.counts]
    queries, spans, unseen = {}, {}, []
    unmarked = unmarked_calls(record, (span for attempt in attempts for span in attempt.spans))
    for place, end in sorted(counted, key=lambda own: (own[1]["repeat"], own[1]["position"])):
        verdict, kinds = verdicts.get(end["attempt"]), [span.kind for span in attempts[place].spans]
        unseen.append(unmarked or unseen_calls(record, end, attempts[place].spans))
        queries[place] = {
            **shared,
            **end,
            **unknown_tokens(end, attempts[place].spans, unseen[-1]),
            **({key: verdict[key] for key in ("answer", "correct", "score")} if verdict else {}),
            "lm_calls": kinds.count("lm"),
            "tool_calls": kinds.count("tool"),
            "seconds": end["end_unix"] - end["start_unix"],
            # A verdict from outside need not say which answer it took.
            "flags": _flags(end, verdict, needs_answer=not is_open_ended(record)),
        }
        for row, span in enumerate(attempts[place].spans, firsts[place]):
            spans[row] = {
                **span.metadata,
                **(NO_TOKENS if is_cut_off(span.metadata) else {}),
                "query_id": end["query_id"],
                "repeat": end["repeat"],
                "kind": span.kind,
                "name": span.name,
                "inferred": bool(span.metadata.get("inferred")),
                "start_unix": span.start_unix,
                "seconds": span.end_unix - span.start_unix,
            }
    table = _frame(queries, energy.attempts, QueryRow)
    if any(unseen):
        why = pd.Series(unseen, dtype="str")
        table.loc[why.notna() & (why != NO_MODEL), "tool_joules"] = float("nan")
        table.loc[why.isin([NO_CALLS, NO_MODEL]), OF_MODEL_CALLS] = float("nan")
        notes = table.energy_note.astype("str")
        table["energy_note"] = (notes + "; " + why).fillna(notes).fillna(why)
    return table, _frame(spans, energy.spans, SpanRow)


def _flags(end: EndLine, verdict: ScoreLine | None, *, needs_answer: bool) -> str | None:
    flags = list(dict.fromkeys(end["flags"] + ["key_hidden"] * holds_hidden(end)))
    if verdict and verdict["error"]:
        flags.append("scorer_error" if verdict["correct"] is None else "scorer_timeout")
    elif verdict and needs_answer and end["status"] == "ok" and verdict["answer"] is None:
        flags.append("no_answer_found")
    return " ".join(flags) or None


def _frame(rows: Mapping[int, Mapping[str, object]], energy: pd.DataFrame, row_type: type) -> pd.DataFrame:
    """`rows` are cells by column, under their place in `energy`. Its columns that `row_type` lacks come last."""
    annotations, columns = row_type.__annotations__, {}
    for name in dict.fromkeys([*annotations, *energy.columns]):
        if name in energy:
            columns[name] = energy[name].iloc[list(rows)].reset_index(drop=True)
            continue
        values, dtype = [row.get(name) for row in rows.values()], _DTYPES.get(annotations[name], "str")
        if dtype == "str":
            # Half of a surrogate pair is no text, and no table can hold it.
            values = [v.encode(errors="replace").decode() if isinstance(v, str) else v for v in values]
        columns[name] = pd.Series(values, dtype=dtype)
    return pd.DataFrame(columns)
