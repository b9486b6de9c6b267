"""Where a run's joules and seconds went."""

import numpy as np
import pandas as pd

from ipw._records.summary import Breakdowns, Group, ModelPart, Part, PassSpread
from ipw.analysis._intervals import critical, slow_error
from ipw.analysis._metrics import accuracy, costs, percentile
from ipw.analysis._rows import Rows, numbers
from ipw.energy import robust_fit

# A longer list is cut to its largest, and the rest go together.
_MOST_GROUPS = 40
_NOTABLE_DRIFT = 0.1
_DRIFT_ALPHA = 0.002
# Added to the few degrees of freedom of a crowded run, at which Student's t would let no drift be found.
_LENT_FREEDOM = 10
OUTCOMES = ("correct", "wrong", "loop", "truncated", "timeout", "error", "unscored")


def outcomes(queries: pd.DataFrame) -> np.ndarray:
    """One of `OUTCOMES` for each row. A loop that still ended in the right answer is `correct`."""
    correct, status, stop = numbers(queries, "correct"), queries.status.to_numpy(), queries.stop_reason.to_numpy()
    tests = {
        "correct": correct == 1,
        "timeout": status == "timeout",
        "error": status == "error",
        "loop": (stop == "cycle") | (stop == "max_iterations"),
        "truncated": stop == "truncated",
        "wrong": correct == 0,
    }
    return np.select(list(tests.values()), list(tests), "unscored")


def breakdowns(queries: pd.DataFrame, spans: pd.DataFrame, scope: str) -> Breakdowns:
    """By outcome, category, tool, model and pass; and latency."""
    rows, outcome = Rows.of(queries), outcomes(queries)
    total = rows.joules.sum() or np.nan

    def part(chosen: np.ndarray) -> Part:
        joules = rows.joules[chosen].sum()
        return {"queries": chosen.sum(), "joules": joules, "share": joules / total}

    def group(chosen: np.ndarray) -> Group:
        own = rows.where(chosen)
        per_query, per_correct = costs(own, "joules", scope)
        return {
            **part(chosen),
            "accuracy": accuracy(own),
            "joules_per_query": per_query,
            "joules_per_correct": per_correct,
        }

    tools = spans[spans.kind == "tool"]
    seconds, joules, failed = numbers(tools, "seconds"), numbers(tools, "joules"), tools.error.notna().to_numpy()
    return {
        "by_outcome": [{"outcome": name, **part(outcome == name)} for name in OUTCOMES if name in outcome],
        "by_category": [{"category": name, **group(chosen)} for name, chosen in _groups(queries.category).items()],
        "by_tool": [
            {
                "tool": name,
                "calls": own.sum(),
                "errors": failed[own].sum(),
                "seconds": seconds[own].sum(),
                "joules": joules[own].sum(),
                "share": joules[own].sum() / total,
                "inferred": bool(tools.inferred[own].any()),
            }
            for name, own in _groups(tools.name).items()
        ],
        "by_model": _by_model(queries, spans[spans.kind == "lm"], total),
        "by_pass": [{"repeat": int(repeat), **group(rows.repeat == repeat)} for repeat in np.unique(rows.repeat)],
        "pass_spread": _spread(rows, scope),
        "drift_over_run": None if scope == "client" else change_over_time(queries),
        "latency_seconds": {
            "p50": percentile(rows, 0.5),
            "p90": percentile(rows, 0.9),
            "p95": percentile(rows, 0.95),
            "p99": percentile(rows, 0.99),
        },
    }


def _by_model(queries: pd.DataFrame, calls: pd.DataFrame, total_joules: float) -> list[ModelPart]:
    failed, joules = calls.error.notna().to_numpy(), numbers(calls, "joules")
    # Any other call that lacks its counts leaves a note on its query.
    refused = failed & np.repeat(queries.token_note.isna().to_numpy(), queries.lm_calls)

    def tokens(name: str, own: np.ndarray) -> int | None:
        counts = numbers(calls, name)[own]
        found = counts[~(np.isnan(counts) & refused[own])].sum()
        return None if np.isnan(found) else int(found)

    return [
        {
            "model": name,
            "calls": own.sum(),
            "errors": failed[own].sum(),
            "input_tokens": tokens("input_tokens", own),
            "output_tokens": tokens("output_tokens", own),
            "seconds": numbers(calls, "seconds")[own].sum(),
            "joules": joules[own].sum(),
            "share": joules[own].sum() / total_joules,
        }
        for name, own in _groups(calls["name"]).items()
    ]


def _groups(names: pd.Series) -> dict[str, np.ndarray]:
    """A mask for each name, in order of name."""
    codes, found = pd.factorize(names, sort=True)
    largest = np.sort(np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MOST_GROUPS])
    groups = {found[code]: codes == code for code in largest}
    rest = ~np.isin(codes, largest)
    return groups | ({"(the rest)": rest} if groups and rest.any() else {})


def _spread(rows: Rows, scope: str) -> PassSpread | None:
    passes = rows.whole_passes(rows.seconds).shape[1]
    if passes < 2:
        return None
    correct, joules = (rows.whole_passes(values) for values in (rows.correct, rows.joules))
    known = scope != "client" and joules.shape[1] > 1 and joules.any()
    return {
        "passes": passes,
        "accuracy": correct.mean(axis=0).std(ddof=1) if correct.shape[1] > 1 else None,
        "joules": joules.sum(axis=0).std(ddof=1) / joules.sum(axis=0).mean() if known else None,
    }


def change_over_time(queries: pd.DataFrame) -> float | None:
    """How far the second half's model joules stand from the first's, given their calls and tokens, if beyond doubt.

    Least squares for d in log joules = d * late + c + b . x, where x = log(1 + work). Where queries overlapped, x is
    the logarithm of `_expected`, and the error of d is at least that which its slow waves show.
    """
    rows, joules = Rows.of(queries), numbers(queries, "lm_joules")
    usable = (joules > 0) & (rows.work.sum(axis=1) > 0) & queries.input_tokens.notna().to_numpy()
    if usable.sum() < 20:
        return None
    start, logs, crowded = rows.start[usable], np.log(joules[usable]), rows.in_flight > 1
    given = np.log(_expected(rows, joules, usable)) if crowded else np.log1p(rows.work[usable])
    design = np.c_[start > np.median(start), np.ones(len(start)), given]
    weights = np.linalg.pinv(design)
    fit = weights @ logs
    pull = weights[0] * (logs - design @ fit)
    reach = critical(len(start) - len(fit), _DRIFT_ALPHA) * float(np.linalg.norm(pull))
    if crowded:
        count = max(int((len(start) - 1) / rows.in_flight), 2)
        reach = max(reach, critical(count + _LENT_FREEDOM, _DRIFT_ALPHA) * slow_error(pull, start, count))
    return float(np.expm1(fit[0])) if abs(fit[0]) > max(np.log1p(_NOTABLE_DRIFT), reach) else None


def _expected(rows: Rows, joules: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The usable rows' joules as a . work + b . work * part + c . neighbours' work, with a, b, c >= 0 fitted.

    `part` is the mean of 1 / N(t) over a query's life, which is what it pays of a step in a batch of N.
    """
    seconds, neighbours = rows.shared()
    part = seconds / rows.seconds.clip(1e-9)
    design = np.c_[rows.work, rows.work * part[:, None], neighbours][usable]
    return (design @ robust_fit(design, joules[usable])).clip(joules[usable].min())
