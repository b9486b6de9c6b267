import asyncio
import itertools
import threading

import pytest

from ipw.agents._episode import Episode
from ipw.errors import ModelError, QueryTimeoutError
from ipw.telemetry._spans import pair_events
from tests.support.files import write_jsonl
from tests.support.server import Raw, call, calls, chunk, fail, observations, question_of, say


def until_no_tools(make_call):
    return lambda request: make_call() if "tools" in request else say("my best guess")


def test_after_max_iterations_comes_one_call_without_tools(react, server):
    numbers = itertools.count()
    result = react(until_no_tools(lambda: call("echo", text=str(next(numbers)))), max_iterations=3).run("?")
    assert (result.stop_reason, result.content, result.input_tokens) == ("max_iterations", "my best guess", 40)
    assert ["tools" in request for request in server.requests] == [True, True, True, False]


@pytest.mark.parametrize(
    ("texts", "options", "stop_reason", "model_calls"),
    [
        ("a", {}, "cycle", 4),
        ("ab", {}, "cycle", 6),
        ("abc", {"cycle_window": 4}, "max_iterations", 11),
        ("a", {"cycle_window": None}, "max_iterations", 11),
    ],
)
def test_a_cycle_within_the_window_ends_the_loop(react, server, texts, options, stop_reason, model_calls):
    cycle = itertools.cycle(texts)
    result = react(until_no_tools(lambda: call("echo", text=next(cycle))), **options).run("?")
    assert (result.stop_reason, len(server.requests)) == (stop_reason, model_calls)


def test_a_model_that_ignores_the_last_call_is_still_stopped(react, server):
    result = react([call("no_such_tool")]).run("?")
    assert (result.stop_reason, result.content, len(server.requests)) == ("cycle", "", 4)


def test_the_same_call_with_new_results_is_no_cycle(react):
    numbers = itertools.count()

    def poll() -> int:
        return next(numbers)

    assert react([*[call("poll")] * 5, say("done")], [poll]).run("?").stop_reason == "answered"


def test_each_of_several_calls_in_a_turn_gets_its_span_and_its_observation(react, server):
    turn = calls(("echo", {"text": "none"}), ("ecko", {}), ("echo", {"text": 5}), content="Let me see.")
    agent = react([turn, say("3")])
    result = agent.run("?")
    first, unknown, bad = observations(server.requests[1])
    assert first == "none" and "Did you mean 'echo'?" in unknown and "text: 5 is not of type 'string'" in bad
    assert [span.name for span in pair_events(agent.event_recorder.get_events())] == ["m", "echo", "ecko", "echo", "m"]
    assert result.content == "3" and [step.thought for step in result.trajectory] == ["Let me see.", "", "", ""]


def test_a_long_result_is_cut_and_says_so(react, server):
    react([call("echo", text="x" * 30_000), say("done")]).run("?")
    assert observations(server.requests[1]) == [
        "x" * 20_000 + "\n[Cut: these are the first 20000 of 30000 characters.]"
    ]


def test_the_wait_for_a_retry_is_outside_the_models_spans(react):
    agent = react([fail(429, "slow down", Retry_After="0.7"), fail(503, "busy", Retry_After="0"), say("4")])
    result = agent.run("?")
    first, second, third = pair_events(agent.event_recorder.get_events())
    assert second.start_unix - first.end_unix >= 0.7 and "error" not in third.metadata
    assert (result.content, result.input_tokens, result.flags) == ("4", 10, {"retried"})


@pytest.mark.parametrize(("status", "wait", "tries"), [(500, "0", 3), (400, "0", 1), (429, "86400", 1)])
def test_retries_are_bounded(react, server, status, wait, tries):
    with pytest.raises(ModelError):
        react([fail(status, "no", Retry_After=wait)]).run("?")
    assert len(server.requests) == tries


@pytest.mark.parametrize(
    ("reply", "stream"),
    [
        (Raw(chunks=[3600]), False),
        (Raw(chunks=[chunk({"content": "a"}), 0.05] * 100_000), True),
        (fail(429, "later", Retry_After="290"), False),
    ],
)
def test_a_timeout_ends_a_query_that_waits_for_the_model(react, reply, stream):
    agent = react([reply], query_timeout=0.3, stream=stream)
    with pytest.raises(QueryTimeoutError, match=r"0\.3 s"):
        agent.run("?")
    events = [event.event_type for event in agent.event_recorder.get_events()]
    assert events == ["lm_inference_start", "lm_inference_end"] * (len(events) // 2)


def test_no_span_opens_after_its_query_was_stopped():
    episode = Episode()
    span = episode.span("tool", tool="echo")
    episode.stop()
    with pytest.raises(QueryTimeoutError), span:
        pass
    assert episode.recorder.get_events() == []


def test_a_timeout_cancels_an_async_tool(react):
    cancelled = threading.Event()

    async def wait() -> None:
        try:
            await asyncio.sleep(3600)
        finally:
            cancelled.set()

    with pytest.raises(QueryTimeoutError):
        react([call("wait")], [wait], query_timeout=1.5).run("?")
    assert cancelled.wait(10)


@pytest.mark.slow
def test_work_that_cannot_be_stopped_is_flagged_on_the_queries_it_overlaps(run, server, tmp_path):
    released = threading.Event()

    def stuck() -> None:
        released.wait(60)

    def script(request):
        if question_of(request) == "b":
            released.set()
        return call("stuck") if question_of(request) == "a" else say("ok")

    server.script = script
    write_jsonl(tmp_path / "q.jsonl", [{"question": name, "answer": "ok"} for name in "abcdefgh"])
    results = run(dataset="q.jsonl", tools=[stuck], query_timeout=1.5)
    queries = results.queries
    assert queries.status.tolist() == ["timeout"] + ["ok"] * 7 and not queries.correct[0] and queries.joules[0] > 0
    assert queries["flags"][:2].tolist() == ["left_stray_work", "overlaps_stray_work"]
    assert queries["flags"].isna().iloc[-1] and queries.tool_calls[0] == 1


def test_ctrl_c_in_a_tool_reaches_the_caller(react):
    def interrupted() -> None:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        react([call("interrupted"), say("went on")], [interrupted]).run("?")
