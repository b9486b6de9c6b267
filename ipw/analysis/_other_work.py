"""Work on the metered machine that was not the run's: by the power that it drew, or by the server's token counters."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from ipw._records.lines import CounterLine
from ipw._records.note import Note
from ipw._records.summary import OtherTokens, OtherWork, Stretch
from ipw.analysis._figures import figure, listed
from ipw.analysis._metering import Metered
from ipw.energy import Work, running
from ipw.errors import UsageError
from ipw.store import RunFolder

# Other clients are reported from this part of the run's joules, and from this many tokens.
_NOTABLE, _LEAST_TOKENS = 0.005, 20
_MOST_LISTED = 3
_LONGEST_TOKENS = 131_072


def read_counters(folder: RunFolder) -> tuple[list[CounterLine], list[Note]]:
    """The readings of the server's counters; or none and a warning, since a side check must not stop a report."""
    try:
        return [
            {
                "recording": int(line["recording"]),
                "unix": float(line["unix"]),
                "input_tokens": int(line["input_tokens"]),
                "output_tokens": int(line["output_tokens"]),
                "counts_cached": bool(line["counts_cached"]),
            }
            for line in folder.counters
        ], []
    except (UsageError, LookupError, TypeError, ValueError, OverflowError):
        cause = "counters.jsonl is damaged, so other clients were not looked for."
        return [], [Note("counters_damaged", cause, "Restore it from a copy.")]


def other_work(
    work: Work, metered: Metered, counters: list[CounterLine], context_tokens: int | None, max_tokens: int | None
) -> list[OtherWork]:
    """The stretches of one recording that held other work. `counters` are its readings of the server's."""
    found: list[OtherWork] = [
        {
            "seen_by": "power",
            "start_unix": own.start_unix,
            "end_unix": own.end_unix,
            "joules": own.joules,
            "devices": [device.id for device in devices],
        }
        for own, devices in metered.ledger.unexplained.items()
    ]
    # The calls of an interrupted attempt are not recorded.
    until = min(work.query_start[list(work.unseen)], default=np.inf)
    counters = [line for line in counters if line["unix"] < until]
    if len(counters) > 1:
        found += _other_clients(work, metered, counters, context_tokens or _LONGEST_TOKENS, max_tokens)
    return found


def _other_clients(
    work: Work, metered: Metered, counters: list[CounterLine], context_tokens: int, max_tokens: int | None
) -> list[OtherTokens]:
    """Others' tokens by time t >= what the counter has gained - the most that calls begun by t can have used."""
    calls = np.flatnonzero(work.span_is_lm)
    calls, usage = calls[np.argsort(work.span_start[calls], kind="stable")], work.usage
    given, written = usage.input_tokens[calls], usage.output_tokens[calls]
    if np.isnan(given + written).all():
        return []
    read = given - np.nan_to_num(usage.cached_tokens[calls])
    # A call that failed or was cancelled has no counts, and the server may have gone on with it.
    most_read = np.nan_to_num(given if counters[0]["counts_cached"] else read, nan=context_tokens)
    most_written = np.nan_to_num(written, nan=max_tokens or context_tokens)
    counted = np.array([[line["input_tokens"], line["output_tokens"]] for line in counters], float).T
    unix = np.array([line["unix"] for line in counters])
    begun = np.searchsorted(work.span_start[calls], unix)
    others = np.array(
        [
            # A counter falls when the server restarts.
            np.maximum.accumulate(running(np.diff(counts).clip(0)) - running(most)[begun])
            for counts, most in zip(counted, (most_read, most_written), strict=True)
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
    return [
        {
            "seen_by": "tokens",
            "start_unix": start,
            "end_unix": end,
            "joules": spent[-1],
            "input_tokens": int(others[0, -1]),
            "output_tokens": int(others[1, -1]),
        }
    ]


def other_work_warnings(found: list[OtherWork], began_unix: float) -> Iterator[Note]:
    """When it ran, and about how many joules it took."""

    def when(stretches: Sequence[Stretch]) -> str:
        largest = sorted(stretches, key=lambda own: -own["joules"])[:_MOST_LISTED]
        times = [
            f"from {max(own['start_unix'] - began_unix, 0):,.0f} to {own['end_unix'] - began_unix:,.0f} s into the run "
            f"({time.strftime('%H:%M:%S', time.gmtime(own['start_unix']))} UTC)"
            for own in sorted(largest, key=lambda own: own["start_unix"])
        ]
        return listed(times + [f"at {len(stretches) - len(times)} more times"] * (len(stretches) > len(times)))

    def about(stretches: Sequence[Stretch]) -> str:
        joules = sum(own["joules"] for own in stretches)
        return f"about {figure(float(f'{joules:.2g}'), 2)} J"

    if power := [own for own in found if own["seen_by"] == "power"]:
        devices = listed(list(dict.fromkeys(device for own in power for device in own["devices"])))
        yield Note(
            "other_work",
            f"Other work seems to have run {when(power)}: {devices} drew {about(power)} that the run's calls do not "
            "explain, and the queries of that time are charged for it.",
            "Stop other programs, and run again.",
        )
    if clients := [own for own in found if own["seen_by"] == "tokens"]:
        given, written = (sum(own[name] for own in clients) for name in ("input_tokens", "output_tokens"))
        yield Note(
            "other_clients",
            f"Other clients used the server {when(clients)}: it counted {given:,} input and {written:,} output tokens "
            f"beyond the run's. That is {about(clients)}, which the queries of that time are charged for.",
            "Keep the server to the run, and run again.",
        )
