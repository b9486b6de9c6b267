"""The headline metrics."""

from typing import Any

import numpy as np
import pandas as pd


def metrics(queries: pd.DataFrame, scope: str) -> dict[str, dict[str, Any]]:
    """Each metric as `{value, low, high}`, with a `reason` where the value is null."""
    scored = queries[queries.correct.notna()]
    correct, joules = int(scored.correct.sum()), scored.joules.sum(skipna=False)
    no_truth = "No query has a known answer." if scored.empty else None
    no_energy = None
    if scope == "client":
        no_energy = "The model runs on another machine, so these joules are the client's alone."
    elif queries.empty or queries.joules.isna().any() or not queries.joules.sum():
        no_energy = "Readings are missing for some queries." if len(queries) else "No query has finished."
    none_right = None if correct else "No answer is correct."
    left_out = {"left_out": len(queries) - len(scored)}
    accuracy = correct / max(len(scored), 1)
    joules = joules or np.nan
    return {
        "accuracy": _metric(accuracy, no_truth),
        "joules_per_query": _metric(queries.joules.mean(), no_energy),
        "joules_per_correct": _metric(joules / max(correct, 1), no_truth or no_energy or none_right) | left_out,
        "intelligence_per_joule": _metric(correct / joules, no_truth or no_energy) | left_out,
        "intelligence_per_watt": _metric(accuracy * busy_seconds(scored) / joules, no_truth or no_energy) | left_out,
    }


def busy_seconds(queries: pd.DataFrame) -> float:
    """Seconds in which at least one of `queries` ran."""
    ordered = queries.sort_values("start_unix")
    start, reach = (
        ordered.start_unix.to_numpy(),
        np.maximum.accumulate((ordered.start_unix + ordered.seconds).to_numpy()),
    )
    return float((reach - np.maximum(start, np.r_[-np.inf, reach][:-1])).sum())


def _metric(value: float, reason: str | None) -> dict[str, Any]:
    return {"value": None if reason else value, "low": None, "high": None} | ({"reason": reason} if reason else {})
