"""Servers that refuse what ipw adds, that pass a model on, or that need the Responses API."""

import json
import logging

import httpx
import pytest
from agno.agent import Agent
from agno.models.openai.like import OpenAILike

import ipw
from tests.support.server import WARM_UP, Raw, fail, observations, question_of, say, use_calculator


def through_the_proxy(question, base_url, api_key):
    body = {"model": "m", "messages": [{"role": "user", "content": question}]}
    reply = httpx.post(f"{base_url}/chat/completions", json=body, headers={"Authorization": f"Bearer {api_key}"})
    return reply.json()["choices"][0]["message"]["content"]


def run(server, refusal=lambda request: None, *, own=None, **settings):
    """Three questions, of a server that answers with `refusal` where that gives one."""

    def script(request):
        if question_of(request) == WARM_UP:
            return refusal(request) or say("ready")
        return refusal(request) or (use_calculator(request) if "tools" in request else say("FINAL ANSWER: 1"))

    server.script, server.warm_up = script, None
    where = {"model": "m", "base_url": server.url}
    if own == "agno":
        where = {"agent": Agent(model=OpenAILike(id="m", base_url=server.url))}
    elif own == "proxy":
        where["agent"] = through_the_proxy
    return ipw.run(**{"max_queries": 3, "idle_seconds": 0, "sensors": "estimate", **where, **settings})


def asked(server):
    return [request for request in server.requests if question_of(request) != WARM_UP]


WORDINGS = {
    "named": lambda name, request: fail(400, f'Unknown name "{name}": Cannot find field.'),
    "unnamed": lambda name, request: fail(400, "Bad request"),
    "all quoted": lambda name, request: Raw({"detail": [{"type": "extra_forbidden", "input": request}]}, 422),
}


@pytest.mark.slow
@pytest.mark.parametrize("own", [None, "agno", "proxy"])
@pytest.mark.parametrize("wording", WORDINGS)
@pytest.mark.parametrize("refused", [["seed"], ["max_tokens"], ["max_tokens", "seed"]])
def test_a_refused_parameter_is_found_in_the_warm_up_and_no_other_is_lost(server, caplog, own, wording, refused):
    def refusal(request):
        return next((WORDINGS[wording](name, request) for name in refused if name in request), None)

    results = run(server, refusal, own=own, seed=1)
    assert set(results.queries.status) == {"ok"} and results.record["requests"] == {"api": "chat", "refused": refused}
    cap = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
    assert all(r[cap] == 4096 and ("seed" in r) != ("seed" in refused) and not refusal(r) for r in asked(server))
    assert caplog.text.count("The server refuses") == 1


def test_a_server_that_refuses_to_count_a_stream(server):
    results = run(server, lambda request: "stream_options" in request and fail(400, "no stream_options"), stream=True)
    assert results.summary["correct"] == 3 and results.record["requests"]["refused"] == ["stream_options"]


def test_one_passing_refusal_teaches_nothing(server):
    results = run(server, lambda request: len(server.requests) == 1 and fail(400, "Bad request"), seed=1)
    assert results.record["requests"]["refused"] == [] and all("seed" in request for request in server.requests)


@pytest.mark.slow
def test_a_refusal_for_another_cause_teaches_nothing(server):
    def refusal(request):
        return question_of(request) != WARM_UP and fail(400, f"Bad: {json.dumps(request)}")

    results = run(server, refusal, seed=1, max_queries=2)
    assert set(results.queries.status) == {"error"}
    assert sum("seed" in r and "max_tokens" in r for r in asked(server)) == 4


OVERFLOWS = [
    "This model's maximum context length is {0} tokens. However, you requested 9 tokens (1 in the messages, 4096 in "
    "the completion).",
    "'max_tokens' or 'max_completion_tokens' is too large: 4096. This model's maximum context length is {0} tokens.",
    "Requested token count exceeds the model's maximum context length of {0} tokens: 4096 tokens for the completion.",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= {0}.",
]


@pytest.mark.slow
@pytest.mark.parametrize("own", [None, "proxy"])
@pytest.mark.parametrize("message", OVERFLOWS)
def test_a_context_no_larger_than_the_cap_is_the_cap(server, message, own):
    results = run(
        server, lambda request: any("max" in name for name in request) and fail(400, message.format(4096)), own=own
    )
    assert set(results.queries.status) == {"ok"} and "max_tokens" in results.record["requests"]["refused"]
    assert len(asked(server)) == results.queries.lm_calls.sum() == (3 if own else 6)


