"""--reasoning-effort and --model-param."""

import json
from dataclasses import dataclass
from pathlib import Path

import openai
import pytest
from agno.agent import Agent
from agno.models.base import Model
from agno.models.openai import OpenAIResponses
from agno.models.openai.like import OpenAILike

import ipw
from ipw._settings.file import resolve_config
from ipw.agents.react import React
from ipw.errors import IpwError, UsageError
from ipw.models._parameters import Asked
from ipw.report._methods import methods_of
from tests.models.test_refusals import responses
from tests.support.server import fail, say

NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.mark.slow
def test_flags_add_to_the_files_parameters_and_all_are_sent_recorded_and_shared(main, server, run):
    Path("c.yaml").write_text("model_params:\n  chat_template_kwargs: {persona: a pirate}\n  top_p: 1\n")
    given = ["chat_template_kwargs.enable_thinking=False", "top_p=.9", 'logit_bias={"7": -1}', "api_key=sk-12345678"]
    flags = [f"--base-url={server.url}", "--idle-seconds=0", "--sensors=estimate", "--max-queries=1", "--model=m"]
    ended = main("run", *flags, "--config=c.yaml", "--reasoning-effort=low", *(f"--model-param={own}" for own in given))
    assert ended.returncode == 0, ended.stderr
    wanted = {"chat_template_kwargs": {"persona": "a pirate", "enable_thinking": False}, "top_p": 0.9}
    wanted |= {"logit_bias": {"7": -1}, "api_key": "sk-12345678", "reasoning_effort": "low"}
    assert len(server.requests) == 2 and all(own | wanted == own for own in server.requests + server.warm_ups)
    (folder,) = Path("results").iterdir()
    assert not any(b"sk-12345678" in file.read_bytes() for file in folder.iterdir())
    methods = methods_of(ipw.load(folder))
    assert "reasoning effort low" in methods and "chat_template_kwargs.enable_thinking=false" in methods
    assert main("export", folder, "--format=share", "--output=shared").returncode == 0
    shared = ipw.load("shared").record["config"]
    assert (shared["reasoning_effort"], shared["model_params"]["top_p"]) == ("low", 0.9)
    assert "pirate" not in json.dumps(shared)
    differences = main("compare", folder, run(max_queries=1, model="m").path).stdout
    assert "reasoning_effort" in differences and "model_params" in differences


def test_a_users_agent_gets_them_beside_its_own_and_is_not_changed(run, server):
    model = OpenAILike(id="scripted", base_url=server.url, extra_body={"chat_template_kwargs": {"own": 1}, "top_k": 3})
    server.script = [say("1")]
    run(agent=Agent(model=model), model_params=NO_THINKING, max_queries=1, stream=True)
    assert server.requests[0]["chat_template_kwargs"] == {"own": 1, "enable_thinking": False}
    assert server.requests[0]["top_k"] == 3
    assert model.request_params is None and model.extra_body["chat_template_kwargs"] == {"own": 1}


@pytest.mark.slow
def test_responses_gets_the_effort_in_its_own_form(run, server):
    server.script = responses
    model = OpenAIResponses(id="scripted", base_url=server.url, api_key="k", store=False, reasoning_summary="auto")
    run(agent=Agent(model=model), reasoning_effort="high", max_queries=1)
    assert all(own["reasoning"] == {"effort": "high", "summary": "auto"} for own in server.requests)


@pytest.mark.slow
def test_they_follow_a_run_to_the_other_api(run, server):
    server.warm_up, server.script = fail(400, "Use /v1/responses for this model."), responses
    assert run(reasoning_effort="high", model_params={"top_p": 0.5}, max_queries=1).summary["correct"] == 1
    assert {(own["reasoning"]["effort"], own["top_p"]) for own in server.requests} == {("high", 0.5)}


@pytest.mark.slow
def test_the_proxy_puts_them_over_the_agents_own(run, server):
    def agent(question, base_url, api_key):
        create = openai.OpenAI(base_url=base_url, api_key=api_key).chat.completions.create
        reply = create(model="x", messages=[{"role": "user", "content": question}], reasoning_effort="high")
        return reply.choices[0].message.content

    server.script = [say("1")]
    run(agent=agent, reasoning_effort="low", model_params=NO_THINKING, max_queries=1)
    assert server.requests[0] | NO_THINKING | {"reasoning_effort": "low"} == server.requests[0]
    with pytest.raises(UsageError, match="cannot set this agent's request parameters"):
        run(agent=lambda question: "1", reasoning_effort="low")


def test_an_agent_from_a_file_sends_them(server):
    Path("c.yaml").write_text(f"model: m\nbase_url: {server.url}\nmodel_params.top_k: 5\n")
    server.script = [say("1")]
    React.from_config("c.yaml").run("One?")
    assert server.requests[0]["top_k"] == 5


def test_one_that_the_server_refuses_is_never_dropped(run, server):
    server.warm_up = None
    server.script = lambda request: fail(400, "Unknown field: top_k") if "top_k" in request else say("1")
    with pytest.raises(IpwError, match=r"nothing was metered.*top_k"):
        run(model_params={"top_k": 5}, seed=1)
    assert all("top_k" in own for own in server.requests) and not Path("results").exists()


@pytest.mark.parametrize(
    ("given", "others", "words"),
    [
        ("top_p", {}, "KEY=VALUE"),
        ("a..b=1", {}, "lacks a name"),
        ("a={b: 1}", {}, "not JSON"),
        ("a=NaN", {}, "JSON cannot hold"),
        (["a=1", "a.b=2"], {}, "sets a twice"),
        ("temperature=1", {}, "Use --temperature"),
        ("extra_body.top_k=1", {}, "client's option"),
        ("seed=1", {"seed": 0}, "clashes with --seed"),
        ("reasoning.effort=low", {"reasoning_effort": "high"}, "clashes with --reasoning-effort"),
        ("stop=END", {}, "--tool-protocol native"),
    ],
)
def test_mistakes_and_clashes_are_named(given, others, words):
    with pytest.raises(UsageError, match=words):
        resolve_config(None, {"model_params": given, **others})


def test_a_providers_class_takes_its_own_fields_and_refuses_what_it_would_not_send():
    @dataclass
    class Provider(type("Any", (Model,), dict.fromkeys(Model.__abstractmethods__))):
        output_config: dict | None = None
        unused: int | None = None
        request_params: dict | None = None

        def get_request_params(self):
            return {"output_config": self.output_config, **(self.request_params or {})}

    Asked("low", {"service_tier": "auto"}).give_to(model := Provider(id="m", output_config={"format": "x"}))
    assert model.get_request_params() == {"output_config": {"format": "x", "effort": "low"}, "service_tier": "auto"}
    with pytest.raises(UsageError, match="would not send unused"):
        Asked(None, {"unused": 1}).give_to(model)
