import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from ipw.agents import AgentRunResult, Step
from ipw.errors import ModelError, UsageError
from ipw.telemetry._spans import pair_events
from tests.support.files import read_jsonl
from tests.support.server import call, calls, fail, observations, say


def contents(request):
    return [message["content"] for message in request["messages"] if message["role"] != "system"]


def test_a_list_of_messages_is_sent_with_one_system_message(react, server):
    turns = [("system", "Be brief."), ("user", "a"), ("assistant", "b"), ("user", "c")]
    react([say("d")], instructions="Be kind.").run([{"role": role, "content": text} for role, text in turns])
    assert [message["content"].strip() for message in server.requests[0]["messages"]] == [
        "Be kind.\n\nBe brief.",
        *"abc",
    ]


def test_a_conversation_id_carries_history_and_no_id_carries_none(react, server):
    agent = react([say("A"), say("B"), fail(400, "no"), say("C")])
    agent.run("a", conversation_id="one")
    agent.run("b", conversation_id="two")
    with pytest.raises(ModelError):
        agent.run("lost", conversation_id="one")
    agent.run("c", conversation_id="one")
    agent.run("d")
    assert [contents(request) for request in server.requests[3:]] == [["a", "A", "c"], ["d"]]


def test_eight_threads_keep_events_tokens_and_histories_apart(react, server):
    def script(request):
        asked = [message["content"] for message in request["messages"] if message["role"] == "user"]
        usage = (int(asked[-1]), 1)
        if request["messages"][-1]["role"] == "tool":
            return say(" ".join([*asked, *observations(request)]), usage=usage)
        return calls(("echo", {"text": asked[-1]}), usage=usage)

    agent = react(script)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: [agent.run(f"{n}", conversation_id=f"{n}") for _ in range(3)], range(1, 9))
        lasts = [own[-1] for own in results]

    spans = {span.metadata["span_id"]: span for span in pair_events(agent.event_recorder.get_events())}
    assert len(spans) == 8 * 3 * 3 and not any("parent_id" in span.metadata for span in spans.values())
    for n, result in enumerate(lasts, 1):
        assert (result.content, result.input_tokens) == (f"{n} {n} {n} {n}", 2 * n)
        assert [spans[i].metadata.get("input_tokens") for s in result.trajectory for i in s.span_ids] == [n, None, n]


def test_run_arun_and_stream_work_inside_a_running_loop(react):
    async def where() -> int:
        return id(asyncio.get_running_loop())

    agent = react(lambda request: say(seen[0]) if (seen := observations(request)) else call("where"), [where])

    async def notebook_cell():
        return await where(), await agent.arun("?"), agent.run("?"), list(agent.stream("?"))[-1]

    for _ in range(2):
        own_loop, awaited, plain, streamed = asyncio.run(notebook_cell())
        assert awaited.content == str(own_loop) and plain.content == streamed.content != awaited.content


def test_stream_gives_steps_and_tokens_in_order_then_the_result(react):
    items = list(react([call("echo", text="a"), say("12345678")]).stream("?"))
    assert [type(item) for item in items] == [Step, str, str, Step, AgentRunResult]
    assert (items[0].observation, items[1], items[-1].content, items[-1].output_tokens) == ("a", "1234", "12345678", 10)


def test_stream_raises_a_model_error(react):
    with pytest.raises(ModelError):
        list(react([fail(400, "no")]).stream("?"))


def test_a_tool_can_be_registered_later(react, server):
    agent = react([say("no tools yet"), call("late"), say("done")], [])
    agent.run("?")

    @agent.add_tool
    def late() -> str:
        return "here"

    assert agent.run("?").trajectory[0].observation == late() and "tools" not in server.requests[0]


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"reasoning": "clouds", "forecast": "rain", "celsius": "7.5"}\n```',
        "Reasoning: clouds\n**Forecast:** rain\ncelsius: 7.5",
    ],
)
def test_a_signature_gives_named_typed_outputs(react, server, reply):
    result = react([say(reply)], signature="city, date -> forecast, celsius: float").run(city="Oslo", date="May 1")
    assert (result.forecast, result.celsius, result.reasoning) == ("rain", 7.5, "clouds")
    assert contents(server.requests[0]) == ["city: Oslo\ndate: May 1"]


def test_a_lone_output_may_come_bare_and_a_wrong_type_is_an_error(react):
    agent = react([say("[1, 2]"), say("some")], signature="question -> answer: list[int]")
    assert agent.run("?").answer == [1, 2]
    with pytest.raises(ModelError, match="'answer' is wrong"):
        agent.run(question="?")


@pytest.mark.parametrize("text", ["question", "a -> b -> c", "a -> b: open('x')", "a ->", "a -> b: decimal"])
def test_a_bad_signature_is_refused_with_an_example(react, text):
    with pytest.raises(UsageError, match="Write it like"):
        react([], signature=text)


def test_a_benchmark_scores_a_signatures_output(run, server):
    server.script = [say('{"answer": 67376, "reasoning": "60494 + 6882"}')]
    assert run(agent="simple", signature="question -> answer: int", max_queries=1).queries.answer[0] == "67376"


def test_verbose_prints_steps_as_inert_text_and_store_trace_can_be_off(react, capsys):
    result = react([call("echo", text="\x1b[2J"), say("done")], verbose=True, store_trace=False).run("?")
    shown = capsys.readouterr().err
    assert "Action: echo" in shown and "Observation: \\x1b[2J" in shown and " s]" in shown
    assert result.trajectory == ()


@pytest.mark.parametrize("kept", [True, False])
def test_the_run_folder_keeps_the_trace_unless_told_not_to(run, kept):
    path = run(max_queries=1, store_trace=kept).path
    (end,) = [line for line in read_jsonl(path / "journal.jsonl") if line["type"] == "end"]
    assert [step["action"] for step in end["trace"] or []] == (["calculator", None] if kept else [])
