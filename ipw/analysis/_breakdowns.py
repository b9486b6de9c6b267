"""Where a run's joules and seconds went."""

from typing import Any

import numpy as np
import pandas as pd

from ipw.analysis._intervals import critical
from ipw.analysis._metrics import accuracy, costs, percentile
from ipw.analysis._rows import Rows, numbers

# A longer list is cut to its largest, and the rest go together.
_MOST_GROUPS = 40
_NOTABLE_DRIFT = 0.1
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


def breakdowns(queries: pd.DataFrame, spans: pd.DataFrame, scope: str) -> dict[str, Any]:
    """By outcome, category, tool and pass; and latency."""
    rows, outcome = Rows.of(queries), outcomes(queries)
    total = rows.joules.sum() or np.nan

    def part(chosen: np.ndarray) -> dict[str, Any]:
        joules = rows.joules[chosen].sum()
        return {"queries": chosen.sum(), "joules": joules, "share": joules / total}

    def group(chosen: np.ndarray) -> dict[str, Any]:
        own = rows.where(chosen)
        per_query, per_correct = costs(own, "joules", scope)
        return part(chosen) | {
            "accuracy": accuracy(own),
            "joules_per_query": per_query,
            "joules_per_correct": per_correct,
        }

    tools = spans[spans.kind == "tool"]
    seconds, joules, failed = numbers(tools, "seconds"), numbers(tools, "joules"), tools.error.notna().to_numpy()
    passes = [{"repeat": int(repeat)} | group(rows.repeat == repeat) for repeat in np.unique(rows.repeat)]
    return {
        "by_outcome": [{"outcome": name} | part(outcome == name) for name in OUTCOMES if name in outcome],
        "by_category": [{"category": name} | group(chosen) for name, chosen in _groups(queries.category).items()],
        "by_tool": [
            {"tool": name, "calls": own.sum(), "errors": failed[own].sum(), "seconds": seconds[own].sum()}
            | {"joules": joules[own].sum(), "share": joules[own].sum() / total}
            for name, own in _groups(tools.name).items()
        ],
        "by_pass": passes,
        "pass_spread": _spread(rows, scope),
        "drift_over_run": None if scope == "client" else _change_over_time(queries),
        "latency_seconds": {f"p{share}": percentile(rows, share / 100) for share in (50, 90, 95, 99)},
    }


def _groups(names: pd.Series) -> dict[str, np.ndarray]:
    """A mask for each name, in order of name."""
    codes, found = pd.factorize(names, sort=True)
    largest = np.sort(np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MOST_GROUPS])
    groups = {found[code]: codes == code for code in largest}
    rest = ~np.isin(codes, largest)
    return groups | ({"(the rest)": rest} if groups and rest.any() else {})


def _spread(rows: Rows, scope: str) -> dict[str, Any] | None:
    """Standard deviations between the whole passes: of accuracy, and of joules as a share of their mean."""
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


def _change_over_time(queries: pd.DataFrame) -> float | None:
    """How far the second half's model joules stand from the first's, given their calls and tokens, if beyond doubt."""
    calls, given, cached, written, joules, start = (
        numbers(queries, name)
        for name in ("lm_calls", "input_tokens", "cached_tokens", "output_tokens", "lm_joules", "start_unix")
    )
    work = np.c_[calls, given - np.nan_to_num(cached), written]
    usable = (joules > 0) & (work.sum(axis=1) > 0)
    if usable.sum() < 20:
        return None
    work, joules, late = work[usable], joules[usable], start[usable] > np.median(start[usable])
    design = np.c_[late, np.ones(len(late)), np.log1p(work.clip(0))]
    weights = np.linalg.pinv(design)
    fit = weights @ np.log(joules)
    error = np.linalg.norm(weights[0] * (np.log(joules) - design @ fit))
    beyond = max(np.log1p(_NOTABLE_DRIFT), critical(len(late) - len(fit), 0.002) * error)
    return float(np.expm1(fit[0])) if abs(fit[0]) > beyond else None
