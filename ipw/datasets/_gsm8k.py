"""GSM8K: school word problems."""

from collections.abc import Iterator

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset, Question
from ipw.datasets._source import rows_of

_REPOSITORY = "openai/gsm8k"
_PROMPT = "{}\n\nWork it out step by step. End with a line 'FINAL ANSWER: ' and the number alone."


def _read(settings: DatasetSettings) -> Iterator[Question]:
    files = f"main/{settings.split}-00000-of-00001.parquet", f"{settings.split}.jsonl"
    for row in rows_of(_REPOSITORY, files, settings, ["question", "answer"]):
        text, truth = row.text("question"), row.text("answer").rpartition("####")[2].strip()
        yield Question(str(row.number), text, _PROMPT.format(text), truth, place=row.place)


DATASET = Dataset(
    "School word problems.",
    _read,
    scorer="number",
    splits=("test", "train"),
    answers_at=(_REPOSITORY, "openai/grade-school-math"),
)
