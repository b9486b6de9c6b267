"""Recordings of programs that speak each API that the proxy passes."""

import dataclasses
import json
from pathlib import Path

import pytest

import ipw
from ipw._records.heard import HeardLine
from ipw.models import Prices
from tests.support.apis import anthropic_reply, ollama_reply
from tests.support.files import read_jsonl
from tests.support.outside import trace_of
from tests.support.records import check
from tests.support.server import call, fail, say

pytestmark = pytest.mark.slow

# Each client finds its address in its own variable, and sends no key.
CLIENT = """
    def send(variable, path, **body):
        _, _, host, *rest = os.environ[variable].split("/")
        connection = HTTPConnection(host)
        connection.request("POST", "/" + "/".join([*rest, path]), json.dumps({"model": "theirs", **body}))
        return connection.getresponse().read()
"""
ANTHROPIC = """
    def conversation(question, number):
        messages = [{"role": "user", "content": question}]
        asked = {"system": "Be brief.", "tools": [{"name": "add"}, {"name": "look"}], "stream": STREAM}
        yield send("ANTHROPIC_BASE_URL", "v1/messages", messages=messages, **asked)
        uses = [{"type": "tool_use", "id": f"toolu_{i}", "name": name, "input": {"n": number}}
                for i, name in enumerate(["add", "look"])]
        results = [{"type": "tool_result", "tool_use_id": f"toolu_{i}", "content": f"r{i}"} for i in (1, 0)]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
        yield send("ANTHROPIC_BASE_URL", "v1/messages", messages=messages, **asked)
"""
OLLAMA = """
    def conversation(question, number):
        messages = [{"role": "user", "content": question}]
        asked = {"tools": [{"function": {"name": name}} for name in ("add", "look")], "stream": STREAM}
        yield send("OLLAMA_HOST", "api/chat", messages=messages, **asked)
        made = [{"function": {"name": name, "arguments": {"n": number}}} for name in ("add", "look")]
        messages.append({"role": "assistant", "content": "", "tool_calls": made})
        messages += [{"role": "tool", "tool_name": name, "content": f"r{i}"} for i, name in [(1, "look"), (0, "add")]]
        yield send("OLLAMA_HOST", "api/chat", messages=messages, **asked)
"""


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("client", "reply"), [(ANTHROPIC, anthropic_reply), (OLLAMA, ollama_reply)], ids="ao")
def test_two_like_conversations_keep_their_own_turns_and_tools(recorded, server, client, reply, stream):
    server.script = [reply("", [("add", {"n": n}), ("look", {"n": n})], stream) for n in (1, 2)]
    server.script += [reply(text, [], stream) for text in ("One", "Two")]
    code = """
    a, b = conversation("Same?", 1), conversation("Same?", 2)
    for own in (a, b, a, b):
        next(own)
    """
    _, results = recorded(CLIENT + client.replace("STREAM", str(stream)) + code)
    queries, spans = results.queries, results.spans
    assert queries[["lm_calls", "tool_calls", "input_tokens", "output_tokens"]].values.tolist() == [[2, 2, 22, 6]] * 2
    assert spans.inferred.tolist() == (spans.kind == "tool").tolist() and spans.error.isna().all()
    assert [(s["thought"], s["action"], s["input"], s["observation"]) for s in trace_of(results)] == [
        ("Hm.", None, None, None),
        ("", "add", {"n": 1}, "r0"),
        ("", "look", {"n": 1}, "r1"),
        ("Hm.\nOne", None, None, None),
    ]
    check(list[HeardLine], read_jsonl(results.path / "calls.jsonl"))


