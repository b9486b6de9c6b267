"""GSM8K: school word problems."""

from collections.abc import Iterator

from ipw.datasets._dataset import Dataset, Placed, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._source import locate

_REPOSITORY = "openai/gsm8k"
_PROMPT = "{}\n\nWork it out step by step. End with a line 'FINAL ANSWER: ' and the number alone."


def _read(split: str, data_path: str | None, encoding: str | None, sheet: str | None) -> Iterator[Question]:
    files = f"main/{split}-00000-of-00001.parquet", f"{split}.jsonl"
    path = locate(_REPOSITORY, files, split, data_path)
    for row in read_rows(path, ["question", "answer"], encoding, sheet):
        text, truth = row.text("question"), row.text("answer").rpartition("####")[2].strip()
        yield Placed(str(row.number), text, prompt=_PROMPT.format(text), expected=truth, place=row.place)


DATASET = Dataset(
    "School word problems.",
    _read,
    scorer="number",
    splits=("test", "train"),
    answers_at=(_REPOSITORY, "openai/grade-school-math"),
)
