import asyncio
import sys
import time
from pathlib import Path

import pydantic
import pytest
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.models.openai.like import OpenAILike

import ipw
from ipw.agents.react import React
from ipw.errors import UsageError
from tests.support.docs import blocks
from tests.support.outside import Counting, products, tokens_of, trace_of
from tests.support.server import call, calls, fail, observations, say

QUICK = {"idle_seconds": 0, "sensors": "estimate"}


def calculator(expression: str) -> str:
    """Multiply."""
    time.sleep(0.02)
    return str(int(expression.split("*")[0]) * 7)


async def _async_calculator(expression: str) -> str:
    """Multiply."""
    await asyncio.sleep(0.02)
    return str(int(expression.split("*")[0]) * 7)


_async_calculator.__name__ = "calculator"


def times_seven(question):
    return int(question.split()[2]) * 7


async def times_seven_later(question):
    await asyncio.sleep(0)
    return times_seven(question)


@pytest.fixture
def model(server):
    return OpenAILike(id="mine", base_url=server.url, api_key="my-own-key", temperature=0.3)


@pytest.mark.parametrize("function", [times_seven, times_seven_later])
def test_a_function_with_an_unseen_model_is_scored_and_claims_no_model(function, tmp_path):
    results = ipw.run(agent=function, dataset=products(tmp_path, 4), concurrency=2, **QUICK)
    queries = results.queries
    assert queries.correct.all() and queries.input_tokens.isna().all()
    assert set(zip(queries.model, queries.energy_scope, strict=True)) == {("unknown", "client")}
    assert results.record["config"]["max_tokens"] is None and "no_model_call" in queries["flags"][0]


@pytest.mark.parametrize(
    ("function", "error"), [(lambda q: 1 / 0, "ZeroDivisionError"), (lambda q: None, "returned None")]
)
def test_a_function_that_fails_gives_an_error_row(run, function, error):
    assert error in run(agent=function, max_queries=1).queries.error[0]


def test_an_async_function_is_cancelled_at_the_timeout(run):
    queries = run(agent=lambda question: asyncio.sleep(100), max_queries=1, query_timeout=0.1).queries
    assert queries.status[0] == "timeout"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": lambda: "42"}, "takes the question first"),
        ({"agent": lambda question, base_url: "42"}, "needs both"),
        ({"agent": "string:digits"}, "is a str"),
        ({"agent": "reakt"}, "Did you mean 'react'"),
        ({"agent": Agent}, "is a class"),
        ({"agent": times_seven, "temperature": 0}, "cannot set"),
        ({"agent": Agent(model=OpenAIChat(id="other"))}, "model of its own, other"),
        ({"agent": Agent(parser_model=OpenAIChat(id="other"))}, "parser_model is a second"),
    ],
)
def test_a_mistake_is_refused(run, settings, message):
    with pytest.raises(UsageError, match=message):
        run(**settings)


@pytest.mark.slow
@pytest.mark.parametrize("tool", [calculator, _async_calculator])
def test_an_agno_agent_is_metered_on_its_own_model_and_left_untouched(tool, server, model, tmp_path, monkeypatch):
    reported = []
    monkeypatch.setenv("AGNO_TELEMETRY", "true")
    monkeypatch.setattr("agno.agent._telemetry.get_telemetry_data", lambda agent: reported.append(agent) or 1 / 0)
    server.script = script = Counting()
    agent = Agent(name="mine", model=model, tools=[tool], db=InMemoryDb(), add_history_to_context=True, session_id="s")
    before = dict(vars(agent)), dict(vars(model))
    results = ipw.run(agent=agent, dataset=products(tmp_path, 8), concurrency=4, **QUICK)
    queries = results.queries
    assert queries.correct.all() and tokens_of(results) == script.tokens
    assert (set(queries.lm_calls), set(queries.tool_calls)) == ({2}, {1})
    assert results.spans.seconds[results.spans.kind == "tool"].min() >= 0.02
    assert (queries.agent[0], queries.model[0], queries.energy_scope[0]) == ("agno:mine", "mine", "full")
    assert results.record["config"]["temperature"] == server.requests[0]["temperature"] == 0.3
    assert max(len(request["messages"]) for request in server.requests) == 3 and server.keys == {"my-own-key"}
    assert (vars(agent), vars(model)) == before and not agent.db.get_session("s") and not reported
    assert [step["action"] for step in trace_of(results)] == ["calculator", None]


