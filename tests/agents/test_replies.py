"""What real servers send, and what must come of it."""

import json

import pytest

from ipw.errors import ModelError, ToolsNotSupportedError
from tests.support.server import Raw, call, calls, chunk, fail, observations, say


def ends(agent, kind="lm_inference"):
    return [event.metadata for event in agent.event_recorder.get_events() if event.event_type == f"{kind}_end"]


def test_a_server_without_a_key_gets_none_of_openais(react, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-only-for-openai")
    assert react([say("hi")]).run("?").content == "hi"
    assert server.keys == {"not-needed"}


def test_the_system_role_is_sent_and_a_token_cap(react, server):
    react([say("hi")]).run("?")
    assert [message["role"] for message in server.requests[0]["messages"]] == ["system", "user"]
    assert server.requests[0]["max_tokens"] == 4096


@pytest.mark.parametrize(
    "written", ['<tool_call>{"name": "echo"}</tool_call>', '{"name": "echo", "arguments": {"text": "a"}}']
)
def test_a_call_written_in_the_content_is_flagged(react, written):
    result = react([say(written, tool_calls=[])]).run("?")
    assert result.flags == {"unparsed_tool_call"} and result.content == written


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("reply", "content"),
    [
        (say("The ans", finish="length"), "The ans"),
        (say(None, finish="length"), ""),
        (calls(("echo", '{"text": "a'), finish="length"), ""),
    ],
)
def test_a_reply_that_hit_the_cap_is_truncated(react, reply, content, stream):
    agent = react([reply], stream=stream)
    result = agent.run("?")
    assert (result.stop_reason, result.content) == ("truncated", content) and not ends(agent, "tool_call")


def test_an_empty_reply_without_usage_has_unknown_tokens(react):
    result = react([say("", usage=None)]).run("?")
    assert (result.content, result.input_tokens, result.output_tokens) == ("", None, None)


def test_one_turn_without_usage_makes_the_total_unknown(react):
    assert react([call("echo", text="a"), say("done", usage=None)]).run("?").input_tokens is None


@pytest.mark.parametrize("broken", ['{"text":1,', "[1]", "null x"])
def test_broken_arguments_are_told_to_the_model_and_kept_out_of_the_history(react, server, broken):
    result = react([calls(("echo", broken)), say("sorry")]).run("?")
    (sent,) = server.requests[1]["messages"][2]["tool_calls"]
    assert json.loads(sent["function"]["arguments"]) == {}
    assert result.trajectory[0].input == broken
    assert "valid JSON object" in observations(server.requests[1])[0]


@pytest.mark.parametrize("stream", [False, True])
def test_arguments_as_an_object_and_a_missing_id_still_run_the_tool(react, server, stream):
    loose = say(None, tool_calls=[{"function": {"name": "echo", "arguments": {"text": "a"}}}])
    react([loose, say("done")], stream=stream).run("?")
    history = server.requests[1]["messages"]
    assert history[3]["content"] == "a" and history[3]["tool_call_id"] == history[2]["tool_calls"][0]["id"]


def test_two_streamed_calls_with_index_0_are_told_apart_by_id(react, server):
    def piece(**fields):
        return chunk({"tool_calls": [{"index": 0, **fields}]})

    pieces = [
        piece(id="a", function={"name": "echo", "arguments": '{"text":'}),
        piece(function={"arguments": '"one"}'}),
        piece(id="b", function={"name": "echo", "arguments": '{"text":"two"}'}),
        chunk({}, "tool_calls"),
    ]
    react([Raw(chunks=pieces), say("done")], stream=True).run("?")
    assert observations(server.requests[1]) == ["one", "two"]


def test_a_running_usage_on_each_chunk_is_counted_once(react):
    pieces = [chunk({"content": "a"}, usage={"prompt_tokens": 9, "completion_tokens": n}) for n in (1, 2, 3)]
    agent = react([Raw(chunks=[chunk({"role": "assistant"}), 0.05, *pieces, 0.05, chunk({}, "stop")])], stream=True)
    result = agent.run("?")
    assert (result.content, result.input_tokens, result.output_tokens) == ("aaa", 9, 3)
    start, end = agent.event_recorder.get_events()
    assert 0.05 <= end.metadata["first_token_seconds"] <= end.timestamp - start.timestamp


def test_cached_and_reasoning_tokens_and_timings_are_recorded(react):
    usage = {"prompt_tokens": 100, "completion_tokens": 50}
    usage |= {"prompt_tokens_details": {"cached_tokens": 80}, "completion_tokens_details": {"reasoning_tokens": 30}}
    agent = react([say("a", usage=usage) | {"timings": {"prompt_ms": 20, "predicted_ms": 500}}])
    result = agent.run("?")
    assert (result.cached_tokens, result.reasoning_tokens) == (80, 30)
    assert (ends(agent)[0]["prefill_seconds"], ends(agent)[0]["decode_seconds"]) == (0.02, 0.5)


