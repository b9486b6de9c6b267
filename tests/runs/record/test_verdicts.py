"""Verdicts from outside, given to recordings whose calls are made up."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ipw.agents import bare_prompts, chat_prompt
from ipw.errors import UsageError
from ipw.runs._record.queries import sort_out
from ipw.runs._record.verdicts import give_verdicts
from tests.support.files import write_jsonl


def user(text):
    return {"role": "user", "content": text}


def heard(*calls):
    """Each call is a prompt or messages, and perhaps its reply and its output tokens. Call N takes second N."""
    lines = []
    for number, call in enumerate(calls):
        given, text, tokens = (*call, 1)[:3] if isinstance(call, tuple) else (call, "", 1)
        prompt, extends = (bare_prompts(given)[0], []) if isinstance(given, str) else chat_prompt(given)
        request = {"path": "", "query": None, "prompts": [prompt], "extends": extends, "results": {}}
        reply = {"facts": {"input_tokens": 10, "output_tokens": tokens}, "text": text, "tools": [], "mark": ""}
        lines.append({"type": "request", "call": number, "unix": number + 0.1, **request})
        lines.append({"type": "reply", "call": number, "unix": number + 0.9, **reply})
    return sort_out(lines)


def judged(found, path, metric=None):
    notes = {note.code: note for note in give_verdicts(found, str(path), metric, 0)}
    return {query.id: query.verdict and query.verdict.score for query in found.queries}, notes


def table(text):
    Path("graded.csv").write_text(text, encoding="utf-8-sig")
    return "graded.csv"


def test_a_question_is_found_as_whole_words_and_never_guessed():
    example = [user("Q: 2 + 2"), {"role": "assistant", "content": "4"}]
    found = heard(
        "Solve 12 + 25 now", "Solve  2 + 2 now", [*example, user("Q: 3 + 3")], "Twice", "Twice", "7 + 7 or 8 + 8"
    )
    rows = "question;correct\n2 + 2;WRONG\n12 + 25;1\n3 + 3; True\nTwice;1\nTwice;0\n7 + 7;1\n8 + 8;1\n"
    scores, notes = judged(found, table(rows))
    assert scores == {"1": 1, "2": 0, "3": 1, "4": None, "5": None, "6": None}
    assert (
        "3 of 6 queries" in notes["verdicts_unmatched"].cause and "4 of its rows" in notes["verdicts_unmatched"].cause
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("query_id,correct\n1,maybe\n", "line 2"),
        ("id,ok\n1,1\n", "found: id, ok"),
        ("query_id,correct\n7,1\n", "None of"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(text, words):
    with pytest.raises(UsageError, match=words):
        judged(heard("Hi"), table(text))


@pytest.mark.slow
def test_any_run_takes_a_table(run, main):
    path = run(max_queries=2).path
    assert main("report", path, "--verdicts", table("query_id,correct\nnone,0\n")).returncode == 2
    ended = main("report", path, "--verdicts", table("query_id,correct\n1,0\n2,1\n"), "--json")
    assert json.loads(ended.stdout)["accuracy"]["value"] == 0.5


def sample(number, requests, replies, **scores):
    arguments = {f"gen_args_{at}": {"arg_0": own[0], "arg_1": own[1]} for at, own in enumerate(requests)}
    names = [name for name in scores if name != "filter"]
    return {"doc_id": number, "arguments": arguments, "resps": replies, "metrics": names, "filter": "none", **scores}


def test_the_choices_of_a_document_make_one_row():
    choices = [[["-1.0", "False"]]] * 2
    Path("out/m").mkdir(parents=True)
    lines = [
        sample(number, [(text, " A"), (text, " B")], choices, perplexity=-2.5, acc=acc, acc_norm=1.0)
        for number, text, acc in [(0, "One?", 1.0), (1, "Two?", 0.0), (2, "Cached?", 1.0)]
    ]
    write_jsonl(Path("out/m/samples_arc_easy_2026-01-01T10-00-00.5.jsonl"), lines)
    write_jsonl(Path("out/m/samples_arc_easy_2026-01-02T10-00-00.5.jsonl"), [line | {"acc": 1.0} for line in lines])
    found = heard("Two? B", "One? A", "Two? A", "One? B", "Cached? A")
    scores, notes = judged(found, "out")
    assert scores == {"0": 1, "1": 0, "unmatched-5": None} and "acc_norm" in notes["verdict_metric_chosen"].cause
    assert [[turn.request["call"] for turn in query.turns] for query in found.queries] == [[1, 3], [0, 2], [4]]


def test_documents_with_one_prompt_are_told_apart_by_their_replies():
    asked = [([json.dumps([user("Same?")])], {"until": []})]
    lines = [
        sample(number, asked, [[reply]], exact_match=score * (name == "loose"), filter=name)
        for name in ("strict", "loose")
        for number, reply, score in [(0, "right", 1.0), (1, "wrong", 0.0)]
    ]
    file = write_jsonl(Path("samples_t_2026-01-01T10-00-00.jsonl"), lines)
    found = heard(([user("Same?")], "wrong"), ([user("Same?")], "right"))
    assert judged(found, file, "loose") == ({"0": 1, "1": 0}, {})
    assert [query.turns[0].reply["text"] for query in found.queries] == ["right", "wrong"]
    with pytest.raises(UsageError, match="exact_match,strict; exact_match,loose"):
        judged(found, file, "exact_match")


def test_harbors_trials_are_found_by_time_and_by_tokens():
    def trial(name, start, end, reward, tokens=None):
        times = [datetime.fromtimestamp(own, UTC).isoformat().replace("+00:00", "Z") for own in (start, end)]
        result = {
            "task_name": name,
            "agent_execution": {"started_at": times[0], "finished_at": times[1]},
            "agent_result": {"n_input_tokens": 10, "n_output_tokens": tokens},
            "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
            "exception_info": {"exception_type": "Timeout", "exception_message": "Late."} if reward is None else None,
        }
        Path("job", name).mkdir(parents=True)
        Path("job", name, "result.json").write_text(json.dumps(result))

    for own in [("alone", 0, 2, 1), ("a", 2, 4, 1, 7), ("b", 2, 4, None, 3), ("c", 4, 6, 1), ("d", 4, 6, 0)]:
        trial(*own)
    Path("job/result.json").write_text('{"n_total_trials": 5}')
    found = heard("First", "Second", ("B", "", 3), ("A", "", 7), "C", "D")
    scores, notes = judged(found, "job")
    assert scores == {"alone": 1, "a": 1, "b": 0, "unmatched-5": None, "unmatched-6": None}
    calls = {query.id: [turn.request["call"] for turn in query.turns] for query in found.queries}
    assert (calls["alone"], calls["a"], calls["b"]) == ([0, 1], [3], [2]) and "verdicts_unmatched" in notes
