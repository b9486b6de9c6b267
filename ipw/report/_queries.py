"""The queries of a run's page, as blocks of data that together keep the page under 10 MB."""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipw._text import inert
from ipw.analysis import Results, Steps, numbers, outcomes, power_of
from ipw.report._facts import OUTCOME_NAMES
from ipw.report._timeline import PHASES, phases_of

# The table may take the first, the table and every row's texts the second, and steps what is left of the third.
_TABLE_BYTES, _TEXT_BYTES, _ALL_BYTES = 4_000_000, 7_000_000, 8_500_000
# A smaller block stays readable. A browser unpacks a block of steps only when one of its rows is opened.
_PLAIN_BYTES, _STEP_BLOCK_BYTES = 200_000, 500_000
# Unpacking would delay the first rows.
_PLAIN_TABLE_BYTES = 2_000_000
# However well they pack, more would take too long to write and to open.
_MOST_UNPACKED_BYTES = 30_000_000
_CELL_CHARACTERS, _TEXT_CHARACTERS = 60, 4000
_TEXTS = ("question", "answer", "expected", "error")
# A phone shows the first three.
_COLUMNS = {
    "query_id": "Query",
    "outcome": "Outcome",
    "joules": "Joules",
    "cost_usd": "Dollars",
    "repeat": "Repeat",
    "category": "Category",
    "answer": "Answer",
    "prefill_joules": "Prefill J",
    "decode_joules": "Decode J",
    "seconds": "Seconds",
    "input_tokens": "Tokens in",
    "output_tokens": "Tokens out",
    "lm_calls": "Model calls",
    "tool_calls": "Tool calls",
}


@dataclass(frozen=True, slots=True)
class Queries:
    """`blocks` are safe inside a script element, and go by its id. `left_out` says what they lack."""

    blocks: dict[str, str]
    left_out: list[str]


def queries_of(results: Results) -> Queries:
    """Every row has its question, answer and error. When not all steps fit, the costliest queries keep theirs."""
    queries, steps = results.queries, Steps(results)
    headings, columns = _columns(results)
    costliest = np.argsort(-np.nan_to_num(numbers(queries, "joules")), kind="stable").tolist()
    while True:
        rows = sorted(costliest)
        cells = {name: [column[row] for row in rows] for name, column in columns.items()}
        table = _block(_json(cells), _PLAIN_TABLE_BYTES)
        if len(table) <= _TABLE_BYTES:
            break
        del costliest[int(0.95 * len(rows) * _TABLE_BYTES / len(table)) :]

    answers = queries.answer.to_numpy(object, na_value=None)
    whole = {row: _texts(steps, row, answers[row]) for row in rows}
    texts, most = _fitted(whole.values(), _TEXT_BYTES - len(table))

    places, stories = {row: place for place, row in enumerate(rows)}, _Stories(results, steps)
    blocks, block_of = {"table": table, "texts": texts}, [-1] * len(rows)
    room = _ALL_BYTES - len(table) - len(texts)
    told = ((places[row], _json(stories.of(row, whole[row], most))) for row in costliest)
    for number, batch in enumerate(_batches(told)):
        block = _block("{" + ",".join(f'"{place}":{story}' for place, story in batch.items()) + "}")
        if (room := room - len(block)) < 0:
            break
        blocks[f"steps-{number}"] = block
        for place in batch:
            block_of[place] = number

    about = {"headings": headings, "outcomes": OUTCOME_NAMES, "phases": PHASES, "queries": len(queries)}
    about |= {"run": inert(results.summary["run_id"])}
    blocks = {"about": _block(_json(about)), **blocks, "blocks": _block(_json(block_of))}
    with_steps = len(rows) - block_of.count(-1)
    cut = any(len(text or "") > most for own in whole.values() for text in own.values())
    left_out = {
        f"The table holds only the {len(rows):,} costliest of {len(queries):,} queries. queries.csv has all.": (
            len(rows) < len(queries)
        ),
        f"Replies and steps are here for {with_steps:,} of {len(queries):,} queries, the costliest first.": (
            with_steps < len(rows)
        ),
        f"Of a text of over {most:,} characters, the filter reads only the start and the end.": cut,
    }
    return Queries(blocks, [note for note, holds in left_out.items() if holds])


def _columns(results: Results) -> tuple[dict[str, str], dict[str, list[str | float | None]]]:
    """The headings of the columns that have something to show, and their cells with each query's time in the plot."""
    queries, summary = results.queries, results.summary
    columns: dict[str, list[str | float | None]] = {
        "query_id": [*map(inert, queries.query_id)],
        "outcome": outcomes(queries).tolist(),
    }
    for name in ("category", "answer"):
        texts = queries[name].to_numpy(object, na_value=None)
        columns[name] = [
            text and inert(text[:_CELL_CHARACTERS]) + "…" * (len(text) > _CELL_CHARACTERS) for text in texts
        ]
    for name in [name for name in _COLUMNS if name not in columns]:
        columns[name] = [None if value != value else _short(value) for value in numbers(queries, name).tolist()]
    headings = _COLUMNS | {
        "joules": "Client's joules" if summary["energy_scope"] == "client" else "Joules",
        "cost_usd": "Dollars" + " (at least)" * summary["cost_is_lower_bound"],
    }
    columns = {name: columns[name] for name in headings if name == "query_id" or any(columns[name])}
    headings = {name: headings[name] for name in columns}
    columns["marks"] = [*marks_of(queries)]
    if power := power_of(results, 1):
        start = power.seconds_at(numbers(queries, "start_unix"))
        columns |= {"start": start.round(3).tolist(), "length": numbers(queries, "seconds").round(3).tolist()}
    return headings, columns