@pytest.mark.parametrize(("second", "flags"), [(2048, {"prompt_truncated"}), (2100, set())])
def test_a_prompt_count_that_sticks_is_flagged(react, second, flags):
    script = [calls(("echo", {"text": "a"}), usage=(2048, 5)), say("done", usage=(second, 5))]
    assert react(script).run("?").flags == flags


@pytest.mark.parametrize(
    ("content", "thought", "answer"),
    [
        ("<think>hm</think>\n4", "hm", "4"),
        ("<think>\n\n</think>4", "", "4"),
        ("<think>FINAL ANSWER: 4", "FINAL ANSWER: 4", ""),
        ("hm</think>4", "hm", "4"),
    ],
)
def test_thinking_is_in_the_trace_and_not_in_the_answer(react, content, thought, answer):
    result = react([say(content)]).run("?")
    assert (result.trajectory[0].thought, result.content, result.reply) == (thought, answer, answer)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Raw({"object": "error", "message": "too long"}, 400), "400: too long"),
        (Raw({"error": "out of memory"}, 500), "500: out of memory"),
        (Raw({"detail": "no such route"}, 404), "404: no such route"),
        (Raw("<h1>Bad gateway</h1>", 502), "Bad gateway"),
        (Raw({"error": {"message": "overloaded"}}), "overloaded"),
        (Raw({"error": "overloaded"}), "overloaded"),
        (Raw({"object": "error", "message": "overloaded"}), "overloaded"),
        (Raw("<html>a login page</html>", headers={"Content-Type": "text/html"}), "login page"),
        (Raw('{"choices": [{"mess'), "not JSON"),
        (Raw({"choices": []}), "no chat completion"),
        (Raw({"choices": [{"message": None}]}), "no chat completion"),
        (Raw({"choices": "none"}), "failed"),
        (Raw([1, 2]), "failed"),
        (Raw(None), "failed"),
        (say({"text": 4}), "no text"),
        (say(None, tool_calls=[{"id": "a"}]), "no function"),
        (say(None, tool_calls="echo"), "failed"),
        (say("4", finish="error"), "finish_reason"),
        (say("", finish="content_filter"), "content_filter"),
    ],
)
def test_an_error_in_any_shape_is_raised_and_never_an_answer(react, reply, message):
    agent = react([reply], max_retries=0)
    with pytest.raises(ModelError, match=message):
        agent.run("?")
    assert len(ends(agent)) == 1 and "error" in ends(agent)[0]


@pytest.mark.parametrize(
    "rest", [[], [{"error": {"message": "died"}}], ["data: {broken\n\n"], [{"object": "error", "message": "died"}]]
)
def test_a_stream_that_breaks_off_is_an_error(react, rest):
    with pytest.raises(ModelError):
        react([Raw(chunks=[chunk({"content": "4"}), *rest])], stream=True, max_retries=0).run("?")


@pytest.mark.parametrize("usage", [{"prompt_tokens": "many"}, {"prompt_tokens": -1}, "lots", {"prompt_tokens": None}])
def test_a_senseless_count_is_unknown(react, usage):
    assert react([say("4") | {"usage": usage}]).run("?").input_tokens is None


REFUSALS = [
    fail(400, "library/tiny:latest does not support tools"),
    Raw({"object": "error", "message": '"auto" tool choice requires --enable-auto-tool-choice to be set'}, 400),
    fail(500, "tools param requires --jinja flag"),
    None,
]


def without_tools(server, refusal):
    """With no refusal, the server is llama.cpp with a template that would silently leave tools out."""
    if refusal is None:
        server.pages["/props"] = {"chat_template_caps": {"supports_tools": False}}

    def script(request):
        if "tools" in request and refusal:
            return refusal
        seen = request["messages"][-1]["content"].startswith("Observation: a")
        return say("Final Answer: a" if seen else "Action: echo\nAction Input: a")

    return script


@pytest.mark.parametrize("refusal", REFUSALS)
def test_auto_takes_text_where_the_server_has_no_tools(react, server, refusal):
    agent = react(without_tools(server, refusal))
    assert [agent.run("?").content for _ in range(2)] == ["a", "a"]
    assert sum("tools" in request for request in server.requests) == (1 if refusal else 0)


@pytest.mark.parametrize("refusal", REFUSALS)
def test_native_names_the_way_out(react, server, refusal):
    with pytest.raises(ToolsNotSupportedError, match="--tool-protocol text"):
        react(without_tools(server, refusal), tool_protocol="native").run("?")


@pytest.mark.parametrize(("warm_up", "protocol"), [(REFUSALS[0], "text"), (say("I will not call it."), "native")])
def test_a_run_settles_the_protocol_before_metering(run, server, warm_up, protocol):
    server.warm_up = None
    server.script = lambda request: warm_up if "tools" in request else say("Final Answer: 1")
    results = run(max_queries=1)
    assert results.record["agent_facts"]["tool_protocol"] == protocol
    assert results.queries.lm_calls.tolist() == [1]
