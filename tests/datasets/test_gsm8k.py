import pytest

from ipw.scoring._scorer import find_scorer
from tests.support.files import outside_data, read_jsonl
from tests.support.questions import load
from tests.support.server import question_of, say


def solutions_of(solver):
    return [row[solver] for row in read_jsonl(outside_data("gsm8k/model-solutions.jsonl"))]


@pytest.mark.slow
def test_replayed_solutions_get_openais_label_on_every_row(run, server):
    path, solutions = outside_data("gsm8k/test.jsonl"), solutions_of("175b_verification")
    by_question = {row["question"]: own["solution"] for row, own in zip(read_jsonl(path), solutions, strict=True)}
    server.script = lambda request: say(by_question[question_of(request).rpartition("\n\n")[0]])

    results = run(agent="simple", dataset="gsm8k", data_path=path)

    assert results.queries.correct.tolist() == [own["is_correct"] for own in solutions]
    assert results.summary["correct"] == 742


@pytest.mark.slow
def test_so_do_those_of_a_weaker_model():
    questions, scorer = load("gsm8k", data_path=str(outside_data("gsm8k"))), find_scorer("number")
    for question, own in zip(questions, solutions_of("6b_finetuning"), strict=True):
        assert scorer.verdict(question.text, own["solution"], question.expected).correct == own["is_correct"], question
