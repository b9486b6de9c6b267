"""What summary.json holds."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ipw.analysis._breakdowns import breakdowns
from ipw.analysis._energy import Energy
from ipw.analysis._journal import Recording
from ipw.analysis._metrics import metrics
from ipw.analysis._rows import Rows, billed, numbers
from ipw.analysis._serving import serving
from ipw.analysis._warnings import flag_counts, warnings_of
from ipw.errors import UsageError
from ipw.telemetry._spans import TOKEN_COUNTS

_JOULES_PER_KWH = 3.6e6


def summarize(
    record: dict[str, Any],
    recordings: list[Recording],
    queries: pd.DataFrame,
    spans: pd.DataFrame,
    energy: Energy,
    scorer: str,
) -> dict[str, Any]:
    """Counts, metrics, totals, breakdowns and warnings, in plain JSON types."""
    planned = record["dataset"]["count"] * record["config"]["repeats"]
    flags = flag_counts(queries)
    summary = {
        **{key: record[key] for key in ("run_id", "agent", "model")},
        "dataset": record["dataset"]["name"],
        "selection": {key: record["dataset"][key] for key in ("split", "available", "count")}
        | {"method": record["dataset"]["selection"], "seed": record["config"]["seed"]},
        "scorer": scorer,
        "finished": len(queries) == planned,
        "planned": planned,
        "queries": len(queries),
        "questions": queries.query_id.nunique(),
        "scored": queries.correct.count(),
        "correct": queries.correct.sum(),
        "statuses": {status: (queries.status == status).sum() for status in ("ok", "error", "timeout")},
        "flags": dict(sorted(flags.items())),
        "unread_attachments": flags["unread_attachment"],
        **metrics(queries, record["energy_scope"]),
        **serving(record, queries, spans, energy),
        "verification": record.get("verification"),
        "energy_scope": record["energy_scope"],
        **energy.facts,
        "seconds": Rows.of(queries).busy_seconds(),
        **{name: _cpu_seconds(recordings, name) for name in ("harness_cpu_seconds", "machine_cpu_seconds")},
        "totals": _totals(queries),
        **breakdowns(queries, spans, record["energy_scope"]),
    }
    return plain(summary | {"warnings": [*warnings_of(record, summary, queries, spans), *energy.warnings]})


def carbon(summary: dict[str, Any], grams_per_kwh: float) -> dict[str, Any]:
    """What the summary gains from a carbon intensity."""
    if not 0 <= grams_per_kwh < math.inf:
        raise UsageError("--carbon-intensity is grams of CO2e for each kWh. Give a number of 0 or more, such as 400.")
    added: dict[str, Any] = {"carbon_grams_per_kwh": grams_per_kwh}
    for per in ("query", "correct"):
        metric = summary[f"joules_per_{per}"]
        ends = {end: metric[end] and metric[end] * grams_per_kwh / _JOULES_PER_KWH for end in ("value", "low", "high")}
        added[f"co2e_grams_per_{per}"] = metric | ends
    return added


def _totals(queries: pd.DataFrame) -> dict[str, Any]:
    """A total is null if any query's part is unknown."""
    counts = {name: billed(queries, name) for name in TOKEN_COUNTS}
    counts |= {name: numbers(queries, name) for name in ("lm_calls", "tool_calls")}
    parts = ("", "lm_", "tool_", "overhead_", "prefill_", "decode_", "gpu_", "cpu_", "dram_")
    amounts = {name: numbers(queries, name) for name in (*(f"{part}joules" for part in parts), "joules_above_idle")}
    amounts |= {name: billed(queries, name) for name in ("cost_usd", "provider_joules_low", "provider_joules_high")}
    totals: dict[str, Any] = {name: plain(own.sum()) if len(own) else None for name, own in (counts | amounts).items()}
    return totals | {name: int(totals[name]) for name in counts if totals[name] is not None}


def _cpu_seconds(recordings: list[Recording], name: str) -> float | None:
    """A recording that was killed has no such figure."""
    known = [seconds for recording in recordings if (seconds := (recording.stop or {}).get(name)) is not None]
    return sum(known) if known else None


def plain(value: Any) -> Any:
    """`value` in JSON's types, with null for whatever is not a finite number."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value
