"""The proxy, as the real openai client and a bare HTTP client see it from inside a query."""

import json
import threading
from pathlib import Path

import httpx
import openai
import pytest

from ipw.errors import IpwError
from tests.support.files import read_jsonl
from tests.support.outside import trace_of
from tests.support.server import Raw, chunk, fail, say

HI = [{"role": "user", "content": "Hi"}]
USAGE = {"prompt_tokens": 11, "completion_tokens": 3}
RESPONSE = {
    "id": "r",
    "object": "response",
    "status": "completed",
    "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "42"}]}],
    "usage": {"input_tokens": 11, "output_tokens": 3, "output_tokens_details": {"reasoning_tokens": 2}},
}


@pytest.fixture
def inside(run):
    """Run one query whose agent is `work(client)`. Gives the results, and what `work` returned."""

    def finished(work, bare=False, **settings):
        seen = []

        def agent(question, base_url, api_key):
            if bare:
                headers = {"Authorization": f"Bearer {api_key}"}
                client = httpx.Client(base_url=base_url, headers=headers, trust_env=False, verify=False, timeout=60)
            else:
                client = openai.OpenAI(base_url=base_url, api_key=api_key, max_retries=0)
            with client:
                seen.append(work(client))
            return "42"

        results = run(agent=agent, **{"max_queries": 1} | settings)
        assert set(results.queries.status) == {"ok"}, results.queries.error[0]
        return results, seen[-1]

    return finished


def tokens(results):
    return results.queries.input_tokens[0], results.queries.output_tokens[0]


@pytest.mark.slow
@pytest.mark.parametrize("asks", [False, True])
def test_a_stream_is_counted_and_shows_usage_only_to_an_agent_that_asks(inside, server, asks):
    last = chunk({}) | {"choices": [], "usage": USAGE}
    server.script = [Raw(chunks=[chunk({"content": "4"}, usage=None), chunk({"content": "2"}, "stop"), last])]
    options = {"stream_options": {"include_usage": True}} if asks else {}
    results, seen = inside(
        lambda client: [
            c.to_dict() for c in client.chat.completions.create(model="m", messages=HI, stream=True, **options)
        ]
    )
    plain = [chunk({"content": "4"}), chunk({"content": "2"}, "stop")]
    assert seen == (server.script[0].chunks if asks else plain)
    assert tokens(results) == (11, 3) and server.requests[0]["stream_options"] == {"include_usage": True}
    assert results.spans.first_token_seconds[0] > 0 and trace_of(results)[0]["thought"] == "42"


@pytest.mark.slow
def test_a_chunk_arrives_before_the_server_sends_the_next(inside, server):
    arrived, in_time = threading.Event(), []

    class Second(dict):
        def items(self):
            in_time.append(arrived.wait(20))
            return super().items()

    server.script = [Raw(chunks=[chunk({"content": "4"}), Second(chunk({"content": "2"}, "stop"))])]
    inside(lambda client: [arrived.set() for _ in client.chat.completions.create(model="m", messages=HI, stream=True)])
    assert in_time == [True]


@pytest.mark.slow
def test_events_may_be_split_anywhere_and_end_in_crlf(inside, server):
    events = [chunk({"content": "é"}, "stop"), {"choices": [], "usage": USAGE}]
    text = ": ping\r\n\r\n" + "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
    server.script = [Raw(chunks=[part for i in range(0, len(text), 9) for part in (text[i : i + 9], 0.001)])]
    body = {"messages": HI, "stream": True, "stream_options": {"include_usage": True}}
    results, seen = inside(lambda client: client.post("chat/completions", json=body).text, bare=True)
    assert seen == text + "data: [DONE]\n\n" and tokens(results) == (11, 3)


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_responses_pass_through_and_are_counted(inside, server, stream):
    events = [
        {"type": "response.output_text.delta", "delta": "42"},
        {"type": "response.completed", "response": RESPONSE},
    ]
    server.script = [Raw(chunks=events) if stream else RESPONSE]

    def work(client):
        reply = client.responses.create(model="m", input="Hi", stream=stream)
        return [event.to_dict() for event in reply] if stream else reply.to_dict()

    results, seen = inside(work, max_tokens=50)
    assert seen == (events if stream else RESPONSE) and "/v1/responses" in server.paths
    assert tokens(results) == (11, 3) and results.queries.reasoning_tokens[0] == 2
    assert server.requests == [{"model": "scripted", "input": "Hi", "stream": stream, "max_output_tokens": 50}]


