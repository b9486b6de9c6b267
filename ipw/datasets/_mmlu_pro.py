"""MMLU-Pro: questions from 14 subjects, with up to ten options."""

from collections.abc import Iterator

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset, Question, multiple_choice
from ipw.datasets._source import rows_of

_REPOSITORY = "TIGER-Lab/MMLU-Pro"


def _read(settings: DatasetSettings) -> Iterator[Question]:
    files = [f"data/{settings.split}-00000-of-00001.parquet"]
    for row in rows_of(_REPOSITORY, files, settings, ["question", "options", "answer"]):
        id, options = row.optional("question_id") or str(row.number), row.nested("options")
        yield multiple_choice(
            id, row.text("question"), options, row.text("answer"), row.optional("category"), row.place
        )


DATASET = Dataset(
    "Multiple choice in 14 subjects.",
    _read,
    scorer="choice",
    splits=("test", "validation"),
    answers_at=(_REPOSITORY, "/mmlu-pro"),
)