def marks_of(queries: pd.DataFrame) -> list[str]:
    """The words that the filter asks for exactly: each row's verdict, and the codes of the warnings that count it."""
    correct = numbers(queries, "correct")
    verdicts = np.select([correct == 1, correct == 0], ["correct", "wrong"], "unscored")
    failed = np.where(queries.status == "ok", "", "queries_failed")
    return [" ".join(filter(None, own)) for own in zip(verdicts, failed, queries["flags"].fillna(""), strict=True)]


def _texts(steps: Steps, row: int, answer: str | None) -> dict[str, str | None]:
    """What every row opens to, and what the filter reads."""
    trail = steps.of(row)
    tools = dict.fromkeys(step["name"] for step in trail["steps"] if step["kind"] != "lm")
    failures = dict.fromkeys(step["error"] for step in trail["steps"] if step["error"] != trail["error"])
    return {
        "question": trail["question"],
        "answer": answer,
        "expected": trail["expected"],
        "error": trail["error"],
        "tools": ", ".join(filter(None, tools)),
        "failures": "\n".join(filter(None, failures)),
    }


def _fitted(texts: Iterable[Mapping[str, str | None]], room: int) -> tuple[str, int]:
    """The block of all rows' texts, and the length to which they had to be cut."""
    rows, most = list(texts), _TEXT_CHARACTERS
    # Packing is slow, so a sample finds the length.
    for stride in dict.fromkeys([len(rows) // 300 + 1, 1]):
        while True:
            text = _json([_shortened(own, most) for own in rows[::stride]])
            block = _block(text, plain_bytes=_PLAIN_BYTES // stride)
            excess = stride * max(len(block) / room, len(text) / _MOST_UNPACKED_BYTES)
            if excess <= 1 or not most:
                break
            most = int(most / max(excess, 1.2))
    return block, most


class _Stories:
    """A query's reply and steps, with the place of each step in its time."""

    def __init__(self, results: Results, steps: Steps) -> None:
        queries, spans = results.queries, results.spans
        self._steps, self._places = steps, spans.groupby(["query_id", "repeat"], sort=False).indices
        self._keys = list(zip(queries.query_id.tolist(), queries.repeat.tolist(), strict=True))
        self._starts = numbers(queries, "start_unix")
        self._phases = numbers(spans, "start_unix")[:, None] + phases_of(spans)

    def of(self, row: int, texts: Mapping[str, str | None], most: int) -> dict[str, object]:
        """With those of the row's `texts` again that were cut to `most` characters."""
        trail = self._steps.of(row)
        phases = (self._phases[self._places.get(self._keys[row], [])] - self._starts[row]).round(3).tolist()
        steps = [_shortened(step) | {"phases": own} for step, own in zip(trail["steps"], phases, strict=True)]
        longer = {name: texts[name] for name in _TEXTS if most < min(len(texts[name] or ""), _TEXT_CHARACTERS)}
        return _shortened({**trail, **dict.fromkeys(_TEXTS), **longer, "steps": steps})


def _batches(stories: Iterable[tuple[int, str]]) -> Iterator[dict[int, str]]:
    """One story that is far too large leaves the room to the others."""
    batch, size, total = {}, 0, 0
    for place, story in stories:
        if len(story) > _ALL_BYTES // 4:
            continue
        if (total := total + len(story)) > _MOST_UNPACKED_BYTES:
            break
        batch[place] = story
        if (size := size + len(story)) > _STEP_BLOCK_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _shortened(fields: Mapping[str, object], most: int = _TEXT_CHARACTERS) -> dict[str, object]:
    """Without what is empty, and with long texts and numbers cut."""
    return {
        name: _cut(value, most) if isinstance(value, str) else _short(value) if isinstance(value, float) else value
        for name, value in fields.items()
        if value is not None and value != ""
    }


def _short(value: float) -> float:
    return round(value) if value >= 1000 or value.is_integer() else float(f"{value:.4g}")


def _cut(text: str, most: int) -> str:
    """The middle goes, since a reply ends with its answer and an error with its cause."""
    if len(text) > most:
        text = (
            f"{text[: most - most // 2]} […{len(text) - most:,} characters left out…] {text[len(text) - most // 2 :]}"
        )
    return inert(text)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _block(text: str, plain_bytes: int = _PLAIN_BYTES) -> str:
    """In ASCII, so that its length is its size. A large one is a JSON string: the base64 of the deflated text."""
    if len(text) <= plain_bytes:
        return json.dumps(json.loads(text), separators=(",", ":")).replace("<", "\\u003c")
    return f'"{base64.b64encode(zlib.compress(text.encode(), 4)).decode()}"'
