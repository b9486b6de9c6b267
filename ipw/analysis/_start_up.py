"""The warning for a program that pays for its own start in every query."""

from collections.abc import Iterator

import pandas as pd

from ipw._records.note import Note
from ipw._records.run import RunRecord

_NOTABLE_SHARE = 0.2
# A function would save a program that starts faster than this next to nothing.
_NOTABLE_SECONDS = 0.2


def start_up_warnings(record: RunRecord, queries: pd.DataFrame, spans: pd.DataFrame) -> Iterator[Note]:
    """The joules before a query's first call are estimated as that time's part of the query's overhead."""
    if record["agent_facts"].get("kind") != "command" or spans.empty:
        return
    calls = spans.groupby(["query_id", "repeat"]).agg(first_unix=("start_unix", "min"), in_calls=("seconds", "sum"))
    rows = queries.join(calls, on=["query_id", "repeat"], how="inner").dropna(subset=["joules", "overhead_joules"])
    before = (rows.first_unix - rows.start_unix).clip(lower=0)
    joules = (rows.overhead_joules * before / (rows.seconds - rows.in_calls).clip(lower=before)).sum()
    if before.median() > _NOTABLE_SECONDS and joules > _NOTABLE_SHARE * rows.joules.sum() > 0:
        yield Note(
            "slow_start",
            f"The program took {before.median():.1f} s to reach its first model call, in each query anew. That "
            f"start-up, as a rule its imports, is an estimated {joules / rows.joules.sum():.0%} of the joules.",
            "To import once, give a Python function with --agent module:function, or run your own loop over the "
            "questions under ipw record.",
        )
