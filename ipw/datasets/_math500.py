"""MATH-500: competition mathematics."""

from collections.abc import Iterator

from ipw.datasets._dataset import Dataset, Placed, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._source import locate

_REPOSITORY = "HuggingFaceH4/MATH-500"
_ASK = "Work it out step by step, and put the final answer in \\boxed{}."


def _read(split: str, data_path: str | None, encoding: str | None, sheet: str | None) -> Iterator[Question]:
    path = locate(_REPOSITORY, ["test.jsonl"], split, data_path)
    for row in read_rows(path, ["problem", "answer"], encoding, sheet):
        id, text = row.optional("unique_id") or str(row.number), row.text("problem")
        truth, category = row.text("answer"), row.optional("subject")
        yield Placed(id, text, prompt=f"{text}\n\n{_ASK}", expected=truth, category=category, place=row.place)


DATASET = Dataset(
    "Competition mathematics (the extra math).",
    _read,
    scorer="math",
    splits=("test",),
    answers_at=(_REPOSITORY, "/math-500"),
)
