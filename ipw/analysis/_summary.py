"""What summary.json holds."""

import itertools
import math
from collections import Counter
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ipw._records.note import Note, warned
from ipw._records.run import RunRecord, is_open_ended
from ipw._records.summary import Carbon, Electricity, Metrics, Replaced, Summary, Totals
from ipw.analysis._attempts import attempt_warnings, unclaimed_of
from ipw.analysis._breakdowns import breakdowns
from ipw.analysis._energy import Energy
from ipw.analysis._held_back import held_back
from ipw.analysis._journal import Recording
from ipw.analysis._metrics import JOULES_PER_KWH, metrics, scaled
from ipw.analysis._rows import Rows, billed, numbers
from ipw.analysis._serving import serving
from ipw.analysis._start_up import start_up_warnings
from ipw.analysis._unseen import unseen_reasons
from ipw.analysis._warnings import flag_counts, for_own_program, warnings_of
from ipw.errors import UsageError

_NOT_GATHERED = Note(
    "calls_not_gathered",
    "The recording is still going on, or was killed, so its calls are not yet sorted into queries.",
    "Once it has ended, ipw report does that.",
)

_Value = TypeVar("_Value")


def summarize(
    record: RunRecord,
    recordings: list[Recording],
    queries: pd.DataFrame,
    spans: pd.DataFrame,
    energy: Energy,
    scorer: str,
    replaced: Replaced | None = None,
) -> Summary:
    """Counts, metrics, totals, breakdowns and warnings, in plain JSON types."""
    dataset, scope, flags = record["dataset"], record["energy_scope"], flag_counts(queries)
    statuses, count = Counter(queries.status), dataset["count"]
    if count is None:
        count, planned = queries.query_id.nunique(), len(queries)
        finished = bool(recordings and recordings[-1].stop)
    else:
        planned = count * record["config"]["repeats"]
        finished = len(queries) == planned
    # A recording that was killed has no stop line.
    stops = [recording.stop for recording in recordings if recording.stop]
    totals, attempts = _totals(queries), [attempt for recording in recordings for attempt in recording.attempts]
    summary: Summary = {
        "run_id": record["run_id"],
        "agent": record["agent"],
        "model": record["model"],
        "dataset": dataset["name"],
        "selection": {
            "split": dataset["split"],
            "available": dataset["available"] or count,
            "count": count,
            "method": dataset["selection"],
            "seed": record["config"]["seed"],
        },
        "scorer": scorer,
        "finished": finished,
        "planned": planned,
        "queries": len(queries),
        "questions": queries.query_id.nunique(),
        "scored": queries.correct.count(),
        "correct": queries.correct.sum(),
        "statuses": {"ok": statuses["ok"], "error": statuses["error"], "timeout": statuses["timeout"]},
        "flags": dict(sorted(flags.items())),
        "unread_attachments": flags["unread_attachment"],
        "replaced": replaced,
        "outside_queries": unclaimed_of(attempts, energy),
        **metrics(queries, scope),
        **serving(queries, spans, energy, scope, record["server"]["software"], record["agent_facts"].get("kind")),
        "verification": record.get("verification"),
        "energy_scope": scope,
        **energy.facts,
        "seconds": Rows.of(queries).busy_seconds(),
        "harness_cpu_seconds": sum(stop["harness_cpu_seconds"] for stop in stops) if stops else None,
        "machine_cpu_seconds": sum(stop["machine_cpu_seconds"] for stop in stops) if stops else None,
        "totals": totals,
        "cost_is_lower_bound": totals["cost_usd"] is not None and queries.token_note.count() > 0,
        **breakdowns(queries, spans, scope),
        **warned([]),
        **Carbon(),
        **Electricity(),
    }
    if record["config"].get("keep_models") and summary["by_model"]:
        # The run's own model may never have been called.
        summary["model"] = " + ".join(sorted(row["model"] for row in summary["by_model"]))
    notes_on_energy = " ".join(set(queries.energy_note.dropna())) if len(queries) else ""
    summary["energy_reasons"] = summary["energy_reasons"] | unseen_reasons(notes_on_energy)
    # The embedded engine starts cold, so in one pass it can cache only the instructions, at this run's own cost.
    starts_cold = "threads" in record["server"] and record["config"]["repeats"] == 1
    notes = warnings_of(
        summary, queries, spans, energy.phase_notes, starts_cold=starts_cold, is_open_ended=is_open_ended(record)
    )
    notes = itertools.chain(notes, start_up_warnings(record, queries, spans))
    of_dataset = (Note(**own) for own in dataset.get("warning_records", []))
    if record["agent_facts"].get("kind") == "record" and "queries_from" not in dataset:
        notes = iter([_NOT_GATHERED])
    of_attempts = attempt_warnings(attempts, replaced, summary["outside_queries"])
    every = [*of_dataset, *of_attempts, *notes, *held_back(record, recordings), *energy.warnings]
    summary = {**summary, **warned(map(for_own_program, every) if is_open_ended(record) else every)}
    return plain(summary)


