"""SimpleQA: short facts, from the model's memory."""

from collections.abc import Iterator

from ipw.datasets._dataset import Dataset, Placed, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._source import locate

_REPOSITORY = "basicv8vc/SimpleQA"


def _read(split: str, data_path: str | None, encoding: str | None, sheet: str | None) -> Iterator[Question]:
    path = locate(_REPOSITORY, ["simple_qa_test_set.csv"], split, data_path)
    for row in read_rows(path, ["problem", "answer"], encoding, sheet):
        text, about = row.text("problem"), row.nested("metadata") if row.cells.get("metadata") else {}
        topic = about.get("topic") if isinstance(about, dict) else None
        yield Placed(str(row.number), text, expected=row.text("answer"), category=topic, place=row.place)


DATASET = Dataset(
    "Short facts, closed-book (needs a judge).",
    _read,
    scorer="judge",
    tools=(),
    splits=("test",),
    answers_at=(_REPOSITORY, "/simpleqa", "simple_qa_test_set"),
)
