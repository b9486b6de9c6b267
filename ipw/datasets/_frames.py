"""FRAMES: questions that join facts from several Wikipedia pages."""

from collections.abc import Iterator

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset, Question
from ipw.datasets._source import rows_of

_REPOSITORY = "google/frames-benchmark"
_ASK = "Reason first. Then end with a line 'FINAL ANSWER: ' and your answer."


def _read(settings: DatasetSettings) -> Iterator[Question]:
    for row in rows_of(_REPOSITORY, ["test.tsv"], settings, ["Prompt", "Answer"]):
        # The ids stand in a column with no name, which pandas calls "Unnamed: 0".
        id, text = row.optional("") or row.optional("Unnamed: 0") or str(row.number), row.text("Prompt")
        category = row.optional("reasoning_types")
        yield Question(id, text, f"{text}\n\n{_ASK}", row.text("Answer"), category, place=row.place)


DATASET = Dataset(
    "Facts joined from several web pages (needs a judge).",
    _read,
    scorer="judge",
    tools=("web_search", "fetch_url", "calculator"),
    splits=("test",),
    answers_at=(_REPOSITORY, "frames-benchmark"),
)
