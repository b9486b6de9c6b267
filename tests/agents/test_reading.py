"""Each way of calling a model reads a reply alike: React, a user's Agent and the proxy, streamed or not."""

import json
from dataclasses import dataclass
from enum import StrEnum
from types import SimpleNamespace

import httpx
import pytest
from agno.agent import Agent
from agno.models.base import Model
from agno.models.openai.like import OpenAILike
from agno.models.openrouter import OpenRouter
from agno.models.response import ModelResponse
from agno.tools import tool

from ipw.agents._episode import Episode
from ipw.agents._outside.agno_agent import AgnoAgent
from ipw.agents._outside.function import FunctionAgent
from ipw.agents._react_solver import ReactSolver
from ipw.agents._turns import Limits
from ipw.agents.react import React
from ipw.errors import ModelError, QueryTimeoutError
from ipw.models import Connection
from ipw.scoring._scorer import find_scorer
from ipw.telemetry import total_tokens
from tests.support.server import Raw, ScriptedServer, call, calls, chunk, fail, observations, say

CAP = 500
WAYS = [(way, stream) for way in ("react", "agent", "proxy") for stream in (False, True)]
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "Perhaps 12."}]}


def echo(text: str) -> str:
    """Say it back."""
    return text


def program(client, stream):
    """An agent behind the proxy. It calls `echo` as it is asked, and its answer is the last reply's text."""

    def answer(question, base_url, api_key):
        messages = [{"role": "user", "content": question}]
        while True:
            body = {"messages": messages, "stream": stream, "tools": [{"type": "function"}]}
            reply = client.post(
                f"{base_url}/chat/completions", json=body, headers={"Authorization": f"Bearer {api_key}"}
            )
            lines = [line[6:] for line in reply.text.splitlines() if "{" in line] if stream else [reply.text]
            choices = [choice for line in lines for choice in json.loads(line)["choices"]]
            pieces = [choice["delta" if stream else "message"] for choice in choices]
            if not (asked := [own for piece in pieces for own in piece.get("tool_calls", ())]):
                texts = [piece.get("content") or "" for piece in pieces]
                return "".join(own if isinstance(own, str) else own[-1].get("text", "") for own in texts)
            result = {"role": "tool", "tool_call_id": asked[0].get("id"), "content": asked[0]["function"]["arguments"]}
            messages = [*messages, {"role": "assistant", "tool_calls": asked}, result]

    return answer


@pytest.fixture(scope="module")
def ask():
    """Runs a script in one of `WAYS`, and gives the result. The user's Agent has a model class that is not plain."""
    server, client = ScriptedServer(), httpx.Client(trust_env=False, verify=False)
    where = {"id": "m", "base_url": server.url, "api_key": "none", "max_tokens": CAP}
    where["client"] = OpenAILike(**where).get_client()
    plain, other, solvers = OpenAILike(**where), OpenRouter(**where), {}
    for stream in (False, True):
        solvers["react", stream] = ReactSolver(
            React(plain, [echo], stream=stream, max_retries=1, tool_protocol="native")
        )
        solvers["agent", stream] = AgnoAgent(Agent(model=other, tools=[echo]), other, Limits(10, 1, 10**6, stream))
        solvers["proxy", stream] = FunctionAgent(program(client, stream), Connection(plain, "full", max_tokens=CAP), 0)

    def run(way, script, question="?", episode=None):
        server.script, server.requests, episode = script, [], episode or Episode()
        return episode.carry_out(lambda: solvers[way].solve(question, episode))

    run.server = server
    yield run
    for each in (*solvers.values(), client, server):
        each.close()


@pytest.fixture(params=WAYS, ids=str)
def way(request):
    return request.param


def test_tokens_are_counted_once_or_are_unknown(ask, way):
    def usage(prompt, completion, total, reasoning=None):
        details = {"completion_tokens_details": {"reasoning_tokens": reasoning}} if reasoning else {}
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total} | details

    for given, counts in [
        (usage(40, 6, 346, 300), (40, 306, 300)),
        (usage(40, 306, 346, 300), (40, 306, 300)),
        (usage(40, 6, 346), (40, 306, 300)),
        (usage(0, 0, 0), (None, None, None)),
        (usage(40, 0, 40), (40, None, None)),
    ]:
        result = ask(way, [say("18", usage=given)])
        assert (result.input_tokens, result.output_tokens, result.reasoning_tokens) == counts, given


