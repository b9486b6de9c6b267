"""The proxy with each API, several models, and tools that it can only infer."""

import contextlib
import gc
import time
import weakref

import httpx
import pytest

import ipw
from ipw.agents._outside.proxy import Proxy
from ipw.agents._outside.wire import tool_results
from ipw.analysis import stories_of
from ipw.models import Connection, Prices, connect
from ipw.models._server import SGLang
from ipw.store import RunFolder, write_shareable
from ipw.telemetry import Span
from tests.support.apis import anthropic_reply, ollama_reply
from tests.support.outside import trace_of
from tests.support.server import Raw, calls, fail, say

HI = [{"role": "user", "content": "Hi"}]
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("add", "look")]
USAGE = {"prompt_tokens": 11, "completion_tokens": 3}


def client_for(url, **headers):
    return httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60)


@pytest.fixture
def inside(run):
    """The results of queries whose agent is `work(post)`."""

    def finished(work, **settings):
        def agent(question, base_url, api_key):
            with client_for(base_url, **{"x-api-key": api_key}) as client:
                work(lambda path, **body: client.post(path, json=body))
            return "42"

        results = run(agent=agent, **{"max_queries": 1} | settings)
        assert set(results.queries.status) == {"ok"}, results.queries.error[0]
        return results

    return finished


@pytest.fixture
def listening(server):
    """A client of a whole program, with a key of its own, and the calls that are heard. The server is SGLang."""
    heard = []
    model = SGLang(id="scripted", base_url=server.url, api_key="real-key-0123456789")
    with (
        contextlib.closing(Proxy(Connection(model, "full", max_tokens=7, temperature=0.1))) as proxy,
        proxy.listening(heard.append) as key,
        client_for(proxy.url_for(key), Authorization="Bearer EMPTY") as client,
    ):
        yield client, heard


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("path", "reply"), [("/v1/messages", anthropic_reply), ("/api/chat", ollama_reply)])
def test_a_turn_with_two_tools_is_read_in_anthropics_and_ollamas_apis(inside, server, path, reply, stream):
    server.script = [reply("Wait.", [("add", {"a": 1}), ("look", {})], stream), reply("42", [], stream)]
    if reply is anthropic_reply:
        parts = [{"type": "tool_result", "tool_use_id": f"toolu_{i}", "content": f"r{i}"} for i in (1, 0)]
        results = [{"role": "user", "content": parts}]
    else:
        results = [{"role": "tool", "tool_name": name, "content": f"r{i}"} for i, name in [(1, "look"), (0, "add")]]

    def work(post):
        post(path, model="theirs", messages=HI, stream=stream)
        post(path, model="theirs", messages=[*HI, {"role": "assistant"}, *results], stream=stream)

    found = inside(work, max_tokens=50, temperature=0.5)
    spans, steps = found.spans, trace_of(found)
    assert spans.name.tolist() in (["scripted", *tools, "scripted"] for tools in (["add", "look"], ["look", "add"]))
    assert spans.inferred.tolist() == [False, True, True, False] and spans.error.isna().all()
    assert (found.queries.input_tokens[0], found.queries.output_tokens[0]) == (22, 6) and path in server.paths
    assert [(s["thought"], s["action"], s["input"], s["observation"]) for s in steps[:3]] == [
        ("Hm.\nWait.", "add", {"a": 1}, "r0"),
        ("", "look", {}, "r1"),
        ("Hm.\n42", None, None, None),
    ]
    assert (spans.first_token_seconds[0] > 0) == stream
    sent = server.requests[0]
    if reply is ollama_reply:
        assert (spans.prefill_seconds[0], spans.decode_seconds[0]) == (0.0001, 0.0002)
        assert sent["options"] == {"temperature": 0.5, "num_predict": 50}
    else:
        assert (sent["model"], sent["max_tokens"], sent["temperature"]) == ("scripted", 50, 0.5)


@pytest.mark.parametrize(("path", "reply"), [("messages", anthropic_reply), ("api/chat", ollama_reply)])
def test_a_stream_that_ends_early_has_unknown_tokens(listening, server, path, reply):
    client, heard = listening
    server.script = [whole := reply("42", [], True)]
    del whole.chunks[3:]
    client.post(path, json={"messages": HI, "stream": True})
    ended = heard[0].visit.episode.recorder.get_events()[-1].metadata
    assert "stream ended" in ended["error"] and "output_tokens" not in ended


