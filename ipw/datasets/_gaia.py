"""GAIA: questions for a general assistant, some with an attachment."""

from collections.abc import Iterator
from pathlib import Path

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset, Question
from ipw.datasets._source import locate, rows_of
from ipw.errors import UsageError

_REPOSITORY = "gaia-benchmark/GAIA"
_PLACEHOLDER = "0-0-0-0-0"
_PROMPT = """{}

Reason first. Then end with one line: FINAL ANSWER: and a number, the shortest phrase that answers, or a \
comma-separated list of those. Write numbers in digits, without thousands separators or units. Write phrases \
without articles or abbreviations. Where the question asks for another form, follow the question."""


def _metadata(settings: DatasetSettings) -> list[str]:
    return [f"2023/{settings.split}/metadata.{suffix}" for suffix in ("parquet", "jsonl")]


def _read(settings: DatasetSettings) -> Iterator[Question]:
    for row in rows_of(_REPOSITORY, _metadata(settings), settings, ["task_id", "Question", "Level"]):
        if row.text("task_id") == _PLACEHOLDER or (settings.level and row.text("Level") != str(settings.level)):
            continue
        text, truth, file = row.text("Question"), row.optional("Final answer"), row.optional("file_name")
        if file and (Path(file).name != file or file.startswith("metadata.")):
            raise UsageError(f"{row.place}: {file!r} is not an attachment's plain file name. Correct it.")
        prompt = _PROMPT.format(f"{text}\n\nAttached file: {file}" if file else text)
        # The test split's answers are all "?", against which the official rule would pass an empty reply.
        yield Question(
            row.text("task_id"),
            text,
            prompt,
            None if truth == "?" else truth,
            f"level {row.text('Level')}",
            file,
            row.place,
        )


def _fetch(settings: DatasetSettings, file: str) -> Path:
    if settings.data_path:
        return locate(_REPOSITORY, _metadata(settings), settings).parent / file
    return locate(_REPOSITORY, [f"2023/{settings.split}/{file}"], settings)


DATASET = Dataset(
    "Questions for a general assistant (gated).",
    _read,
    scorer="gaia",
    tools=("read_file", "python", "web_search", "fetch_url"),
    splits=("validation", "test"),
    answers_at=(_REPOSITORY, "gaia-benchmark"),
    takes=("data_path", "encoding", "sheet", "level"),
    fetch=_fetch,
)