def test_a_cut_reply_is_truncated_whatever_the_server_calls_it(ask, way):
    for finish, count, reason in [
        ("stop", CAP, "truncated"),
        ("MAX_TOKENS", 5, "truncated"),
        ("stop", 499, "answered"),
    ]:
        assert ask(way, [say("Three", finish=finish, usage=(10, count))]).stop_reason == reason


def test_a_line_that_ended_before_the_cut_still_counts(ask, way):
    for end, correct in [("\n\n\n", True), ("</s></s>", True), ("\n<think>Is it", True), ("", False), (" ", False)]:
        reply = ask(way, [say(f"FINAL ANSWER: 18{end}", finish="length")]).reply
        assert find_scorer("auto").verdict("?", reply, "18", truncated=True).correct is correct, end


def test_a_reply_that_the_server_gave_up_is_an_error(ask, way):
    with pytest.raises(ModelError, match="abort"):
        ask(way, [say("It might be 18", finish="abort")])


def test_thinking_and_end_tokens_are_not_in_the_answer(ask, way):
    for content in ([THINKING, {"type": "text", "text": "18"}], "[THINK]Perhaps 12.[/THINK]18</s>"):
        result = ask(way, [say(content)])
        assert result.reply == "18" and result.trajectory[0].thought.startswith("Perhaps 12.")


def test_a_call_inside_the_thinking_is_flagged_if_no_reply_follows(ask, way):
    written = '<tool_call>{"name": "echo"}</tool_call>'
    assert ask(way, [say(None, reasoning=written)]).flags == {"unparsed_tool_call"}
    assert ask(way, [say(f"<think>{written}</think>")]).flags == {"unparsed_tool_call"}
    assert not ask(way, [say("18", reasoning=written)]).flags


def test_calls_without_ids_and_arguments_encoded_twice_are_read(ask, way):
    twice = json.dumps(json.dumps({"text": "b"}))
    made = [{"index": 0, "function": {"name": "echo", "arguments": given}} for given in ('{"text": "a"}', twice)]
    steps = ask(way, [say(None, tool_calls=made), say("18")]).trajectory
    assert [step.input for step in steps if step.action] == [{"text": "a"}, {"text": "b"}]
    assert way[0] == "proxy" or observations(ask.server.requests[1]) == ["a", "b"]


@pytest.mark.parametrize("way", WAYS[:4], ids=str)
def test_thinking_goes_back_with_the_tools_results_as_it_came(ask, way):
    for fields in [
        {"reasoning": "I need the tool."},
        {"reasoning_content": "I need the tool."},
        {
            "reasoning_details": [
                {"type": "reasoning.text", "text": "Hm.", "signature": "s"},
                {"type": "x", "data": "e"},
            ]
        },
        {"content": "<think>I need the tool.</think>Wait."},
        {"content": [THINKING]},
    ]:
        ask(way, [calls(("echo", {"text": "a"}), **fields), say("18")])
        sent = ask.server.requests[1]["messages"][-2]
        assert sent == {"role": "assistant", "content": "", "tool_calls": sent["tool_calls"]} | fields


def test_the_text_protocol_sends_no_thinking_back_and_flags_an_action_in_it(react, server):
    action = "Action: echo\nAction Input: a"
    result = react([say(action, reasoning="Secret."), say(f"<think>\n{action}")], tool_protocol="text").run("?")
    assert "Secret" not in str(server.requests[1]) and result.flags == {"unparsed_tool_call"}


@pytest.mark.parametrize("way", WAYS[::2], ids=str)
def test_a_prompt_that_the_server_cut_is_flagged(ask, way):
    page, cached = "seven words are in this short line " * 400, {"prompt_tokens_details": {"cached_tokens": 2900}}

    def second(count, **more):
        return [calls(("echo", {"text": page}), usage=(3000, 5)), say("18", usage={"prompt_tokens": count} | more)]

    for script, question, flagged in [
        ([say("18", usage=(2048, 5))], page * 2, True),
        ([say("18", usage=(2800, 5))], page, False),
        ([say("18", usage=(600, 5))], "-" * 20_000, False),
        (second(3900), "?", True),
        (second(300), "?", True),
        (second(5800), "?", False),
        (second(2900, **cached), "?", False),
    ]:
        assert ask(way, script, question).flags == ({"prompt_truncated"} if flagged else set()), script[-1]


