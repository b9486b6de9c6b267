"""The work behind two runs' costs: which part of it moved, and whether like work took like joules."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from ipw._records.comparison import Pair
from ipw.analysis._figures import figure, listed
from ipw.analysis._likeness import devices_of, machine_of, shared_names
from ipw.analysis._paired import Contrast, cost_ratio
from ipw.analysis._results import Results
from ipw.analysis._rows import Rows, billed, numbers

MOVERS = {
    "lm_calls": "model calls",
    "tool_calls": "tool calls",
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
    "joules_per_token": "joules per token",
}
_SERVING = ("base_url", "concurrency", "threads", "context_tokens", "stream")
_LEAST_MOVE = 0.01
# A machine with a standard deviation of 15% stays within this ratio 98 times in 100. Past it, something has changed.
MOST_DRIFT = 1.65
# How far like calls' joules may scatter, in logarithms, before tokens are taken not to show the work.
_MOST_SCATTER = 0.3


def work_columns(queries: pd.DataFrame, rows: Rows) -> dict[str, np.ndarray]:
    """What each query did, and what its model calls took."""
    counted = {name: numbers(queries, name) for name in ("lm_calls", "tool_calls", "lm_joules")}
    tokens = {name: billed(queries, name) for name in ("input_tokens", "output_tokens")}
    return counted | tokens | {"uncached": rows.work[:, 1]}


def known_tokens(run: Results, rows: Rows) -> np.ndarray:
    """Each query's tokens. One with a call that was cut off has those of its other calls, which is a lower bound."""
    if np.isnan(rows.tokens).all() or not rows.uncounted.any():
        return rows.tokens
    calls = run.spans.groupby(["query_id", "repeat"])[["input_tokens", "output_tokens"]].sum().sum(axis=1)
    known = calls.reindex(pd.MultiIndex.from_frame(run.queries[["query_id", "repeat"]]), fill_value=0)
    return np.where(rows.uncounted, known.to_numpy(float), rows.tokens)


def serving_of(run: Results) -> dict[str, object]:
    """All that is recorded of what sets a token's joules."""
    record = run.record
    return {
        **{name: record["config"][name] for name in _SERVING if name in record["config"]},
        **{f"server.{name}": value for name, value in record["server"].items()},
        "model": shared_names(run)["model"],
        "engine": record["versions"].get("xllamacpp"),
        "machine": machine_of(record["hardware"]),
        "devices": [device["name"] for device in devices_of(run)],
    }


def served_alike(a: Mapping[str, object] | None, b: Mapping[str, object] | None) -> bool:
    """What a shareable copy does not hold is no difference."""
    return a is not None and b is not None and all(a[name] == b[name] for name in a.keys() & b.keys())


def steady_error(run: Results) -> float:
    """How far the machine moved in the `steady` check that the run cites; 0 without one."""
    cited = run.summary["verification"]
    return max((own["error"] or 0 for own in (cited["checks"] if cited else []) if own["name"] == "steady"), default=0)


def like_work_gap(shared: pd.DataFrame) -> float:
    """The logarithm of how much more the second run's model calls took than any prices of their work could explain.

    At any fixed joules for a call, an input token and an output token, the ratio of the joules lies between the ratios
    of those three. The gap is how far it lies outside. It is 0 where it is no evidence of drift: past `MOST_DRIFT`,
    or where calls with like tokens do not take like joules inside each run.
    """
    names = ("lm_joules", "lm_calls", "uncached", "output_tokens")
    both = np.array([[shared[f"{name}_{side}"].to_numpy(float) for name in names] for side in "ab"])
    both = both[:, :, (both[:, 0] > 0).all(axis=0) & ~np.isnan(both).any(axis=(0, 1))]
    first, second = both.sum(axis=2)
    if not (first.all() and second.all()):
        return 0.0
    joules, *work = np.log(second / first)
    gap = float(joules - np.clip(joules, min(work), max(work)))
    if not 0 < abs(gap) <= math.log(MOST_DRIFT):
        return 0.0
    return gap if all(_scatter(own[0], own[1:].T) <= _MOST_SCATTER for own in both) else 0.0


def _scatter(joules: np.ndarray, work: np.ndarray) -> float:
    """The standard deviation, by the median, of log(joules / fitted), with fitted = work . p and p >= 0."""
    prices = nnls(work / joules[:, None], np.ones(len(joules)))[0]
    errors = np.log(joules / (work @ prices).clip(1e-300))
    return float(1.4826 * np.median(np.abs(errors - np.median(errors))))


def moved(shared: pd.DataFrame, drift: float | None, alpha: float) -> dict[str, Contrast]:
    """The second run over the first in each of `MOVERS` that is known. Without `drift`, joules are left out."""

    def known(*names: str) -> list[tuple[np.ndarray, np.ndarray]] | None:
        both = np.array([[shared[f"{name}_{side}"].to_numpy(float) for side in "ab"] for name in names])
        both = both[:, :, ~np.isnan(both).any(axis=(0, 1))]
        return [(a, b) for a, b in both] if both.shape[2] > 1 and both.sum(axis=2).all() else None

    found = {name: cost_ratio(own[0], None, 0.0, alpha) for name in [*MOVERS][:-1] if (own := known(name))}
    if drift is not None and (own := known("cost", "input_tokens", "output_tokens")):
        joules, given, written = own
        found["joules_per_token"] = cost_ratio(joules, (given[0] + written[0], given[1] + written[1]), drift, alpha)
    return found


def has_work_moved(pair: Pair) -> bool:
    """Whether the calls or the tokens did."""
    return any(_has_moved(own["value"], own["differs"]) for name, own in pair["moved"].items() if "joules" not in name)


def _has_moved(value: float | None, differs: bool) -> bool:
    return differs and abs((value or 0) - 1) >= _LEAST_MOVE


def in_words(found: Mapping[str, Contrast]) -> list[str]:
    """A sentence on what moved, if anything did."""
    words = {name: f"{MOVERS[name]} {figure(own.value)}x" for name, own in found.items()}
    if not (shown := [words.pop(name) for name, own in found.items() if _has_moved(own.value, own.differs)]):
        return []
    return [f"What moved: {listed(shown)}." + f" Not shown to move: {listed([*words.values()])}." * bool(words)]
