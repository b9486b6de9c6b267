"""MMLU-Pro: questions from 14 subjects, with up to ten options."""

from collections.abc import Iterator

from ipw.datasets._choices import multiple_choice
from ipw.datasets._dataset import Dataset, Placed, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._source import locate

_REPOSITORY = "TIGER-Lab/MMLU-Pro"


def _read(split: str, data_path: str | None, encoding: str | None, sheet: str | None) -> Iterator[Question]:
    files = [f"data/{split}-00000-of-00001.parquet"]
    path = locate(_REPOSITORY, files, split, data_path)
    for row in read_rows(path, ["question", "options", "answer"], encoding, sheet):
        id = row.optional("question_id") or str(row.number)
        question = Placed(id, row.text("question"), category=row.optional("category"), place=row.place)
        yield multiple_choice(question, row.nested("options"), row.text("answer"))


DATASET = Dataset(
    "Multiple choice in 14 subjects.",
    _read,
    scorer="choice",
    splits=("test", "validation"),
    answers_at=(_REPOSITORY, "/mmlu-pro"),
)
