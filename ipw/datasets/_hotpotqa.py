"""HotpotQA: two-step questions, each with ten paragraphs of which two hold the answer."""

from collections.abc import Iterator

from ipw.datasets._dataset import Dataset, Placed, Question
from ipw.datasets._formats import read_rows
from ipw.datasets._formats.row import Row
from ipw.datasets._source import locate
from ipw.errors import UsageError

_REPOSITORY = "hotpotqa/hotpot_qa"
_ASK = "Answer from the paragraphs above. End with a line 'FINAL ANSWER: ' and the shortest phrase, or yes or no."


def _read(split: str, data_path: str | None, encoding: str | None, sheet: str | None) -> Iterator[Question]:
    files = ["distractor/validation-00000-of-00001.parquet", "hotpot_dev_distractor_v1.json"]
    path = locate(_REPOSITORY, files, split, data_path)
    for row in read_rows(path, ["question", "answer", "context"], encoding, sheet):
        id, text = row.optional("id") or row.optional("_id") or str(row.number), row.text("question")
        prompt = f"{_paragraphs(row)}\n\nQuestion: {text}\n\n{_ASK}"
        yield Placed(
            id, text, prompt=prompt, expected=row.text("answer"), category=row.optional("type"), place=row.place
        )


def _paragraphs(row: Row) -> str:
    context = row.nested("context")
    try:
        # The hub has a list of titles and a list of texts; the authors' file has pairs.
        pairs = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
        return "\n\n".join(f"{title}: {''.join(sentences)}" for title, sentences in pairs)
    except (KeyError, TypeError, ValueError):
        raise UsageError(f"{row.place}: 'context' is not titles with their sentences. Check the file.") from None


DATASET = Dataset(
    "Two-step questions on given paragraphs.",
    _read,
    scorer="f1",
    tools=(),
    splits=("validation",),
    answers_at=(_REPOSITORY, "hotpotqa/hotpot"),
)