@pytest.mark.parametrize("stream", [False, True])
def test_a_completion_is_counted_and_keeps_a_cap_of_zero(inside, server, stream):
    body = {"choices": [{"index": 0, "text": "42", "finish_reason": "stop"}]}
    server.script = [Raw(chunks=[body, {"choices": [], "usage": USAGE}]) if stream else body | {"usage": USAGE}]
    found = inside(lambda post: [post("completions", prompt="Hi", stream=stream, max_tokens=n) for n in (99_999, 0)])
    assert [request["max_tokens"] for request in server.requests] == [4096, 0]
    assert found.spans.output_tokens.tolist() == [3, 3] and trace_of(found)[0]["thought"] == "42"


@pytest.mark.parametrize(("llama_cpps", "counted"), [({}, [11]), ({"timings": {"prompt_ms": 1}}, [])])
def test_llama_cpps_count_of_one_prompt_is_not_taken_for_that_of_several(inside, server, llama_cpps, counted):
    choices = [{"index": index, "text": "42", "finish_reason": "stop"} for index in (0, 1)]
    server.script = [{"choices": choices, "usage": USAGE} | llama_cpps]
    assert inside(lambda post: post("completions", prompt=["a", "b"])).queries.input_tokens.dropna().tolist() == counted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("embeddings", {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 4, "total_tokens": 4}}),
        ("api/embed", {"embeddings": [[0.5]], "prompt_eval_count": 4}),
    ],
)
def test_an_embedding_keeps_its_model_and_writes_no_tokens(inside, server, path, body):
    server.script = [say("4", finish="length"), body]
    found = inside(lambda post: [post("chat/completions", messages=HI), post(path, model="embedder", input="Hi")])
    row = found.queries.iloc[0]
    assert server.requests[1] == {"model": "embedder", "input": "Hi"}
    assert (row.input_tokens, row.output_tokens, row.stop_reason) == (14, 5, "truncated")


@pytest.mark.parametrize(
    ("path", "body", "added"),
    [
        ("chat/completions", {"max_completion_tokens": 99, "temperature": 1}, {}),
        ("chat/completions", {"stream": True}, {"stream_options": {"include_usage": True}}),
        ("completions", {"prompt": [[1, 2]], "max_tokens": 0, "echo": True}, {}),
        ("responses", {"max_output_tokens": 99}, {}),
        ("messages", {"max_tokens": 99, "stream": True}, {}),
        ("api/chat", {"options": {"num_predict": 99}}, {}),
    ],
)
def test_a_whole_programs_request_changes_only_in_its_model_and_usage(listening, server, path, body, added):
    server.script = [say("42")]
    assert listening[0].post(path, json=body | {"model": "theirs"}).status_code == 200
    assert server.requests == [body | added | {"model": "scripted"}] and server.keys == {"real-key-0123456789"}


def test_side_routes_pass_without_a_span_and_those_that_change_the_server_do_not(listening, server):
    client, heard = listening
    server.pages["/api/tags"], server.script = {"models": []}, [{"n": 1}, {"n": 1}, fail(400, "real-key-0123456789")]
    assert client.get("api/tags").json() == {"models": []}
    assert client.post("api/show", json={"model": "theirs"}).json() == {"n": 1}
    assert client.post("messages/count_tokens?beta=true", json={"messages": HI}).json() == {"n": 1}
    assert "[hidden]" in client.post("tokenize", json={"content": "Hi"}).text
    assert client.post("api/pull", json={"model": "m"}).status_code == 404
    assert server.paths == {"/api/show", "/v1/messages/count_tokens?beta=true", "/tokenize"} and not heard
    assert server.requests[0] == {"model": "scripted"}
    assert client.get(str(client.base_url).replace("ipw-", "ipw-0") + "api/tags").status_code == 401


def test_nothing_is_kept_of_a_call_that_has_ended(listening, server):
    client, heard = listening
    server.script = [calls(("add", {}))]
    for _ in "12":
        client.post("chat/completions", json={"messages": HI})
    first = [weakref.ref(own) for own in (heard[0].relay, heard[0].visit)]
    heard.clear()
    gc.collect()
    assert [own() for own in first] == [None, None]


