"""GAIA: questions for a general assistant, some with an attachment."""

from collections.abc import Iterator
from pathlib import Path

from ipw.datasets._dataset import Dataset, Placed, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._source import locate
from ipw.errors import UsageError

_REPOSITORY = "gaia-benchmark/GAIA"
_PLACEHOLDER = "0-0-0-0-0"
_PROMPT = """{}

Reason first. Then end with one line: FINAL ANSWER: and a number, the shortest phrase that answers, or a \
comma-separated list of those. Write numbers in digits, without thousands separators or units. Write phrases \
without articles or abbreviations. Where the question asks for another form, follow the question."""


def _metadata(split: str) -> list[str]:
    return [f"2023/{split}/metadata.{suffix}" for suffix in ("parquet", "jsonl")]


def _read(
    split: str, data_path: str | None, encoding: str | None, sheet: str | None, level: int | None
) -> Iterator[Question]:
    path = locate(_REPOSITORY, _metadata(split), split, data_path)
    for row in read_rows(path, ["task_id", "Question", "Level"], encoding, sheet):
        if row.text("task_id") == _PLACEHOLDER or (level and row.text("Level") != str(level)):
            continue
        text, truth, file = row.text("Question"), row.optional("Final answer"), row.optional("file_name")
        if file and (Path(file).name != file or file.startswith("metadata.")):
            raise UsageError(f"{row.place}: {file!r} is not an attachment's plain file name. Correct it.")
        prompt = _PROMPT.format(f"{text}\n\nAttached file: {file}" if file else text)
        # The test split's answers are all "?", against which the official rule would pass an empty reply.
        id, truth, category = row.text("task_id"), None if truth == "?" else truth, f"level {row.text('Level')}"
        yield Placed(id, text, prompt=prompt, expected=truth, category=category, attachment=file, place=row.place)


def _fetch(file: str, split: str, data_path: str | None) -> Path:
    if data_path:
        return locate(_REPOSITORY, _metadata(split), split, data_path).parent / file
    return locate(_REPOSITORY, [f"2023/{split}/{file}"], split, data_path)


DATASET = Dataset(
    "Questions for a general assistant (gated).",
    _read,
    scorer="gaia",
    tools=("read_file", "python", "web_search", "fetch_url"),
    splits=("validation", "test"),
    answers_at=(_REPOSITORY, "gaia-benchmark"),
    fetch=_fetch,
)
