"""Work on the metered machine that was not the run's: by the power that it drew, or by the server's token counters."""

import time
from typing import Any

import numpy as np

from ipw.analysis._figures import figure, listed
from ipw.analysis._metering import Metered
from ipw.energy._arrays import running
from ipw.energy._work import Work
from ipw.errors import UsageError
from ipw.store._folder import COUNTER_KEYS, RunFolder

# Other clients are reported from this part of the run's joules, and from this many tokens.
_NOTABLE, _LEAST_TOKENS = 0.005, 20
_MOST_LISTED = 3
_LONGEST_TOKENS = 131_072


def read_counters(folder: RunFolder) -> tuple[list[dict[str, Any]], list[str]]:
    """The readings of the server's counters; or none and a warning, since a side check must not stop a report."""
    try:
        return [{key: float(line[key]) for key in COUNTER_KEYS.split()} for line in folder.entries("counters")], []
    except (UsageError, LookupError, TypeError, ValueError):
        return [], ["counters.jsonl is damaged, so other clients were not looked for. Restore it from a copy."]


def other_work(
    record: dict[str, Any], work: Work, metered: Metered, counters: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """The stretches of one recording that held other work. `counters` are its readings of the server's."""
    found: list[dict[str, Any]] = [
        {"seen_by": "power", "start_unix": own.start_unix, "end_unix": own.end_unix, "joules": own.joules}
        | {"devices": [device.id for device in devices]}
        for own, devices in metered.ledger.unexplained.items()
    ]
    # The calls of an interrupted attempt are not recorded.
    until = min(work.query_start[list(work.unseen)], default=np.inf)
    counters = [line for line in counters if line["unix"] < until]
    return found + (_other_clients(record, work, metered, counters) if len(counters) > 1 else [])


def _other_clients(
    record: dict[str, Any], work: Work, metered: Metered, counters: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Others' tokens by time t >= what the counter has gained - the most that calls begun by t can have used."""
    calls = np.flatnonzero(work.span_is_lm)
    calls, usage = calls[np.argsort(work.span_start[calls], kind="stable")], work.usage
    given, written = usage.input_tokens[calls], usage.output_tokens[calls]
    if np.isnan(given + written).all():
        return []
    read = given - np.nan_to_num(usage.cached_tokens[calls])
    context = (record.get("server") or {}).get("context_tokens") or _LONGEST_TOKENS
    # A call that failed or was cancelled has no counts, and the server may have gone on with it.
    own = {
        "input_tokens": np.nan_to_num(given if counters[0]["counts_cached"] else read, nan=context),
        "output_tokens": np.nan_to_num(written, nan=record["config"].get("max_tokens") or context),
    }
    unix = np.array([line["unix"] for line in counters])
    begun = np.searchsorted(work.span_start[calls], unix)
    others = np.array(
        [
            # A counter falls when the server restarts.
            np.maximum.accumulate(running(np.diff([line[name] for line in counters]).clip(0)) - running(most)[begun])
            for name, most in own.items()
        ]
    ).clip(0)

    spans = metered.spans.iloc[calls]
    joules, tokens = spans[["prefill_joules", "decode_joules"]].sum().to_numpy(), np.nansum([read, written], axis=1)
    rates = joules / tokens.clip(1)
    if not joules.any():
        # Where the two cannot be told apart, all tokens are taken to cost alike.
        rates = np.full(2, spans.joules.sum() / (tokens + others[:, -1]).sum())
    spent = rates @ others
    if others[:, -1].sum() < _LEAST_TOKENS or spent[-1] <= _NOTABLE * metered.queries.joules.sum():
        return []
    first, last = np.searchsorted(spent, spent[-1] * np.array([0.02, 0.98]))
    start, end = unix[max(first - 1, 0)], unix[last]
    found = {"seen_by": "tokens", "start_unix": start, "end_unix": end, "joules": spent[-1]}
    return [found | dict(zip(own, others[:, -1].astype(int), strict=True))]


def other_work_warnings(found: list[dict[str, Any]], began_unix: float) -> list[str]:
    """When it ran, and about how many joules it took."""

    def when(stretches: list[dict[str, Any]]) -> str:
        largest = sorted(stretches, key=lambda own: -own["joules"])[:_MOST_LISTED]
        times = [
            f"from {max(own['start_unix'] - began_unix, 0):,.0f} to {own['end_unix'] - began_unix:,.0f} s into the run "
            f"({time.strftime('%H:%M:%S', time.gmtime(own['start_unix']))} UTC)"
            for own in sorted(largest, key=lambda own: own["start_unix"])
        ]
        return listed(times + [f"at {len(stretches) - len(times)} more times"] * (len(stretches) > len(times)))

    def about(stretches: list[dict[str, Any]]) -> str:
        joules = sum(own["joules"] for own in stretches)
        return f"about {figure(float(f'{joules:.2g}'), 2)} J"

    warnings = []
    if power := [own for own in found if own["seen_by"] == "power"]:
        devices = listed(list(dict.fromkeys(device for own in power for device in own["devices"])))
        warnings.append(
            f"Other work seems to have run {when(power)}: {devices} drew {about(power)} that the run's calls do not "
            "explain, and the queries of that time are charged for it. Stop other programs, and run again."
        )
    if clients := [own for own in found if own["seen_by"] == "tokens"]:
        given, written = (sum(own[f"{name}_tokens"] for own in clients) for name in ("input", "output"))
        warnings.append(
            f"Other clients used the server {when(clients)}: it counted {given:,} input and {written:,} output tokens "
            f"beyond the run's. That is {about(clients)}, which the queries of that time are charged for. "
            "Keep the server to the run, and run again."
        )
    return warnings
