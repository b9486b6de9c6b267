"""Write a recording's queries into its journal, and their verdicts into its scores. This can be done again."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator

from ipw._records.lines import EndLine, Interruption, JournalLine, Place, ScoreLine
from ipw._records.note import Note
from ipw._records.questions import DatasetFacts
from ipw.errors import UsageError
from ipw.runs._record.lines import end_line, score_line
from ipw.runs._record.queries import Query, Sorted, sort_out
from ipw.runs._record.verdicts import give_verdicts
from ipw.store import RunFolder

NO_SCORER = "none"
_HUNG_UP = ("The agent hung up", "stopped")


def gather(folder: RunFolder, verdicts: str | None = None, metric: str | None = None) -> None:
    """The caller holds the folder's lock. Verdicts that cannot be used are refused before anything is written."""
    frame = [line for line in folder.journal if line["type"] not in ("start", "end")]
    if not (began := next((line["unix"] for line in frame if line["type"] == "recording"), None)):
        return
    found = sort_out(folder.calls)
    notes = [*_notes(found), *give_verdicts(found, verdicts, metric, began)]
    tasks = list(dict.fromkeys(query.task for query in found.queries if query.task))
    _name(found.queries, len(tasks))
    scores: list[ScoreLine] = []
    stop = [line for line in frame if line["type"] == "stop"]
    folder.scores.replace([])
    folder.journal.replace(itertools.chain(frame[: len(frame) - len(stop)], _attempts(found, scores), stop))
    folder.scores.replace(scores)
    dataset: DatasetFacts = {**folder.record["dataset"], "queries_from": found.source}
    if tasks:
        dataset["name"] = tasks[0] if len(tasks) == 1 else f"{tasks[0]} and {len(tasks) - 1} more"
    dataset["warning_records"] = [note.record() for note in notes]
    folder.amend({**folder.record, "dataset": dataset, "scorer": scores[0]["scorer"] if scores else NO_SCORER})


def bring_up_to_date(folder: RunFolder, verdicts: str | None, metric: str | None) -> None:
    """For `ipw report`: take new verdicts, and gather a recording that was killed before it could be."""
    if verdicts or metric:
        with folder.locked():
            (gather if folder.has_calls() else _judge_rows)(folder, verdicts, metric)
    elif folder.has_calls() and "queries_from" not in folder.record["dataset"]:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(folder.locked())
            except UsageError:
                # It is still being recorded.
                return
            gather(folder)


def ending_of(status: int) -> str:
    """A sentence on a command that failed."""
    return f"The command {f'was killed by signal {-status}' if status < 0 else f'exited with status {status}'}."


def _judge_rows(folder: RunFolder, verdicts: str | None, metric: str | None) -> None:
    """Any other run has its rows already, and takes a table."""
    ends = (line for line in folder.journal if line["type"] == "end" and "interrupted" not in line)
    rows: dict[Query, EndLine] = {}
    for end in {(end["repeat"], end["position"]): end for end in ends}.values():
        question = end.get("question") or ""
        rows[Query(end["query_id"], [], question, question, end["repeat"])] = end
    notes = give_verdicts(Sorted("header", list(rows)), verdicts, metric, 0)
    with contextlib.closing(folder.scores.appender()) as scores:
        for query, end in rows.items():
            if query.verdict:
                scores.add(score_line(end, query.verdict))
    dataset = folder.record["dataset"]
    older = [own for own in dataset.get("warning_records", []) if not own["code"].startswith("verdict")]
    folder.amend({**folder.record, "dataset": {**dataset, "warning_records": older + [n.record() for n in notes]}})


def _name(queries: list[Query], tasks: int) -> None:
    """Ids hold their task where there are several, and one that comes again is a further repeat."""
    taken: set[tuple[str, int]] = set()
    for query in queries:
        if tasks > 1 and query.task:
            query.id = f"{query.task}/{query.id}"
        elif tasks == 1:
            query.task = None
        query.repeat = next(n for n in itertools.count(query.repeat) if (query.id, n) not in taken)
        taken.add((query.id, query.repeat))


def _attempts(found: Sorted, scores: list[ScoreLine]) -> Iterator[JournalLine]:
    positions: dict[str, int] = {}
    ended_well = bool(found.exit and not found.exit["status"] and not found.exit["interrupted"])
    for attempt, query in enumerate([*found.queries, *found.loose]):
        position = positions.setdefault(query.id, len(positions))
        place: Place = {"attempt": attempt, "query_id": query.id, "repeat": query.repeat, "position": position}
        yield {"type": "start", **place, "start_unix": query.times[0]}
        why: Interruption | None = None
        if attempt >= len(found.queries):
            why = "no_query"
        elif not (query.verdict or ended_well) and _was_under_way(query):
            why = "stopped"
        if query.window and query.window[1] == math.inf:
            query.window, why = (query.window[0], query.window[0]), "stopped"
        if query.times[1] < math.inf:
            yield end_line(query, place, why)
            scores += [score_line(place, query.verdict)] if query.verdict and not why else []


def _was_under_way(query: Query) -> bool:
    if query.result or not query.turns:
        return bool(query.result and query.result["cancelled"])
    last = query.turns[-1]
    return (last.error or "").startswith(_HUNG_UP) or bool(last.reply and last.reply["tools"])


def _notes(found: Sorted) -> Iterator[Note]:
    if (ending := found.exit) and (ending["status"] or ending["interrupted"]):
        cause = "The command was interrupted." if ending["interrupted"] else ending_of(ending["status"])
        yield Note(
            "command_failed", f"{cause} These are the queries that it had made.", "Record it again for the whole."
        )
    if ending and ending["paused_seconds"]:
        cause = f"ipw stood still for {ending['paused_seconds']:.0f} s, which the queries in flight are charged for."
        yield Note("run_suspended", cause, "Keep the machine awake, and record again.")
    seen = Counter(turn.request["from_inspect"] for query in [*found.queries, *found.loose] for turn in query.turns)
    if not seen:
        yield Note(
            "nothing_recorded",
            "The command made no model call through ipw's proxy.",
            "Make it use OPENAI_BASE_URL and OPENAI_API_KEY, or write {base_url} where it takes an address.",
        )
    if seen[True] and found.source != "hook":
        yield Note(
            "hook_not_loaded",
            "Inspect AI made calls, and ipw's hook announced no sample, so ids and scores are missing.",
            "Let Inspect inherit ipw's PYTHONPATH and IPW_RECORD_SAMPLES, on the same machine.",
        )