def carbon(figures: Metrics, grams_per_kwh: float) -> Carbon:
    """What the summary gains from a carbon intensity."""
    if not 0 <= grams_per_kwh < math.inf:
        raise UsageError("--carbon-intensity is grams of CO2e for each kWh. Give a number of 0 or more, such as 400.")
    return {
        "carbon_grams_per_kwh": grams_per_kwh,
        "co2e_grams_per_query": scaled(figures["joules_per_query"], grams_per_kwh / JOULES_PER_KWH),
        "co2e_grams_per_correct": scaled(figures["joules_per_correct"], grams_per_kwh / JOULES_PER_KWH),
    }


def _totals(queries: pd.DataFrame) -> Totals:
    def total(column: np.ndarray) -> float | None:
        return plain(column.sum()) if len(column) else None

    def count(column: np.ndarray) -> int | None:
        return None if (found := total(column)) is None else int(found)

    return {
        "input_tokens": count(billed(queries, "input_tokens")),
        "output_tokens": count(billed(queries, "output_tokens")),
        "cached_tokens": count(billed(queries, "cached_tokens")),
        "reasoning_tokens": count(billed(queries, "reasoning_tokens")),
        "lm_calls": count(numbers(queries, "lm_calls")),
        "tool_calls": count(numbers(queries, "tool_calls")),
        "joules": total(numbers(queries, "joules")),
        "lm_joules": total(numbers(queries, "lm_joules")),
        "tool_joules": total(numbers(queries, "tool_joules")),
        "overhead_joules": total(numbers(queries, "overhead_joules")),
        "prefill_joules": total(numbers(queries, "prefill_joules")),
        "decode_joules": total(numbers(queries, "decode_joules")),
        "gpu_joules": total(numbers(queries, "gpu_joules")),
        "cpu_joules": total(numbers(queries, "cpu_joules")),
        "dram_joules": total(numbers(queries, "dram_joules")),
        "machine_joules": total(numbers(queries, "machine_joules")),
        "joules_above_idle": total(numbers(queries, "joules_above_idle")),
        "cost_usd": total(billed(queries, "cost_usd")),
        "provider_joules_low": total(billed(queries, "provider_joules_low")),
        "provider_joules_high": total(billed(queries, "provider_joules_high")),
    }


def plain(value: _Value) -> _Value:
    """`value` in JSON's types, with null for whatever is not a finite number."""
    own: Any = value.item() if isinstance(value, np.generic) else value
    if isinstance(own, dict):
        own = {str(key): plain(item) for key, item in own.items()}
    elif isinstance(own, list | tuple):
        own = [plain(item) for item in own]
    elif own is pd.NA or (isinstance(own, float) and not math.isfinite(own)):
        own = None
    return own
