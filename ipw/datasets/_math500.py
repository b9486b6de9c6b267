"""MATH-500: competition mathematics."""

from collections.abc import Iterator

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset, Question
from ipw.datasets._source import rows_of

_REPOSITORY = "HuggingFaceH4/MATH-500"
_ASK = "Work it out step by step, and put the final answer in \\boxed{}."


def _read(settings: DatasetSettings) -> Iterator[Question]:
    for row in rows_of(_REPOSITORY, ["test.jsonl"], settings, ["problem", "answer"]):
        id, text = row.optional("unique_id") or str(row.number), row.text("problem")
        yield Question(id, text, f"{text}\n\n{_ASK}", row.text("answer"), row.optional("subject"), place=row.place)


DATASET = Dataset(
    "Competition mathematics (the extra math).",
    _read,
    scorer="math",
    splits=("test",),
    answers_at=(_REPOSITORY, "/math-500"),
)
