"""A user's own file of questions."""

from collections.abc import Iterator
from pathlib import Path

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset, Question
from ipw.datasets._rows import read_rows


def _read(settings: DatasetSettings) -> Iterator[Question]:
    for row in read_rows(Path(settings.dataset).expanduser()):
        text = row.text("question")
        yield Question(row.optional("id") or str(row.number), text, text, row.optional("answer"))


DATASET = Dataset("Your own questions.", _read, scorer="auto", takes=())