def test_embeddings_and_the_loading_of_a_model_are_no_questions(recorded, server):
    vectors = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 4, "total_tokens": 4}}
    loaded = {"done": True, "done_reason": "load", "response": ""}
    written = {
        "choices": [{"text": "42", "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 2},
    }
    generated = {"response": "43", "done": True, "prompt_eval_count": 8, "eval_count": 1}
    server.script = [
        loaded,
        loaded,
        vectors,
        *[{"embeddings": [[0.5]], "prompt_eval_count": 4}] * 2,
        written,
        generated,
    ]
    code = """
    send("OLLAMA_HOST", "api/generate")
    send("OLLAMA_HOST", "api/chat", messages=[])
    send("OPENAI_BASE_URL", "embeddings", input="A page")
    send("OLLAMA_HOST", "api/embed", input="A page")
    send("OLLAMA_HOST", "api/embed", input=["A page", "Another"])
    send("OPENAI_BASE_URL", "completions", prompt="First?")
    send("OLLAMA_HOST", "api/generate", prompt="Second?", stream=False)
    open("graded.csv", "w").write("question,correct\\nFirst?,1\\nSecond?,0\\n")
    """
    _, results = recorded(CLIENT + code, "--verdicts", "graded.csv")
    columns = ["query_id", "input_tokens", "output_tokens", "correct"]
    assert results.queries[columns].values.tolist() == [["1", 7, 2, True], ["2", 8, 1, False]]
    assert results.summary["outside_queries"]["calls"] == 5


def test_embeddings_alone_are_the_queries(recorded, server):
    server.script = [{"embeddings": [[0.5]], "prompt_eval_count": 4}]
    _, results = recorded(CLIENT + '    send("OLLAMA_HOST", "api/embed", input=["a", "bcd"])')
    assert results.queries[["input_tokens", "output_tokens"]].values.tolist() == [[1, 0], [3, 0]]


def test_tools_cost_nothing_only_where_none_can_have_run(recorded, server):
    server.script = [say("A"), say("B"), call("calculator"), say("C"), say("D"), say("E")]
    _, results = recorded("""
        ask("With tools, and none asked for", query="unused")
        ask("Nor here", query="unused")
        next(turns("Its result never comes", query="unanswered"))
        for name in ("plain", "plain", "alone"):
            post({"messages": [{"role": "user", "content": "Tools may be in the text"}]}, query=name)
    """)
    assert results.queries.tool_joules.fillna(-1).tolist() == [0, -1, -1, 0]


def test_kept_models_are_broken_down(recorded, server):
    server.script = lambda request: say("42", usage=(len(request["model"]), 1)) | {"model": request["model"]}
    code = """
        for model in ("small", "the-large", "small"):
            post({"model": model, "messages": [{"role": "user", "content": "Hi"}]}, query="q")
    """
    ended, results = recorded(code, "--keep-models")
    parts = results.summary["by_model"]
    assert [(p["model"], p["calls"], p["input_tokens"]) for p in parts] == [("small", 2, 10), ("the-large", 1, 9)]
    assert sum(part["joules"] for part in parts) == pytest.approx(results.summary["totals"]["lm_joules"])
    assert results.summary["model"] == "small + the-large"
    assert "By model" in ended.stdout and not results.summary["flags"]


def test_runs_are_told_apart_by_the_models_that_they_called(recorded, main):
    code = 'for n in "12": post({"model": "%s", "messages": [{"role": "user", "content": n}]})'
    small, large = (recorded(code % name, "--keep-models")[1] for name in ("small", "large"))
    assert main("export", small.path, "--format", "share", "--output", "copy").returncode == 0
    for first in (small, ipw.load("copy")):
        assert [row["label"] for row in ipw.compare([first, large]).rows] == ["small", "large"]


def test_each_kept_model_has_its_own_price_or_the_query_has_none(recorded, server, monkeypatch):
    monkeypatch.setattr("ipw.models._prices._provider", lambda model: {"provider_id": "openai"})
    monkeypatch.setattr("ipw.runs._record.whole.Prices", lambda own: Prices(dataclasses.replace(own, scope="client")))
    server.script = lambda request: say("42", usage=(1000, 100)) | {"model": request["model"]}
    code = """
        for query in ("gpt-4o", "gpt-4o-mini", "gpt-4o gpt-4o-mini", "gpt-4o unlisted"):
            for model in query.split():
                post({"model": model, "messages": [{"role": "user", "content": "Hi"}]}, query=query)
    """
    _, results = recorded(code, "--keep-models", "--model", "gpt-4o", "--energy-scope", "client")
    large, small, both, unknown = results.queries.cost_usd.fillna(-1)
    assert large > small > 0 and both == pytest.approx(large + small) and unknown == -1


def test_the_proxys_key_is_not_stored(recorded, server):
    def script(request):
        echo = json.dumps(request["messages"])
        return [call("calculator", address=echo), fail(400, echo), say(echo)][len(server.requests) - 1]

    server.script = script
    code = """
        open("key", "w").write(os.environ["OPENAI_API_KEY"])
        ask("What is at " + os.environ["OPENAI_BASE_URL"] + "?")
    """
    _, results = recorded(code)
    key = Path("key").read_bytes()
    assert key.decode() in server.requests[0]["messages"][1]["content"]
    assert [file.name for file in results.path.iterdir() if key in file.read_bytes()] == []


def test_a_shareable_copy_has_no_word_of_the_program(recorded, main, server):
    server.script = [call("calculator", sum="PRIVATE"), say("PRIVATE"), call("PRIVATE"), fail(400, "PRIVATE"), say("4")]
    Path("PRIVATE_module.py").touch()
    code = """
        import PRIVATE_module
        ask("PRIVATE one?"), ask("PRIVATE two?")
        open("PRIVATE.csv", "w").write("question,correct\\nPRIVATE one?,1\\nPRIVATE three?,0\\n")
    """
    _, results = recorded(code, "--verdicts", "PRIVATE.csv")
    assert "PRIVATE_module.py" in results.record["code"]["files"]
    assert main("export", results.path, "--format", "share", "--output", "copy").returncode == 0
    assert [file.name for file in Path("copy").iterdir() if b"PRIVATE" in file.read_bytes()] == []
    assert ipw.load("copy").summary["totals"] == results.summary["totals"]
