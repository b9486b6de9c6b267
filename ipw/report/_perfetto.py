"""A run as a trace in Chrome's JSON format, which Perfetto opens."""

import heapq
import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ipw.analysis import Power, Results, plain, power_of
from ipw.errors import UsageError

_MOST_POWER_POINTS = 200_000
_SHOWN = ["query_id", "repeat", "joules", "input_tokens", "output_tokens"]


def trace_of(results: Results) -> str:
    """Tracks for power, queries, model calls and tool calls. It holds no question and no answer."""
    if (power := power_of(results, _MOST_POWER_POINTS)) is None:
        raise UsageError(f"{results.path} has no finished query to trace. Finish it with ipw resume.")
    queries, spans = results.queries, results.spans
    events = [_named(1, "Power")]
    for device, watts in power.watts.items():
        known = np.c_[(power.seconds[:-1] * 1e6).round(), watts][~np.isnan(watts)]
        events += [
            {"ph": "C", "pid": 1, "name": device, "ts": ts, "args": {"watts": own}} for ts, own in known.tolist()
        ]
    tracks = {
        "Queries": queries[[*_SHOWN, "start_unix", "seconds", "status", "correct"]].assign(
            name="query " + queries.query_id
        ),
        **{
            title: spans.loc[own, [*_SHOWN, "start_unix", "seconds", "name", "attribution"]]
            for title, own in [("Model calls", spans.kind == "lm"), ("Tool calls", spans.kind != "lm")]
        },
    }
    for pid, (title, rows) in enumerate(tracks.items(), 2):
        events += [_named(pid, title), *_slices(pid, rows, power)]
    about = {key: results.summary[key] for key in ("run_id", "energy_source", "energy_scope")}
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms", "otherData": about}, allow_nan=False)


def _named(pid: int, title: str) -> dict[str, object]:
    return {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": title}}


def _slices(pid: int, rows: pd.DataFrame, power: Power) -> Iterator[dict[str, object]]:
    """Slices of one lane may not overlap, so each takes the lane that came free first, or a new one."""
    rows = rows.assign(start_unix=power.seconds_at(rows.start_unix.to_numpy())).sort_values("start_unix", kind="stable")
    lanes: list[tuple[int, int]] = []
    for row in plain(rows.to_dict("records")):
        start, length = (int(row.pop(name) * 1e6) for name in ("start_unix", "seconds"))
        lane = heapq.heappop(lanes)[1] if lanes and lanes[0][0] <= start else 10_000 * pid + len(lanes)
        heapq.heappush(lanes, (start + length, lane))
        yield {"ph": "X", "pid": pid, "tid": lane, "name": row.pop("name"), "ts": start, "dur": length, "args": row}
