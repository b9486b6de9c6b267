"""The headline metrics, each as `{value, low, high}` with a `reason` wherever one of those is null."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ipw._records.summary import Metric, Metrics
from ipw.analysis._intervals import Estimate, critical, proportion, queue_reach, quotient, rate, wilson
from ipw.analysis._rows import Rows, numbers

JOULES_PER_KWH = 3.6e6
CLIENT_ONLY = "The model runs on another machine, so these joules are the client's alone."
_NO_TRUTH = "No query was scored: none has a known answer, or the scorer failed."
_NO_QUERY = "No query has finished."


def metrics(queries: pd.DataFrame, scope: str) -> Metrics:
    """Every metric of a run."""
    rows = Rows.of(queries)
    scored, no_energy = rows.scored(), why_no_joules(rows, scope)
    left_out = len(rows) - len(scored)
    unscored = None if len(scored) else _NO_TRUTH
    if no_efficiency := unscored or no_energy or why_no_joules(scored, scope):
        per_joule = per_watt = unknown(no_efficiency)
    else:
        per_joule = _metric(_queued(_per_correct(scored, scored.joules), scored, scored.joules).inverse())
        per_watt = _metric(quotient(_watts(scored), _accuracy(scored)).inverse())
    joules, dollars = (costs(rows, unit, scope) for unit in ("joules", "dollars"))
    return {
        "accuracy": accuracy(rows),
        "joules_per_query": joules[0],
        "joules_per_correct": {**joules[1], "left_out": left_out},
        "intelligence_per_joule": {**per_joule, "left_out": left_out},
        "intelligence_per_watt": {**per_watt, "left_out": left_out},
        "joules_per_output_token": _per_token(rows, numbers(queries, "output_tokens"), scope),
        "seconds_per_query": per_unit(rows, rows.seconds, None, None if len(rows) else _NO_QUERY),
        "usd_per_query": dollars[0],
        "usd_per_correct": {**dollars[1], "left_out": left_out},
    }


def _per_token(rows: Rows, tokens: np.ndarray, scope: str) -> Metric:
    """Over the queries that have both joules and tokens."""
    known = ~np.isnan(rows.joules + tokens)
    both = rows.where(known)
    no_tokens = None if tokens[known].any() else "No query has a count of its output tokens."
    reason = why_no_joules(both if len(both) else rows, scope) or no_tokens
    return {**per_unit(both, both.joules, tokens[known], reason), "left_out": len(rows) - len(both)}


def accuracy(rows: Rows) -> Metric:
    """The share of correct answers among those that have a verdict."""
    return _metric(_accuracy(scored)) if len(scored := rows.scored()) else unknown(_NO_TRUTH)


def costs(rows: Rows, unit: str, scope: str) -> tuple[Metric, Metric]:
    """`joules`, `dollars` or `tokens`, for each query and for each correct answer."""
    reason = why_no_joules(rows, scope) if unit == "joules" else why_no_bill(rows, unit)
    if reason:
        return unknown(reason), unknown(reason)

    def cost(own: Rows, estimate: Callable[[Rows, np.ndarray], Estimate]) -> Metric:
        found = estimate(own, getattr(own, unit))
        if unit == "joules":
            return _metric(_queued(found, own, own.joules))
        # A query's bill is its own, whatever ran beside it.
        metric = _metric(found)
        if metric["value"] is None or not own.uncounted.any():
            return metric
        why = f"A lower bound: {own.uncounted.sum()} of {len(own)} queries made calls of unknown cost."
        return {**metric, "high": None, "reason": why, "lower_bound": True}

    return cost(rows, _rate), cost(scored, _per_correct) if len(scored := rows.scored()) else unknown(_NO_TRUTH)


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


def why_no_bill(rows: Rows, unit: str) -> str | None:
    """The same, in `dollars` or in `tokens`."""
    if unit == "dollars" or not len(rows):
        return why_no_dollars(rows)
    unseen = "The tokens of some queries or of all are unknown: the server reported none, or ipw did not see the calls."
    return unseen if np.isnan(rows.tokens).any() else None


def percentile(rows: Rows, share: float) -> Metric:
    """The seconds within which `share` of the queries ended. The interval maps Wilson's back to seconds (Woodruff)."""
    if not len(rows):
        return unknown(_NO_QUERY)
    questions, step = float(len(rows.by_question())), 0.0
    if rows.crowd and questions > 1:
        # Neighbours wait alike, so they count for as many independent questions as would fix the mean this well.
        pull = _rate(rows, rows.seconds).pull
        reach = queue_reach(pull, [(rows.by_question(rows.seconds), rows.crowd)]) / critical(questions - 1)
        questions /= min(1 + reach**2 / (pull @ pull + 1e-30), rows.crowd.window, questions)
        # So few need the continuity correction.
        step = 0.5 / questions
    ends = wilson(share, questions)
    value, low, high = np.quantile(rows.seconds, [share, max(ends[0] - step, 0), min(ends[1] + step, 1)])
    # The quickest of a few queries is no bound on those that were not asked.
    low *= ends[0] >= 0.5 / questions
    if ends[1] > 1 - 0.5 / questions:
        return {"value": value, "low": low, "high": None, "reason": "Too few questions to bound it from above."}
    return {"value": value, "low": low, "high": high}


