"""What a run says of the attempts that have no row: those that were interrupted, and those that were replaced."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from ipw._records.lines import ScoreLine
from ipw._records.note import Note
from ipw._records.run import RunRecord
from ipw._records.summary import Replaced, Unclaimed
from ipw.analysis._energy import Energy
from ipw.analysis._figures import figure, percent, with_interval
from ipw.analysis._journal import Attempt
from ipw.analysis._metrics import metrics
from ipw.analysis._tables import tables

_INTERRUPTED = {
    "server": ("server_interrupted", "the server failed them", "See the server's log."),
    "suspended": ("run_suspended", "ipw was suspended or the machine slept", "Keep the machine awake."),
    "stopped": ("queries_cut_short", "the program or its meter stopped first", "Record it again for the whole."),
}


def replaced_of(
    record: RunRecord, attempts: list[Attempt], verdicts: Mapping[int, ScoreLine], energy: Energy
) -> Replaced | None:
    """The run's figures had no failed query been asked again, or None if none was."""
    firsts: dict[tuple[int, int], Attempt] = {}
    count = 0
    for attempt in attempts:
        if (end := attempt.end) and "interrupted" not in end:
            count += end["status"] != "ok" and not attempt.counts
            # One that was asked again only for its missing joules had no say in that.
            if end["status"] != "ok" or attempt.counts:
                firsts.setdefault((end["repeat"], end["position"]), attempt)
    if not count:
        return None
    chosen = set(map(id, firsts.values()))
    queries: pd.DataFrame = tables(record, [replace(a, counts=id(a) in chosen) for a in attempts], verdicts, energy)[0]
    found = metrics(queries, record["energy_scope"])
    return {
        "attempts": count,
        "accuracy": found["accuracy"],
        "joules_per_correct": found["joules_per_correct"],
        "joules_per_query": found["joules_per_query"],
        "usd_per_correct": found["usd_per_correct"],
    }


def replaced_in_words(replaced: Replaced) -> str:
    """A sentence, for wherever the run's figures are shown."""
    count, joules = replaced["attempts"], replaced["joules_per_correct"]
    cost = f", and a correct answer cost {with_interval(joules, ' J')}" if joules["value"] is not None else ""
    return (
        f"{count:,} failed {'attempt was' if count == 1 else 'attempts were'} replaced by asking again. "
        f"On first attempts, accuracy was {with_interval(replaced['accuracy'], word=percent)}{cost}."
    )


def unclaimed_of(attempts: list[Attempt], energy: Energy) -> Unclaimed | None:
    """The calls that belong to no query, or None if there is none."""
    if not (loose := [place for place, attempt in enumerate(attempts) if attempt.is_loose]):
        return None
    spans = [span for place in loose for span in attempts[place].spans if span.kind == "lm"]
    calls = round(sum(span.metadata.get("share", 1) for span in spans))
    return {"calls": calls, "joules": energy.attempts.joules.iloc[loose].sum(skipna=False)}


def attempt_warnings(attempts: list[Attempt], replaced: Replaced | None, unclaimed: Unclaimed | None) -> Iterator[Note]:
    """The warnings for all of these."""
    if unclaimed:
        yield Note(
            "calls_outside_queries",
            f"{unclaimed['calls']:,} of the model calls belong to no query, as a grader's do. Their "
            f"{figure(unclaimed['joules'])} J are in no row.",
            "If they are part of a query's work, send its id in the header X-IPW-Query.",
        )
    if replaced:
        yield Note("attempts_replaced", replaced_in_words(replaced), "A second chance flatters a model: report both.")
    counts = Counter(a.end["interrupted"] for a in attempts if a.end and "interrupted" in a.end and not a.is_loose)
    for why, count in counts.items():
        code, cause, remedy = _INTERRUPTED[why]
        yield Note(code, f"{count:,} of the attempts were interrupted, since {cause}. They count in no row.", remedy)
