"""GPQA Diamond: graduate-level science, with four options."""

import random
from collections.abc import Iterator

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import LETTERS, Dataset, Question, multiple_choice
from ipw.datasets._source import rows_of

_REPOSITORY = "Idavidrein/gpqa"
_OPTIONS = ["Correct Answer", "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3"]


def _read(settings: DatasetSettings) -> Iterator[Question]:
    for row in rows_of(_REPOSITORY, ["gpqa_diamond.csv"], settings, ["Question", *_OPTIONS]):
        id, text = row.optional("Record ID") or str(row.number), row.text("Question").strip()
        # The file always has the right option first. Only `random()` gives the same order on every Python.
        chance = random.Random(ascii((settings.seed or 0, text)))
        order = sorted(_OPTIONS, key=lambda _: chance.random())
        options, letter = [row.text(column).strip() for column in order], LETTERS[order.index(_OPTIONS[0])]
        yield multiple_choice(id, text, options, letter, row.optional("High-level domain"), row.place)


DATASET = Dataset(
    "Graduate-level science, multiple choice (gated).",
    _read,
    scorer="choice",
    splits=("train",),
    answers_at=(_REPOSITORY,),
)
