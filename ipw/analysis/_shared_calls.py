"""Divide a call that held several queries' prompts among those queries."""

import numpy as np
import pandas as pd

from ipw.analysis._metering import Metered
from ipw.telemetry import Span


def divide_shared_calls(metered: Metered, spans: list[Span], span_query: np.ndarray) -> None:
    """Each query has a span of the whole call. Their joules are pooled, and given out again by `share`."""
    parts = {at: span.metadata for at, span in enumerate(spans) if "shared_call" in span.metadata}
    if not parts:
        return
    rows, queries = list(parts), metered.queries
    calls, shares = (np.array([facts[name] for facts in parts.values()]) for name in ("shared_call", "share"))
    call = pd.factorize(calls)[0]
    shares = shares / np.bincount(call, shares)[call]
    for name in (name for name in metered.spans if "joules" in name):
        before = metered.spans.loc[rows, name].to_numpy(float)
        metered.spans.loc[rows, name] = after = np.bincount(call, before)[call] * shares
        gained = np.bincount(span_query[rows], after - before, len(queries))
        for own in queries.columns.intersection([name, *["lm_joules"] * (name == "joules")]):
            queries[own] = (queries[own] + gained).clip(lower=0)
