"""What summary.json holds."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ipw.analysis._energy import Energy
from ipw.analysis._journal import Recording
from ipw.analysis._metrics import busy_seconds, metrics
from ipw.analysis._warnings import warnings_of
from ipw.telemetry._spans import TOKEN_COUNTS


def summarize(
    record: dict[str, Any],
    recordings: list[Recording],
    queries: pd.DataFrame,
    spans: pd.DataFrame,
    energy: Energy,
) -> dict[str, Any]:
    """Counts, metrics, totals and warnings, in plain JSON types."""
    planned = record["dataset"]["count"] * record["config"]["repeats"]
    totals = [
        *TOKEN_COUNTS,
        "lm_calls",
        "tool_calls",
        "joules",
        "lm_joules",
        "tool_joules",
        "overhead_joules",
    ]
    summary = {
        **{key: record[key] for key in ("run_id", "agent", "model")},
        "dataset": record["dataset"]["name"],
        "finished": len(queries) == planned,
        "planned": planned,
        "queries": len(queries),
        "scored": queries.correct.count(),
        "correct": queries.correct.sum(),
        "statuses": {status: (queries.status == status).sum() for status in ("ok", "error", "timeout")},
        **metrics(queries, record["energy_scope"]),
        "energy_scope": record["energy_scope"],
        **energy.facts,
        "seconds": busy_seconds(queries),
        "totals": {name: _total(queries, name) for name in totals},
        "warnings": [*warnings_of(record, queries), *energy.warnings],
    }
    return plain(summary)


def _total(queries: pd.DataFrame, name: str) -> Any:
    """Null if any query's part is unknown. A query that failed before any reply has no tokens to count."""
    counted = queries[(queries.status == "ok") | queries[name].notna()] if name in TOKEN_COUNTS else queries
    return counted[name].sum(skipna=False, min_count=1)


def plain(value: Any) -> Any:
    """`value` in JSON's types, with null for whatever is not a finite number."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value