def test_results_are_found_in_each_api():
    parts = [{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "1"}]}]
    messages = [{"role": "user", "content": parts}, *({"role": "tool", "content": text} for text in "23")]
    assert list(tool_results({"messages": messages}).values()) == ["1", "2", "3"]
    assert tool_results({"input": [{"type": "function_call_output", "call_id": "b", "output": "4"}]}) == {"b": "4"}


@pytest.mark.slow
def test_a_tool_lasts_until_its_result_comes_and_a_query_without_one_spent_nothing_on_tools(inside, server, tmp_path):
    server.script = [calls(("add", {}), ("secret words", {})), fail(429, "Wait"), say("42")]
    results = [{"role": "tool", "tool_call_id": f"call_{i}", "content": "3"} for i in (0, 1)]

    def work(post):
        if "tool_calls" in post("chat/completions", messages=HI, tools=TOOLS).text:
            time.sleep(0.05)
            for _ in "12":
                post("chat/completions", messages=HI + results, tools=TOOLS)

    found = inside(work, max_queries=2)
    copy = write_shareable(RunFolder(found.path), tmp_path / "copy", "machine").path
    assert "secret words" not in (copy / "journal.jsonl").read_text()
    for own in (found, ipw.load(copy)):
        queries, tools, models = own.queries, own.spans[own.spans.inferred], own.spans[~own.spans.inferred]
        assert queries.tool_calls.tolist() == [2, 0] and (tools.seconds >= 0.05).all() and tools.error.count() == 1
        assert (tools.start_unix + tools.seconds <= models.start_unix.iloc[1]).all()
        assert queries.tool_joules[0] > 0 == queries.tool_joules[1]
        parts = queries.lm_joules + queries.tool_joules + queries.overhead_joules
        assert parts.tolist() == pytest.approx(queries.joules.tolist())
        assert own.summary["by_model"][0]["input_tokens"] == 30
    step = next(step for step in stories_of(found, found.queries.query_id[0])[0]["steps"] if step["name"] == "add")
    assert step["observation"] == "3"


@pytest.mark.slow
def test_kept_models_are_broken_down(inside, server, main, tmp_path):
    server.script = lambda request: say("42", usage=(len(request["model"]), 1)) | {"model": request["model"]}

    def work(post):
        for model in ("small", "the-large", "small"):
            post("chat/completions", model=model, messages=HI)

    found = inside(work, keep_models=True)
    for own in (found, ipw.load(write_shareable(RunFolder(found.path), tmp_path / "copy", "machine").path)):
        parts = own.summary["by_model"]
        assert [(p["model"], p["calls"], p["input_tokens"]) for p in parts] == [("small", 2, 10), ("the-large", 1, 9)]
        assert sum(part["joules"] for part in parts) == pytest.approx(own.summary["totals"]["lm_joules"])
    for shown in (main("report", found.path).stdout, (found.path / "report.html").read_text()):
        assert "By model" in shown and "small and the-large" in shown
    assert "same_model" not in found.summary["flags"]


@pytest.mark.slow
def test_names_that_are_one_model_or_in_the_cloud_are_flagged(inside, server):
    server.script = [say("42")]
    found = inside(
        lambda post: [post("chat/completions", model=name, messages=HI) for name in ("a", "b:cloud")], keep_models=True
    )
    assert {"same_model", "second_model"} <= {own["code"] for own in found.summary["warning_records"]}


def test_each_call_has_its_own_models_price_or_the_query_has_none(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused-key")

    def dollars(run_model, *models):
        counts = {"input_tokens": 1000, "output_tokens": 100}
        spans = [Span("lm", 1.75e9, 1.75e9 + 1, counts | {"model": model}) for model in models]
        return Prices(connect(run_model)).of(spans).get("cost_usd")

    both = dollars("gpt-4o", "gpt-4o") + dollars("gpt-4o-mini", "gpt-4o-mini")
    assert dollars("gpt-4o", "gpt-4o", "gpt-4o-mini") == pytest.approx(both)
    assert dollars("gpt-4o", "gpt-4o", "unlisted") is None
