import pytest

from tests.support.files import outside_data, read_jsonl
from tests.support.server import question_of, say


@pytest.mark.parametrize(("solver", "correct"), [("6b_finetuning", 286), ("175b_verification", 742)])
def test_replayed_solutions_get_openais_label_on_every_row(run, server, solver, correct):
    path = outside_data("gsm8k/test.jsonl")
    solutions = [row[solver] for row in read_jsonl(outside_data("gsm8k/model-solutions.jsonl"))]
    by_question = {row["question"]: own["solution"] for row, own in zip(read_jsonl(path), solutions, strict=True)}
    server.script = lambda request: say(by_question[question_of(request).rpartition("\n\n")[0]])

    results = run(agent="simple", dataset="gsm8k", data_path=path)

    assert results.queries.correct.tolist() == [own["is_correct"] for own in solutions]
    assert results.summary["correct"] == correct
