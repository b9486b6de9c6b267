"""What the summary says of how the server spent its time: prefill, decode, the batch, and how they are known."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ipw._records.note import Note
from ipw._records.summary import Metric, Serving, Summary
from ipw.analysis._energy import Energy
from ipw.analysis._metrics import per_unit, why_no_joules
from ipw.analysis._rows import Rows, numbers

_FLAGS = {"vLLM": "--enable-per-request-metrics", "SGLang": "--enable-metrics"}
# How much of its prefill may be something else, such as the network's time, by the source of a call's phases.
_PREFILL_DOUBT = {"server": 0.0, "stream": 0.15, "fitted": 0.3}
_NOTABLE_STRAY = 0.05


def _remedy(software: str | None, kind: str | None, *, streamed: bool) -> str:
    """How to learn where each call's prefill ends."""
    if kind == "meter" and not streamed:
        return "A Meter does not see inside the calls that you mark; ipw record does."
    if software in _FLAGS:
        stream = "make your program stream" if kind == "record" else "add --stream"
        return f"Start {software} with {_FLAGS[software]}, or {stream}."
    if streamed:
        return "Use a server that gives timings, such as llama.cpp."
    return "Make your program stream." if kind == "record" else "Add --stream, or make your own agent stream."


def serving(
    queries: pd.DataFrame, spans: pd.DataFrame, energy: Energy, scope: str, software: str | None, kind: str | None
) -> Serving:
    """The joules of a token in each phase, and the batch. `software` is the server's, and `kind` the agent's."""
    rows, calls = Rows.of(queries), spans[spans.kind == "lm"]
    sources = Counter(calls.phase_source[calls.error.isna()].dropna())
    remedy = _remedy(software, kind, streamed=calls.first_token_seconds.notna().any())
    given, cached, written = (numbers(calls, f"{name}_tokens") for name in ("input", "cached", "output"))
    query = np.repeat(np.arange(len(rows)), queries.lm_calls)
    # The joules that may be on the wrong side of the line between the phases.
    unsure = calls.prefill_joules * calls.phase_source.map(_PREFILL_DOUBT).astype(float)
    doubt = energy.stray_joules + unsure.sum()

    def per_token(name: str, tokens: np.ndarray) -> Metric:
        joules = numbers(calls, name)
        known = ~np.isnan(joules + tokens)
        sums = (np.bincount(query[known], own[known], len(rows)) for own in (joules, tokens))
        metered = rows.where(~np.isnan(rows.joules))
        reason = why_no_joules(metered if len(metered) else rows, scope)
        if not np.nansum(tokens) > 0:
            reason = reason or "The server counted no such tokens."
        elif known.sum() < (~np.isnan(numbers(calls, "joules") + tokens)).sum() / 2 or not tokens[known].any():
            reason = reason or f"The calls are too few or too alike to tell prefill from decode. {remedy}"
        metric = per_unit(rows, next(sums), next(sums), reason)
        metric["left_out"] = len(calls) - known.sum()
        if metric["value"]:
            part = doubt / joules[known].sum()
            metric["low"] = metric["low"] and metric["low"] * max(1 - part, 0)
            metric["high"] = metric["high"] and metric["high"] * (1 + part)
        return metric

    batch = energy.mean_batch if scope != "client" else np.nan
    no_batch = f"It cannot be told how many calls were served at once. {remedy}" if len(calls) else "No call was made."
    return {
        "joules_per_input_token": per_token("prefill_joules", (given - np.nan_to_num(cached)).clip(0)),
        "joules_per_decoded_token": per_token("decode_joules", written),
        "mean_batch": batch,
        "phases": {
            "calls": {name: sources[name] for name in ("server", "stream", "fitted")},
            "remedy": remedy if sources["fitted"] > sources.total() / 2 else None,
            "stray_joules": energy.stray_joules,
            "cached_tokens_known": bool((~np.isnan(cached)).any()),
            "mean_batch_reason": (why_no_joules(rows, scope) or no_batch) if np.isnan(batch) else None,
        },
    }


def serving_warnings(summary: Summary, spans: pd.DataFrame, phase_notes: list[str]) -> Iterator[Note]:
    """Where the phases are less sure than they could be."""
    calls = spans[spans.kind == "lm"]
    if phase_notes:
        yield Note(
            "phases_inexact",
            f"{len(phase_notes)} of {len(calls)} model calls have less exact phases than they could. Most often, "
            f"{pd.Series(phase_notes).mode()[0]}.",
            "Check the server, and anything that stands before it.",
        )
    if (stray := summary["phases"]["stray_joules"]) > _NOTABLE_STRAY * (joules := calls.joules.sum()) > 0:
        yield Note(
            "stray_joules",
            f"{stray / joules:.0%} of the model calls' joules were drawn while none of them was being served, so they "
            "are in neither prefill nor decode.",
            "Look for other clients, a model that reloads, or a slow gateway.",
        )
    if (remedy := summary["phases"]["remedy"]) and summary["seconds"] < 0.95 * calls.seconds.sum():
        yield Note(
            "phases_fitted",
            "Calls overlapped, and the server did not say when it served each. So each query's joules are an "
            "estimate from token counts, with wide bounds; the total is not.",
            remedy,
        )
