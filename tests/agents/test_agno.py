"""Each workaround for Agno: what plain Agno does, and what we do. A failure here means that Agno has changed."""

import copy

import pytest
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.run.base import RunStatus

from ipw.agents._driver import quiet
from ipw.agents.react import React
from ipw.errors import ModelError
from tests.support.server import Raw, call, calls, fail, observations, question_of, say


def kind_of(text: str) -> str:
    """Name the type."""
    return type(text).__name__


@pytest.fixture
def model(server, monkeypatch):
    monkeypatch.delenv("AGNO_TELEMETRY", raising=False)
    return OpenAILike(id="m", base_url=server.url, api_key="none")


@pytest.fixture
def both(server, model):
    """Run a script through plain Agno and through React. Each gives its result or error, and its requests."""

    def compare(script, question="?", **options):
        outcomes = []
        for agent in (Agent(model=model, tools=[kind_of], telemetry=False, **options), React(model, [kind_of])):
            server.script, server.requests = script, []
            try:
                outcomes.append((agent.run(question), server.requests))
            except ModelError as error:
                outcomes.append((error, server.requests))
        return outcomes

    return compare


def test_an_error_is_agnos_content(both):
    (plain, _), (ours, _) = both([fail(400, "broken")])
    assert plain.status is RunStatus.error and plain.content == "broken"
    assert isinstance(ours, ModelError)


def test_agno_joins_the_text_of_all_turns(both):
    (plain, _), (ours, _) = both([calls(("kind_of", {"text": "a"}), content="Let me see."), say("3")])
    assert (plain.content, ours.content) == ("Let me see.3", "3")


def test_agno_counts_a_turn_without_usage_as_the_one_before(both):
    (plain, _), (ours, _) = both([call("kind_of", text="a"), say("3", usage=None)])
    assert (plain.metrics.input_tokens, ours.input_tokens) == (20, None)


def test_agno_takes_a_cut_reply_for_complete(both):
    (plain, _), (ours, _) = both([say("3", finish="length")])
    assert plain.status is RunStatus.completed and ours.stop_reason == "truncated"


def test_agno_turns_the_string_none_into_a_value(both):
    (_, plain), (_, ours) = both([call("kind_of", text="none"), say("3")])
    assert observations(plain[1]) != ["str"] == observations(ours[1])


def test_agno_rewrites_a_question(both):
    (_, plain), (_, ours) = both([say("3")], "$$x^2$$")
    assert (question_of(plain[0]), question_of(ours[0])) == ("$x^2$", "$$x^2$$")


def test_agnos_tool_call_limit_does_not_end_the_loop(both):
    (_, plain), (_, ours) = both([*[call("kind_of", text="a")] * 20, say("3")], tool_call_limit=2)
    assert (len(plain), len(ours)) == (21, 4)


def test_the_environment_cannot_switch_reporting_on(model, monkeypatch):
    from agno.agent._init import set_telemetry

    monkeypatch.setenv("AGNO_TELEMETRY", "true")
    plain, ours = Agent(model=model, telemetry=False), quiet(Agent)(model=model)
    for agent in (plain, ours):
        set_telemetry(agent)
    assert (plain.telemetry, ours.telemetry) == (True, False)


def test_the_callers_model_is_left_untouched(server, model):
    server.script, before = [say("3")], copy.copy(vars(model))
    React(model, [kind_of]).run("?")
    assert vars(model) == before


def test_other_keywords_go_to_agno(server, model):
    hooked = []

    def hook(function_name, function_call, arguments):
        hooked.append((function_name, arguments))
        return function_call(**arguments)

    server.script = [call("kind_of", text="a"), say("3")]
    React(model, [kind_of], description="You are a pirate.", tool_hooks=[hook]).run("?")
    assert "You are a pirate." in server.requests[0]["messages"][0]["content"]
    assert hooked == [("kind_of", {"text": "a"})] and observations(server.requests[1]) == ["str"]
    with pytest.raises(TypeError, match="Did you mean 'max_iterations'"):
        React(model, [], max_iteration=3)


def test_a_spec_sends_what_openais_client_would(server, model, monkeypatch):
    """Also the cookie by which a load balancer keeps a client on one server."""
    seen, reply_to = [], server.reply_to
    server.reply_to = lambda *request: seen.append(request) or reply_to(*request)
    server.script = [Raw(say("3"), headers={"Set-Cookie": "node=7"})]
    monkeypatch.setenv("IPW_API_KEY", "none")
    model.max_tokens = 4096
    for agent in (React(model, [kind_of]), React("m", [kind_of], base_url=server.url)):
        assert [agent.run("Blåbær?").content for _ in range(2)] == ["3", "3"]
    theirs, ours = (
        (body, path, {name.lower(): value for name, value in headers.items() if "stainless" not in name.lower()})
        for body, path, headers in seen[1::2]
    )
    assert ours == theirs and ours[2]["cookie"] == "node=7"