@pytest.mark.slow
def test_a_response_that_fills_its_cap_is_truncated_whatever_its_status(inside, server):
    server.script = [RESPONSE]
    for cap, reason in ((3, "truncated"), (4, "answered")):
        results, _ = inside(lambda client: client.post("responses", json={"input": "Hi"}), bare=True, max_tokens=cap)
        assert results.queries.stop_reason[0] == reason


def test_a_stream_that_the_server_cuts_is_cut_for_the_agent(inside, server):
    server.script = [say("4"), Raw(chunks=[chunk({"content": "4"}), 30])]

    def work(client):
        client.post("chat/completions", json={"messages": HI})
        with client.stream("POST", "chat/completions", json={"messages": HI, "stream": True}) as reply:
            server.close()
            with pytest.raises(httpx.TransportError):
                reply.read()

    with pytest.raises(IpwError, match="no longer serves"):
        inside(work, bare=True)
    (end,) = [line for line in read_jsonl(next(Path().glob("results/*/journal.jsonl"))) if line["type"] == "end"]
    assert "stream ended" in end["events"][-1][2]["error"] and end["output_tokens"] is None


def test_an_error_passes_through_and_is_a_span(inside, server):
    server.script = [fail(429, "Slow down", Retry_After=7), say("42", finish="length")]
    results, (first, _) = inside(lambda c: [c.post("chat/completions", json={"messages": HI}) for _ in "12"], bare=True)
    assert (first.status_code, first.headers["retry-after"]) == (429, "7")
    assert first.json() == {"error": {"message": "Slow down"}} and "429: Slow down" in results.spans.error[0]
    assert tokens(results) == (10, 5) and results.queries.stop_reason[0] == "truncated"


@pytest.mark.slow
@pytest.mark.parametrize(("finish", "counted"), [("stop", True), (None, False)])
def test_an_agent_that_hangs_up_is_counted_if_the_model_had_finished(inside, server, finish, counted):
    pause = 0.1 if counted else 30
    server.script = [say("4"), Raw(chunks=[chunk({"content": "42"}, finish), pause, {"choices": [], "usage": USAGE}])]

    def work(client):
        client.chat.completions.create(model="m", messages=HI)
        next(client.chat.completions.create(model="m", messages=HI, stream=True))

    results, _ = inside(work)
    assert results.queries.input_tokens.dropna().tolist() == ([21] if counted else [])
    assert results.spans.error.count() == (0 if counted else 1)


@pytest.mark.slow
def test_other_keys_and_a_finished_querys_key_are_refused(inside, server):
    keys = ["Bearer wrong", "Bearer not-needed", "Bearer"]

    def work(client):
        tried = [client.post("chat/completions", json={"messages": HI}, headers={"Authorization": k}) for k in keys]
        keys.append(client.headers["Authorization"])
        return [reply.status_code for reply in tried]

    assert inside(work, bare=True, max_queries=2)[1] == [401] * 4 and not server.requests


def test_only_model_calls_are_sent_on(inside, server):
    def work(client):
        replies = [client.post("files", json={"input": "x"}), client.post("chat/completions", content="[")]
        return [reply.status_code for reply in replies], client.get("models").json()["data"][0]["id"]

    results, seen = inside(work, bare=True)
    assert seen == ([404, 400], "scripted") and not server.requests
    assert "no_model_call" in results.queries["flags"][0]


@pytest.mark.parametrize(
    ("settings", "asked", "sent"),
    [
        ({}, {"temperature": 0.7}, {"temperature": 0.7, "max_tokens": 4096}),
        ({"temperature": 0}, {"temperature": 0.7, "max_tokens": 9}, {"temperature": 0, "max_tokens": 9}),
        ({"max_tokens": 50}, {"max_completion_tokens": 999}, {"max_tokens": 50}),
    ],
)
def test_the_run_sets_the_model_its_temperature_and_an_upper_cap(inside, server, settings, asked, sent):
    server.script = [say("42")]
    inside(lambda client: client.chat.completions.create(model="gpt-4o", messages=HI, **asked), **settings)
    assert server.requests == [{"model": "scripted", "messages": HI, **sent}]


@pytest.mark.slow
def test_a_seed_gives_each_call_another_seed_and_each_run_the_same_ones(inside, server):
    server.script = [say("42")]
    for _ in range(2):
        inside(lambda client: [client.post("chat/completions", json={"messages": HI}) for _ in "12"], True, seed=1)
    a, b, c, d = (request["seed"] for request in server.requests)
    assert a != b and (a, b) == (c, d)
