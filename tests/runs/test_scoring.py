import json

import pytest

import ipw
from ipw.errors import UsageError
from tests.support.files import read_jsonl, write_jsonl
from tests.support.server import fail, question_of, say


@pytest.fixture
def capitals(tmp_path):
    return write_jsonl(tmp_path / "q.jsonl", [{"question": land, "answer": "Oslo"} for land in ("Norway", "Peru")])


@pytest.mark.slow
def test_scoring_again_makes_no_call_and_keeps_the_old_verdicts(run, main, server, capitals, tmp_path):
    server.script = [say("It is Oslo"), say("Lima")]
    folder = run(dataset=capitals).path
    server.close()
    (tmp_path / "loose_rules.py").write_text("def holds(answer, expected):\n    return expected in answer\n")

    summary = json.loads(main("report", folder, "--scorer", "loose_rules:holds", "--json").stdout)

    assert summary["correct"] == 1 == ipw.load(folder).summary["correct"]
    verdicts = [(line["scorer"], line["correct"]) for line in read_jsonl(folder / "scores.jsonl")]
    assert verdicts == [("auto", False)] * 2 + [("loose_rules:holds", True), ("loose_rules:holds", False)]


@pytest.mark.slow
def test_a_judge_runs_after_metering_and_its_failures_can_be_mended(run, server, capitals):
    judged = []

    def script(request):
        if request["model"] != "judge":
            return say("It is Oslo" if question_of(request) == "Norway" else "Lima")
        (journal,) = capitals.parent.glob("results/*/journal.jsonl")
        judged.append(read_jsonl(journal)[-1]["type"])
        return (
            fail(400, "busy") if len(judged) == 2 else say("INCORRECT" if "Lima" in question_of(request) else "CORRECT")
        )

    server.script = script
    first = run(dataset=capitals, scorer="judge", judge_model="judge", judge_base_url=server.url)
    assert (first.summary["scored"], first.summary["correct"]) == (1, 1) and first.queries["flags"][1] == "scorer_error"
    assert ipw.resume(first.path).queries.correct.tolist() == [True, False]
    assert judged == ["stop"] * 3


def test_a_judge_that_cannot_work_is_refused_before_metering(run, capitals, tmp_path):
    for settings, remedy in [({}, "--judge-model"), ({"judge_model": "gpt-4o"}, "OPENAI_API_KEY")]:
        with pytest.raises(UsageError, match=remedy):
            run(dataset=capitals, scorer="judge", **settings)
    assert not (tmp_path / "results").exists()
