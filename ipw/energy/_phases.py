"""Each model call's waiting, prefill and decode: by the server's timings, else by its stream, else by a fit."""

from dataclasses import dataclass, replace

import numpy as np

from ipw.energy._arrays import count_open, distance
from ipw.energy._queueing import Calls, fitted_schedules, prefill_starts, shown_slots
from ipw.energy._work import Usage, Work

# How much longer than its call a server's timings may be, in seconds and as a part of it: two clocks differ.
_SLACK_SECONDS, _SLACK = 0.002, 0.01
# No model decodes this fast, nor at this part of the run's usual time for a token. Such a stream was held back.
_LEAST_TOKEN_SECONDS, _LEAST_OF_USUAL = 0.0003, 0.15
# A reply is at least this late, and is not thought to be later than that.
_LEAST_LATE_SECONDS, _MOST_LATE_SECONDS = 0.002, 0.1
# Where every call seems to wait longer than the first, a delay of its replies is looked for, up to the second.
_NOTABLY_LATE_SECONDS, _LATEST_SECONDS = 0.015, 0.5


@dataclass(frozen=True, slots=True)
class Phases:
    """For each call, start <= served <= first <= end. Prefill ends with the first token."""

    start: np.ndarray
    served: np.ndarray
    first: np.ndarray
    end: np.ndarray
    # `server`, `stream` or `fitted`.
    source: np.ndarray
    # Whether prefill could be told from decode. If not, all of the call's service is shared out as decode is.
    divided: np.ndarray
    # How many seconds of the whole device it may have had beyond these phases, or short of them.
    doubt_seconds: np.ndarray
    # Why a better source was passed over, or None.
    note: np.ndarray
    # The tokens that prefill read, the tokens that decode wrote, and its mean context meanwhile. NaN is unknown.
    read: np.ndarray
    decoded: np.ndarray
    context: np.ndarray

    @property
    def late_seconds(self) -> float:
        """How late every reply may be, as behind a gateway: the least that a timed call seems to wait, if much."""
        waits = (self.served - self.start)[self.source == "server"]
        least = float(waits.min()) if len(waits) else 0.0
        return min(1.2 * least, _LATEST_SECONDS) * (least > _NOTABLY_LATE_SECONDS)


def slots_of(work: Work) -> int | None:
    """How many calls the server serves at once, if the work shows it."""
    own = np.setdiff1d(np.flatnonzero(work.span_is_lm), work.span_parent)
    usage = work.usage.where(own, known=np.ones(len(own), bool))
    return shown_slots(_calls(work.span_start[own], work.span_end[own], work.span_query[own], usage))


def phases_of(start: np.ndarray, end: np.ndarray, query: np.ndarray, usage: Usage, slots: int | None) -> list[Phases]:
    """The likeliest phases, then any others that fit nearly as well."""
    seconds, calls = end - start, _calls(start, end, query, usage)
    timed, streamed, note = _sources(seconds, calls.decoded, usage)
    first = np.where(timed, end - usage.decode_seconds, start + usage.first_token_seconds).clip(start, end)
    served = np.maximum(first - usage.prefill_seconds, start)
    fitted = ~timed & ~streamed
    source = np.select([timed, streamed], ["server", "stream"], "fitted")
    context = usage.input_tokens + calls.decoded / 2
    doubt, read = np.zeros(len(start)), calls.read[:, 0]
    known = Phases(start, served, first, end, source, ~fitted, doubt, note, read, calls.decoded, context)
    possible = [
        replace(
            known,
            served=np.where(fitted, schedule.served, served),
            first=np.where(fitted, schedule.first, first),
            divided=~fitted | schedule.divided,
            doubt_seconds=np.where(fitted, schedule.doubt_seconds, 0),
        )
        for schedule in (fitted_schedules(calls, slots) if fitted.any() else [])
    ]
    return [_completed(phases, calls, streamed) for phases in possible or [known]]


def _calls(start: np.ndarray, end: np.ndarray, query: np.ndarray, usage: Usage) -> Calls:
    return Calls(start, end, _read(start, query, usage), (usage.output_tokens - 1).clip(0))


def _sources(seconds: np.ndarray, decoded: np.ndarray, usage: Usage) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each call's timings can be used, else whether its stream can, and a note where one was passed over."""
    total = usage.prefill_seconds + usage.decode_seconds
    negative = (usage.prefill_seconds < 0) | (usage.decode_seconds < 0)
    too_long = total > seconds * (1 + _SLACK) + _SLACK_SECONDS
    timed = (total > 0) & ~negative & ~too_long
    given = ~np.isnan(usage.prefill_seconds) | ~np.isnan(usage.decode_seconds)

    writing = seconds - usage.first_token_seconds
    streamed = (usage.first_token_seconds >= 0) & (writing >= 0)
    pace = np.where(streamed & (decoded >= 3), writing / decoded.clip(1), np.nan)
    usual = np.nanmedian(pace) if not np.isnan(pace).all() else 0
    held = pace < max(_LEAST_TOKEN_SECONDS, _LEAST_OF_USUAL * usual)

    note = np.full(len(seconds), None)
    note[held] = "its stream came all at once"
    note[given | (timed.any() & ~np.isnan(decoded))] = "the server's timings are missing"
    note[too_long] = "the server's timings are longer than the call"
    note[negative] = "the server's timings are negative"
    note[timed] = None
    return timed, streamed & ~held & ~timed, note


def _read(start: np.ndarray, query: np.ndarray, usage: Usage) -> np.ndarray:
    """`Calls.read`. A server that gives no count of cached tokens may still have kept the query's last prompt."""
    uncached = (usage.input_tokens - np.nan_to_num(usage.cached_tokens)).clip(0)
    order, sent = np.lexsort((start, query)), np.zeros(len(start))
    sent[order[1:]] = np.nan_to_num(usage.input_tokens[order[:-1]]) * (np.diff(query[order]) == 0)
    return np.c_[uncached, np.where(np.isnan(usage.cached_tokens) & (sent < uncached), uncached - sent, uncached)]


def _completed(phases: Phases, calls: Calls, streamed: np.ndarray) -> Phases:
    """With the start of each streamed call's prefill, and the doubt that late replies leave."""
    served, doubt = phases.served.copy(), phases.doubt_seconds.copy()
    if streamed.any():
        used = np.flatnonzero(streamed | (phases.served < phases.end))
        starts, doubts = prefill_starts(calls.where(used), phases.first[used])
        served[streamed], doubt[streamed] = starts[streamed[used]], doubts[streamed[used]]
    # Service begins when a call comes or another hands over, so the gap from those shows how late the replies were.
    handovers = np.sort(np.r_[phases.end, phases.first])
    late = np.minimum(served - phases.start, distance(served, handovers)).clip(0, _MOST_LATE_SECONDS)
    # In a batch that gap is mostly the wait for the step under way.
    late /= 1 + count_open(phases.first, phases.end, served)
    usual = np.mean(late) if len(late) else 0
    return replace(phases, served=served, doubt_seconds=doubt + late + usual + _LEAST_LATE_SECONDS)