def test_the_last_call_without_tools_may_be_shorter(react):
    script = [calls(("echo", {"text": "a"}), usage=(900, 5)), say("1", usage=(600, 5))]
    assert not react(script, max_iterations=1).run("?").flags


@pytest.mark.parametrize("way", [WAYS[0], WAYS[3], WAYS[5]], ids=str)
def test_a_call_that_the_deadline_ends_makes_the_tokens_unknown(ask, way):
    running = chunk({"content": "1"}, usage={"prompt_tokens": 10, "completion_tokens": 1})
    episode = Episode(timeout_seconds=0.7)
    with pytest.raises(QueryTimeoutError):
        ask(way, [call("echo", text="a"), Raw(chunks=[running, 30])], episode=episode)
    last = episode.recorder.get_events()[-1].metadata
    assert last["error"] == "stopped" and "output_tokens" not in last
    assert set(total_tokens(episode.calls).values()) == {None}


def test_a_refused_try_costs_no_tokens_and_a_broken_stream_an_unknown_number(ask):
    assert ask(WAYS[1], [fail(429, "later", retry_after=0), say("18")]).output_tokens == 5
    assert ask(WAYS[1], [Raw(chunks=[chunk({"content": "1"})]), say("18")]).output_tokens is None


def test_a_key_that_is_the_answer_is_scored_as_it_is(ask, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    assert ask(WAYS[4], [say("postgres")]).reply == "postgres"
    model, ask.server.script = OpenAILike(base_url=ask.server.url), [call("echo", text="postgres")]
    agent = Agent(model=model, tools=[tool(stop_after_tool_call=True, show_result=True)(echo)])
    solver, episode = AgnoAgent(agent, model, Limits(10, 0, 100, False)), Episode()
    assert episode.carry_out(lambda: solver.solve("?", episode)).reply == "postgres"


class Finish(StrEnum):
    MAX_TOKENS = "MAX_TOKENS"
    SAFETY = "SAFETY"


@dataclass
class Provider(Model):
    """Like Agno's classes, it parses what its provider's client returns."""

    id: str = "m"
    request_params: dict | None = None
    raw: tuple = ()
    sent: list | None = None

    def invoke(self, **request):
        return list(self.invoke_stream(**request))[-1]

    def invoke_stream(self, **request):
        self.sent = self.request_params
        return map(self._parse_provider_response, self.raw)

    def _parse_provider_response(self, raw):
        return ModelResponse(role="assistant", content="<thought>Hm.</thought>18" if raw is self.raw[-1] else None)

    ainvoke = ainvoke_stream = None
    _parse_provider_response_delta = _parse_provider_response


def gemini(finish):
    counts = SimpleNamespace(prompt_token_count=40, candidates_token_count=306, thoughts_token_count=300)
    return Provider(raw=(SimpleNamespace(candidates=[SimpleNamespace(finish_reason=finish)], usage_metadata=counts),))


def test_geminis_own_shape():
    result = React(gemini(Finish.MAX_TOKENS)).run("?")
    assert (result.content, result.output_tokens, result.stop_reason) == ("18", 606, "truncated")
    with pytest.raises(ModelError, match="SAFETY"):
        React(gemini(Finish.SAFETY)).run("?")


@pytest.mark.parametrize("stream", [False, True])
def test_anthropics_own_shape(stream):
    prompt = {"input_tokens": 5, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 5, "output_tokens": 1}
    output = {"output_tokens": 306, "output_tokens_details": {"thinking_tokens": 300}}
    end = {"stop_reason": "model_context_window_exceeded"}
    events = ({"type": "message_start", "message": {"usage": prompt}}, {"delta": end, "usage": output})
    model = Provider(provider="Anthropic", raw=events if stream else (end | {"usage": prompt | output},))
    result = React(model, stream=stream).run("?")
    assert (result.input_tokens, result.cached_tokens, result.output_tokens) == (40, 30, 306)
    assert (result.reasoning_tokens, result.stop_reason) == (300, "truncated") and model.sent["timeout"] > 600
