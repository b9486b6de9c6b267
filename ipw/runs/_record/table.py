"""Verdicts from a table with `correct`, and `query_id` or `question`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ipw.datasets import key_of, read_rows, score_of
from ipw.errors import UsageError
from ipw.runs._record.matching import Matched, Metrics
from ipw.runs._record.queries import Query, Sorted, Verdict

_WORD = re.compile(r"\w+")
_BY_ID = "Give each row the id that its calls send in the header X-IPW-Query."
_BY_TEXT = "Each question must be in one query's first request. Where it is in several, use the header X-IPW-Query."


@dataclass(frozen=True, slots=True)
class _Entry:
    id: str | None
    repeat: str | None
    question: str | None
    score: float


def match(path: Path, found: Sorted, metrics: Metrics) -> Matched:
    """Rows that could be of several queries are used only if it makes no difference which is whose."""
    entries = list(_entries(path, metrics.wanted or "correct"))
    # Conversations are numbered as they arrive, which the table's author may not know.
    by_text = any(e.question for e in entries) and (found.source == "conversation" or not any(e.id for e in entries))
    groups: defaultdict[object, list[_Entry]] = defaultdict(list)
    for entry in entries:
        groups[_plain(entry.question or "") if by_text else (entry.id, entry.repeat)].append(entry)
    asked: defaultdict[object, list[Query]] = defaultdict(list)
    if by_text:
        asked.update(_askers([str(question) for question in groups], found.queries))
    else:
        for query in found.queries:
            for name in {query.id, f"{query.task}/{query.id}"}:
                asked[name, None].append(query)
                asked[name, str(query.repeat)].append(query)
    used = 0
    for key, rows in groups.items():
        if len(asked[key]) <= len(rows) and len({row.score for row in rows}) == 1:
            for query in asked[key]:
                query.verdict, used = Verdict("table", rows[0].score), used + 1
                if by_text or not query.result:
                    query.identity = _plain(rows[0].question or "") or query.identity
    return Matched([path], len(entries) - used, _BY_TEXT if by_text else _BY_ID)


def _entries(path: Path, column: str) -> Iterator[_Entry]:
    names = ("query_id", "repeat", "question", column)
    for row in read_rows(path, names, None, None):
        held = {key_of(name): name for name in row.cells}
        if key_of(column) not in held or not held.keys() & {"queryid", "question"}:
            raise UsageError(
                f"{row.place} needs {column}, and query_id or question (found: {', '.join(row.cells):.200}). "
                "Rename the columns, or name the verdicts' column with --verdict-metric."
            )
        name, repeat, question = (row.optional(held.get(key_of(own), own)) for own in names[:3])
        if (score := score_of(row, held[key_of(column)])) is not None:
            yield _Entry(name and name.strip(), repeat and repeat.strip(), question, score)


def _askers(questions: list[str], queries: list[Query]) -> dict[object, list[Query]]:
    """The queries that ask each question: those that ask nothing else, or else those whose first request holds it."""
    texts, known = {query: _plain(query.text) for query in queries}, set(questions) - {""}
    exact: defaultdict[object, list[Query]] = defaultdict(list)
    holding: defaultdict[str, list[Query]] = defaultdict(list)
    for query, text in texts.items():
        if (question := _plain(query.question)) in known:
            exact[question].append(query)
        else:
            for word in set(_WORD.findall(text)):
                holding[word].append(query)
    within: defaultdict[Query, list[str]] = defaultdict(list)
    for question in known:
        # Only those with its rarest word need be searched.
        for query in min((holding.get(word, []) for word in _WORD.findall(question)), key=len, default=[]):
            if _holds(texts[query], question):
                within[query].append(question)
    asked: defaultdict[object, list[Query]] = defaultdict(list)
    for query, own in within.items():
        own = [question for question in own if not any(question in other for other in own if other != question)]
        # Worked examples come in earlier messages.
        own = [question for question in own if _holds(_plain(query.question), question)] or own
        if len(own) == 1:
            asked[own[0]].append(query)
    return {**asked, **exact}


def _holds(text: str, question: str) -> bool:
    """As whole words, so that `2 + 2` is not found in `12 + 25`."""
    return question in text and bool(re.search(rf"(?<!\w){re.escape(question)}(?!\w)", text))


def _plain(text: str) -> str:
    return " ".join(text.split())