def unknown(reason: str) -> Metric:
    """A metric that has no value."""
    return {"value": None, "low": None, "high": None, "reason": reason}


def scaled(metric: Metric, factor: float) -> Metric:
    """The same metric in another unit."""
    value, low, high = (end and end * factor for end in (metric["value"], metric["low"], metric["high"]))
    return {**metric, "value": value, "low": low, "high": high}


def _accuracy(scored: Rows) -> Estimate:
    return proportion(scored.by_question(scored.correct), scored.by_question())


def _per_correct(scored: Rows, amounts: np.ndarray) -> Estimate:
    return quotient(_rate(scored, amounts), _accuracy(scored))


def _watts(rows: Rows) -> Estimate:
    """Joules over the time in which any query ran. Queries that overlap share their seconds."""
    if not rows.crowd:
        return _rate(rows, rows.joules, rows.seconds * rows.busy_seconds() / rows.seconds.sum())
    found = _queued(_rate(rows, rows.joules, rows.shared()[0]), rows, rows.joules)
    # One query's work is another's wait, so single queries' watts spread far more than the machine's do.
    slow = math.exp(min(rows.crowd.slow_reach(found.pull), 700))
    return replace(found, low=max(found.low, found.value / slow), high=min(found.high, found.value * slow))


def _rate(rows: Rows, amounts: np.ndarray, units: np.ndarray | None = None) -> Estimate:
    return rate(rows.by_question(amounts), rows.by_question(units))


def _queued(found: Estimate, rows: Rows, amounts: np.ndarray) -> Estimate:
    """`found`, which grows with the sum of `amounts`, allowing for queries that overlapped."""
    if not (rows.crowd and found.low):
        return found
    return found.widened(queue_reach(found.pull, [(rows.by_question(amounts), rows.crowd)]))


def per_unit(rows: Rows, amounts: np.ndarray, units: np.ndarray | None, reason: str | None) -> Metric:
    """The sum of `amounts` over that of `units`, or over the number of rows. With a `reason`, it is unknown."""
    return unknown(reason) if reason else _metric(_queued(_rate(rows, amounts, units), rows, amounts))


def _metric(found: Estimate) -> Metric:
    if found.value == math.inf:
        return {**unknown("No answer is correct."), "low": found.low}
    metric: Metric = {"value": found.value, "low": found.low, "high": found.high}
    return metric if found.high < math.inf else {**metric, "high": None, "reason": "One question gives no interval."}