@pytest.mark.slow
def test_a_long_prompt_loses_its_cap_and_the_next_one_does_not(server):
    def refusal(request):
        return observations(request) and "max_tokens" in request and fail(400, OVERFLOWS[0].format(8192))

    results = run(server, refusal)
    assert results.summary["correct"] == 3 and results.queries.output_tokens.tolist() == [10] * 3
    assert [request.get("max_tokens") for request in asked(server)] == [4096, 4096, None] * 3


def ollama(server, name, context=4096, **entry):
    server.pages["/api/version"] = {"version": "0.33.0"}
    server.pages["/api/tags"] = {"models": [{"name": name, **entry}]}
    server.pages["/api/ps"] = {"models": [{"name": name, "context_length": context}]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "entry", "scope"),
    [
        ("glm:cloud", {}, "client"),
        ("gpt-oss:120b-cloud", {}, "client"),
        ("mine:latest", {"remote_host": "https://ollama.example"}, "client"),
        ("word-cloud:latest", {}, "full"),
    ],
)
def test_a_model_that_ollama_passes_on_is_not_metered(server, name, entry, scope):
    ollama(server, name, **entry)
    name = name.removesuffix(":latest")
    built_in = run(server, model=f"ollama:{name}")
    own = run(server, own="agno", agent=Agent(model=OpenAILike(id=name, base_url=server.url)))
    for results in built_in, own:
        assert results.record["energy_scope"] == scope
        assert (results.summary["joules_per_output_token"]["value"] is None) == (scope == "client")


@pytest.mark.parametrize(
    ("context", "settings", "warned"),
    [(4096, {}, True), (4096, {"own": "proxy"}, True), (4096, {"agent": "simple"}, False), (32768, {}, False)],
)
def test_a_small_ollama_context_is_told_before_a_run_with_tools(server, caplog, context, settings, warned):
    ollama(server, "m:latest", context)
    with caplog.at_level(logging.WARNING, "ipw"):
        run(server, **settings)
    assert ("OLLAMA_CONTEXT_LENGTH" in caplog.text) == warned


def responses(request):
    """A reasoning model, which refuses a tool's result that comes without the thinking before its call."""
    items = request["input"]
    question = next(item["content"] for item in items if item.get("role") == "user")
    results = [item for item in items if item.get("type") == "function_call_output"]
    if results or question == WARM_UP:
        if results and (results[0]["call_id"] != "call_1" or not any("encrypted_content" in item for item in items)):
            return fail(400, "A function_call came without its reasoning item.")
        text = {"type": "output_text", "text": f"FINAL ANSWER: {results and results[0]['output']}", "annotations": []}
        output = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}]
    else:
        arguments = json.dumps({"expression": question.removeprefix("What is ").rstrip("?")})
        output = [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
            {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "calculator", "arguments": arguments},
        ]
    usage = {"input_tokens": 10, "output_tokens": 7, "total_tokens": 17}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 4}}
    body = {"id": "resp_1", "object": "response", "status": "completed", "output": output, "usage": usage}
    if not request.get("stream"):
        return Raw(body)
    events = [{"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(output):
        place = {"output_index": index, "item_id": item["id"]}
        bare = item | {name: empty for name, empty in (("arguments", ""), ("content", [])) if name in item}
        events.append({"type": "response.output_item.added", "item": bare, **place})
        if item["type"] == "message":
            events.append({"type": "response.output_text.delta", "delta": item["content"][0]["text"], **place})
        if item["type"] == "function_call":
            events.append({"type": "response.function_call_arguments.delta", "delta": item["arguments"], **place})
        events.append({"type": "response.output_item.done", "item": item, **place})
    return Raw(chunks=[*events, {"type": "response.completed", "response": body}])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("model", "has"),
    [("gpt-5.6", "responses"), ("gpt-5-codex", "responses"), ("gpt-5.5", "responses"), ("gpt-5.6", "chat")],
)
def test_openais_models_get_the_api_that_takes_their_tools(server, monkeypatch, model, has, stream):
    def script(request):
        if has == "responses":
            return responses(request) if "input" in request else fail(400, "To use function tools, use /v1/responses.")
        if "input" in request:
            return fail(404, "no such route")
        return say("ready") if question_of(request) == WARM_UP else use_calculator(request)

    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test")
    server.script, server.warm_up = script, None
    results = ipw.run(model=model, max_queries=2, idle_seconds=0, sensors="estimate", seed=1, stream=stream)
    assert results.summary["correct"] == 2 and results.record["requests"] == {"api": has, "refused": []}
    if has == "responses":
        assert results.queries.output_tokens.tolist() == [14, 14] and not results.queries["flags"].any()
        assert (server.requests[-1]["max_output_tokens"], server.requests[-1]["store"]) == (4096, False)
