"""The headline metrics, each as `{value, low, high}` with a `reason` wherever one of those is null."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ipw.analysis._intervals import Estimate, proportion, quotient, rate, wilson
from ipw.analysis._rows import Rows

Metric = dict[str, Any]
CLIENT_ONLY = "The model runs on another machine, so these joules are the client's alone."
_NO_TRUTH = "No query was scored: none has a known answer, or the scorer failed."
_NO_QUERY = "No query has finished."


def metrics(queries: pd.DataFrame, scope: str) -> dict[str, Metric]:
    """Every metric of a run."""
    rows = Rows.of(queries)
    scored, no_energy = rows.scored(), why_no_joules(rows, scope)
    left_out = {"left_out": len(rows) - len(scored)}
    unscored = None if len(scored) else _NO_TRUTH
    if no_efficiency := unscored or no_energy or why_no_joules(scored, scope):
        per_joule = per_watt = unknown(no_efficiency)
    else:
        # Queries that overlap share their seconds, so that the sum is the time in which any of them ran.
        seconds = scored.seconds * busy_seconds(queries[queries.correct.notna()]) / scored.seconds.sum()
        watts = rate(scored.by_question(scored.joules), scored.by_question(seconds))
        per_joule = _metric(_per_correct(scored, scored.joules).inverse())
        per_watt = _metric(quotient(watts, _accuracy(scored)).inverse())
    no_tokens = None if rows.output_tokens.sum() > 0 else "The server did not count the output tokens of every query."
    joules, dollars = (costs(rows, unit, scope) for unit in ("joules", "dollars"))
    return {
        "accuracy": accuracy(rows),
        "joules_per_query": joules[0],
        "joules_per_correct": joules[1] | left_out,
        "intelligence_per_joule": per_joule | left_out,
        "intelligence_per_watt": per_watt | left_out,
        "joules_per_output_token": per_unit(rows, rows.joules, rows.output_tokens, no_energy or no_tokens),
        "seconds_per_query": per_unit(rows, rows.seconds, None, None if len(rows) else _NO_QUERY),
        "usd_per_query": dollars[0],
        "usd_per_correct": dollars[1] | left_out,
    }


def accuracy(rows: Rows) -> Metric:
    """The share of correct answers among those that have a verdict."""
    return _metric(_accuracy(scored)) if len(scored := rows.scored()) else unknown(_NO_TRUTH)


def costs(rows: Rows, unit: str, scope: str) -> tuple[Metric, Metric]:
    """`joules` or `dollars`, for each query and for each correct answer."""
    reason = why_no_joules(rows, scope) if unit == "joules" else why_no_dollars(rows)
    per_query, scored = per_unit(rows, getattr(rows, unit), None, reason), rows.scored()
    if reason or not len(scored):
        return per_query, unknown(reason or _NO_TRUTH)
    return per_query, _metric(_per_correct(scored, getattr(scored, unit)))


def why_no_joules(rows: Rows, scope: str) -> str | None:
    """Why these rows' joules make no efficiency figure, if they do not."""
    if scope == "client":
        return CLIENT_ONLY
    if not len(rows):
        return _NO_QUERY
    if np.isnan(rows.joules).any():
        return "Readings are missing for some queries."
    return None if rows.joules.sum() > 0 else "The sensors saw no energy."


def why_no_dollars(rows: Rows) -> str | None:
    """Why these rows have no known cost, if they have none."""
    if not len(rows):
        return _NO_QUERY
    return "No price is known for some queries or for all." if np.isnan(rows.dollars).any() else None


def percentile(rows: Rows, share: float) -> Metric:
    """The seconds within which `share` of the queries ended. The interval maps Wilson's back to seconds (Woodruff)."""
    if not len(rows):
        return unknown(_NO_QUERY)
    questions = len(rows.by_question())
    ends = wilson(share, questions)
    value, low, high = np.quantile(rows.seconds, [share, *ends])
    # The quickest of a few queries is no bound on those that were not asked.
    low *= ends[0] >= 0.5 / questions
    if ends[1] > 1 - 0.5 / questions:
        return {"value": value, "low": low, "high": None, "reason": "Too few questions to bound it from above."}
    return {"value": value, "low": low, "high": high}


def busy_seconds(queries: pd.DataFrame) -> float:
    """Seconds in which at least one of `queries` ran."""
    order = np.argsort(queries.start_unix.to_numpy(), kind="stable")
    start = queries.start_unix.to_numpy()[order]
    start = start - start[:1]
    reach = np.maximum.accumulate(start + queries.seconds.to_numpy()[order])
    return float((reach - np.maximum(start, np.r_[-np.inf, reach][:-1])).sum())


def unknown(reason: str) -> Metric:
    """A metric that has no value."""
    return {"value": None, "low": None, "high": None, "reason": reason}


def _accuracy(scored: Rows) -> Estimate:
    return proportion(scored.by_question(scored.correct), scored.by_question())


def _per_correct(scored: Rows, amounts: np.ndarray) -> Estimate:
    return quotient(rate(scored.by_question(amounts), scored.by_question()), _accuracy(scored))


def per_unit(rows: Rows, amounts: np.ndarray, units: np.ndarray | None, reason: str | None) -> Metric:
    """The sum of `amounts` over that of `units`, or over the number of rows. With a `reason`, it is unknown."""
    return unknown(reason) if reason else _metric(rate(rows.by_question(amounts), rows.by_question(units)))


def _metric(found: Estimate) -> Metric:
    if found.value == math.inf:
        return unknown("No answer is correct.") | {"low": found.low}
    metric: Metric = {"value": found.value, "low": found.low, "high": found.high}
    return metric if found.high < math.inf else metric | {"high": None, "reason": "One question gives no interval."}
