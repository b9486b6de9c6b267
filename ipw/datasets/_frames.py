"""FRAMES: questions that join facts from several Wikipedia pages."""

from collections.abc import Iterator

from ipw.datasets._dataset import Dataset, Placed, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._source import locate

_REPOSITORY = "google/frames-benchmark"
_ASK = "Reason first. Then end with a line 'FINAL ANSWER: ' and your answer."


def _read(split: str, data_path: str | None, encoding: str | None, sheet: str | None) -> Iterator[Question]:
    path = locate(_REPOSITORY, ["test.tsv"], split, data_path)
    for row in read_rows(path, ["Prompt", "Answer"], encoding, sheet):
        # The ids stand in a column with no name, which pandas calls "Unnamed: 0".
        id, text = row.optional("") or row.optional("Unnamed: 0") or str(row.number), row.text("Prompt")
        truth, category = row.text("Answer"), row.optional("reasoning_types")
        yield Placed(id, text, prompt=f"{text}\n\n{_ASK}", expected=truth, category=category, place=row.place)


DATASET = Dataset(
    "Facts joined from several web pages (needs a judge).",
    _read,
    scorer="judge",
    tools=("web_search", "fetch_url", "calculator"),
    splits=("test",),
    answers_at=(_REPOSITORY, "frames-benchmark"),
)