@pytest.mark.slow
def test_an_agno_agents_memories_are_metered_and_stay_in_their_query(run, server):
    def script(request):
        remembers = "add_memory" in str(request.get("tools")) and not observations(request)
        return call("add_memory", memory="A secret") if remembers else say("7")

    server.script = script
    agent = Agent(db=InMemoryDb(), update_memory_on_run=True)
    queries = run(agent=agent, max_queries=2).queries
    assert queries.lm_calls.tolist() == [3, 3] and len(server.requests) == 6
    assert not any("A secret" in request["messages"][0]["content"] for request in server.requests)
    assert not agent.db.get_user_memories()


def test_an_agno_agent_on_a_hosted_model_has_scope_client(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    agent = Agent(model=OpenAIChat(id="gpt-4o", max_tokens=77))
    with pytest.raises(UsageError, match="OPENAI_API_KEY"):
        ipw.run(agent=agent, **QUICK)
    monkeypatch.setenv("OPENAI_API_KEY", "a-hosted-key")
    server.script = [say("1")]
    record = ipw.run(agent=agent, max_queries=1, **QUICK).record
    assert (record["model"], record["energy_scope"], record["config"]["max_tokens"]) == ("gpt-4o", "client", 77)


def test_an_agno_agent_without_a_model_gets_the_runs_and_its_last_turn_is_the_reply(run, server):
    server.script = [calls(("calculator", {"expression": "1 * 7"}), content="Let me see."), say("7")]
    results = run(agent=Agent(tools=[calculator]), max_queries=1)
    assert results.queries.model[0] == "scripted" and trace_of(results)[-1]["answer"] == "7"


def test_an_agno_agents_structured_output_is_json(run, server):
    server.script = [say('{"answer": 7}')]
    agent = Agent(output_schema=pydantic.create_model("Reply", answer=int))
    assert trace_of(run(agent=agent, max_queries=1))[-1]["answer"] == '{"answer":7}'


@pytest.mark.parametrize("tool", [calculator, _async_calculator])
def test_an_agno_agents_model_error_is_no_answer(run, server, tool):
    server.script = [fail(400, "Too long: 42")]
    queries = run(agent=Agent(tools=[tool]), max_queries=1).queries
    assert queries.status[0] == "error" and "400: Too long" in queries.error[0]


def test_an_agno_agent_that_calls_tools_for_ever_is_stopped(run, server):
    server.script = [call("calculator", expression="not a number")]
    results = run(agent=Agent(tools=[calculator]), max_queries=1, max_iterations=2)
    assert (results.queries.stop_reason[0], results.queries.lm_calls[0]) == ("max_iterations", 3)
    assert "tools" not in server.requests[-1] and results.spans.error.count() == 2


def test_a_react_object_is_metered_on_its_own_model(server, model, tmp_path):
    server.script = script = Counting(lambda result, usage: say(str(result), usage=usage))
    server.script = lambda request: script(request | {"messages": request["messages"][1:]})
    results = ipw.run(agent=React(model, [calculator]), dataset=products(tmp_path, 2), **QUICK)
    assert results.queries.correct.all() and tokens_of(results) == script.tokens
    assert results.queries.model[0] == "mine"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("agent", {"agent_command": "python agent.py"}),
        ("my_function", {"agent": "my_function:answer"}),
        ("my_agent", {"agent": "my_agent:agent"}),
    ],
)
def test_the_manuals_examples_run(run, server, name, settings, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (example,) = (block for block in blocks("docs/own-agent.md", "python") if block.startswith(f"# {name}.py"))
    Path(f"{name}.py").write_text(example)
    server.script = [say("42")]
    row = run(max_queries=1, **settings).queries.iloc[0]
    assert (row.status, row.answer, row.input_tokens) == ("ok", "42", 10)
