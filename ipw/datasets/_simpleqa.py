"""SimpleQA: short facts, from the model's memory."""

from collections.abc import Iterator

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset, Question
from ipw.datasets._source import rows_of

_REPOSITORY = "basicv8vc/SimpleQA"


def _read(settings: DatasetSettings) -> Iterator[Question]:
    for row in rows_of(_REPOSITORY, ["simple_qa_test_set.csv"], settings, ["problem", "answer"]):
        text, about = row.text("problem"), row.nested("metadata") if row.cells.get("metadata") else {}
        topic = about.get("topic") if isinstance(about, dict) else None
        yield Question(str(row.number), text, text, row.text("answer"), topic, place=row.place)


DATASET = Dataset(
    "Short facts, closed-book (needs a judge).",
    _read,
    scorer="judge",
    tools=(),
    splits=("test",),
    answers_at=(_REPOSITORY, "/simpleqa", "simple_qa_test_set"),
)
