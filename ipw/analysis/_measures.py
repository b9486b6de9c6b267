"""The metrics that a table of systems and benchmarks can show, and a run's value of each."""

import re
from collections.abc import Sequence

import numpy as np

from ipw._names import suggestion
from ipw._records.comparison import RunFigures
from ipw._records.summary import Metric
from ipw.analysis._electricity import as_dollars
from ipw.analysis._metrics import metrics, per_unit, unknown
from ipw.analysis._results import Results
from ipw.analysis._rows import Rows, billed, numbers
from ipw.errors import UsageError

OF_ENERGY = {
    "joules_per_correct": "J per correct answer",
    "joules_per_query": "J per query",
    "joules_per_output_token": "J per output token",
    "intelligence_per_watt": "Intelligence per watt",
    "intelligence_per_joule": "Intelligence per joule",
}
_HEADINGS = {
    "accuracy": "Accuracy",
    **OF_ENERGY,
    "usd_per_correct": "Dollars per correct answer",
    "usd_per_query": "Dollars per query",
    "seconds_per_query": "Seconds per query",
    **{f"p{share}_latency": f"p{share} latency, s" for share in (50, 90, 95, 99)},
    "throughput": "Output tokens per second",
    "mean_batch": "Mean batch",
}
_ALSO = {"ipw": "intelligence_per_watt", "ipj": "intelligence_per_joule"} | {
    form.format(share): f"p{share}_latency" for share in (50, 90, 95, 99) for form in ("p{}", "latency_p{}")
}


def chosen_metrics(given: Sequence[str] | None, by: str = "joules") -> dict[str, str]:
    """The heading of each metric, by its name. With none given: accuracy, and the cost of a correct answer."""
    per_correct, per_query = _costs(by)
    known = {per_correct: f"{by.title()} per correct answer", per_query: f"{by.title()} per query"} | _HEADINGS
    typed = (given if isinstance(given, str) else ",".join(given or ())).lower().split(",")
    words = [re.sub(r"[\s-]+", "_", word.strip()) for word in typed if word.strip()]
    names = [_ALSO.get(word, word) for word in words] or ["accuracy", per_correct]
    for name in names:
        if name not in known:
            raise UsageError(f"{name!r} is no metric. {suggestion(name, known)}")
    return {name: known[name] for name in names}


def measured(run: Results, row: RunFigures, names: Sequence[str], by: str, kinds: Sequence[str]) -> dict[str, Metric]:
    """Joules are those of the `kinds` of device, if any are given. Costs in `by` are the ranking's own."""
    summary, batch = run.summary, run.summary["mean_batch"]
    found: dict[str, Metric] = {name: own for name, own in summary.items() if name in _HEADINGS}  # type: ignore[misc]
    found |= {f"{share}_latency": own for share, own in summary["latency_seconds"].items()}  # type: ignore[misc]
    found["mean_batch"] = unknown(summary["phases"]["mean_batch_reason"] or "It has no interval.")
    found["mean_batch"]["value"] = batch
    price = summary.get("electricity_usd_per_kwh")
    if kinds and (OF_ENERGY.keys() & names or price is not None):
        joules = np.sum([numbers(run.queries, f"{kind}_joules") for kind in kinds], axis=0)
        found |= metrics(run.queries.assign(joules=joules), summary["energy_scope"])  # type: ignore[arg-type]
    if price is not None:
        found |= {f"usd_per_{per}": as_dollars(found[f"joules_per_{per}"], price) for per in ("correct", "query")}
    if "throughput" in names:
        found["throughput"] = _throughput(run)
    found |= dict(zip(_costs(by), (row["cost_per_correct"], row["cost_per_query"]), strict=True))
    return {name: found[name] for name in names}


def _costs(by: str) -> tuple[str, str]:
    unit = "usd" if by == "dollars" else by
    return f"{unit}_per_correct", f"{unit}_per_query"


def _throughput(run: Results) -> Metric:
    """Output tokens over the seconds in which any query ran, with its tools."""
    rows, tokens = Rows.of(run.queries), billed(run.queries, "output_tokens")
    if not np.nansum(tokens):
        return unknown("No query has a count of its output tokens.")
    value = float(np.nansum(tokens)) / rows.busy_seconds()
    if lacking := np.isnan(tokens).sum():
        why = f"A lower bound: the tokens of {lacking} of {len(rows)} queries are unknown."
        return {**unknown(why), "value": value, "lower_bound": True}
    if rows.crowd:
        return {**unknown("Queries overlapped, so it has no interval."), "value": value}
    return per_unit(rows, tokens, rows.seconds, None)
