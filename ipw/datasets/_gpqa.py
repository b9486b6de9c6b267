"""GPQA Diamond: graduate-level science, with four options."""

import random
from collections.abc import Iterator

from ipw.datasets._choices import LETTERS, multiple_choice
from ipw.datasets._dataset import Dataset, Placed, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._source import locate

_REPOSITORY = "Idavidrein/gpqa"
_OPTIONS = ["Correct Answer", "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3"]


def _read(
    split: str, data_path: str | None, encoding: str | None, sheet: str | None, seed: int | None
) -> Iterator[Question]:
    path = locate(_REPOSITORY, ["gpqa_diamond.csv"], split, data_path)
    for row in read_rows(path, ["Question", *_OPTIONS], encoding, sheet):
        id, text = row.optional("Record ID") or str(row.number), row.text("Question").strip()
        # The file always has the right option first. Only `random()` gives the same order on every Python.
        chance = random.Random(ascii((seed or 0, text)))
        order = sorted(_OPTIONS, key=lambda _: chance.random())
        options, letter = [row.text(column).strip() for column in order], LETTERS[order.index(_OPTIONS[0])]
        question = Placed(id, text, category=row.optional("High-level domain"), place=row.place)
        yield multiple_choice(question, options, letter)


DATASET = Dataset(
    "Graduate-level science, multiple choice (gated).",
    _read,
    scorer="choice",
    splits=("train",),
    answers_at=(_REPOSITORY,),
)
