"""A tool or a keyword does under `React`, and in a user's own `Agent`, what it does under plain Agno, or is refused."""

import ast
import asyncio
import functools
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from agno.agent import Agent
from agno.approval import approval
from agno.db.in_memory import InMemoryDb
from agno.exceptions import InputCheckError, OutputCheckError
from agno.models.openai.like import OpenAILike
from agno.tools import Toolkit, tool
from agno.tools.user_control_flow import UserControlFlowTools
from agno.tools.user_feedback import UserFeedbackTools

import ipw
from ipw.agents._episode import Episode
from ipw.agents._outside.agno_agent import AgnoAgent
from ipw.agents._turns import Limits
from ipw.agents.react import React
from ipw.errors import ModelError, QueryTimeoutError, UsageError
from ipw.telemetry.events import EventRecorder
from tests.support.agno_cases import CASES, Case, looking
from tests.support.files import ROOT
from tests.support.server import call, calls, fail, observations, question_of, say

QUESTION = "What is 6 * 7?"
QUICK = {"idle_seconds": 0, "sensors": "estimate"}


@pytest.fixture
def model(server, monkeypatch):
    """Makes models by name. They share a client, since each new one takes 30 ms."""
    monkeypatch.delenv("AGNO_TELEMETRY", raising=False)
    where = {"base_url": server.url, "api_key": "none", "max_retries": 0}
    client = OpenAILike(**where).get_client()
    return lambda name="m": OpenAILike(id=name, client=client, **where)


def plain(model, case, recorder):
    agent = Agent(model=model, tools=case.tools, telemetry=False, **case.options)
    content = (asyncio.run(agent.arun(QUESTION)) if case.on_a_loop else agent.run(QUESTION)).content
    return content.model_dump_json() if isinstance(content, pydantic.BaseModel) else content


def react(model, case, recorder):
    return React(model, case.tools, event_recorder=recorder, max_retries=0, **case.options).run(QUESTION).content


def own_agent(model, case, recorder):
    solver = AgnoAgent(Agent(model=model, tools=case.tools, **case.options), model, Limits(10, 0, 1000, False))
    episode = Episode(recorder=recorder)
    return episode.carry_out(lambda: solver.solve(QUESTION, episode)).content


def comparable(request):
    """React words a plain function's schema in its own way, and starts an error with `Error: `."""
    tools = [
        (each["function"]["name"], [*each["function"]["parameters"]["properties"]]) for each in request.get("tools", ())
    ]
    messages = json.dumps(request["messages"], sort_keys=True).replace("Error: ", "")
    return request | {"tools": tools, "messages": re.sub(r"\w{8}(-\w{4}){3}-\w{12}", "an id", messages)}


@pytest.mark.parametrize("name", CASES)
def test_the_server_is_sent_the_same_and_every_call_is_counted(name, server, model):
    outcomes = []
    for way in (plain, react, own_agent):
        case, recorder = CASES[name](log := [], model), EventRecorder()
        case.options.setdefault("instructions", "Be brief.")
        server.script, server.requests = case.script, []
        assert way(model(), case, recorder) == case.answer, way
        assert case.sent in json.dumps(server.requests), way
        outcomes.append((log, [comparable(request) for request in server.requests]))
        if way is not plain:
            events = recorder.get_events()
            counted = [event.metadata["model"] for event in events if event.event_type == "lm_inference_end"]
            assert counted == [request["model"] for request in server.requests]
            kinds = [event.event_type for event in events]
            assert kinds.count("tool_call_start") == kinds.count("tool_call_end") >= ("look" in str(case.script))
    assert outcomes[1] == outcomes[0] and outcomes[2] == outcomes[0]


def test_a_function_that_was_written_for_agno_is_described_as_agno_does_it(server, model):
    for way in (plain, react):
        case = CASES["a_functions_own_description"]([], model)
        server.script = [say("done")]
        way(model(), case, None)
    assert server.requests[0]["tools"] == server.requests[1]["tools"]


@pytest.mark.parametrize(("way", "order"), [(plain, "ab/a/b"), (own_agent, "ab/a/b"), (react, "a/ab/b")])
def test_only_react_runs_the_async_calls_of_a_turn_one_after_another(server, model, way, order):
    @tool
    async def look(text: str) -> str:
        log.append(text)
        await asyncio.sleep(0.01)
        log.append(f"/{text}")
        return text

    server.script, log = [calls(("look", {"text": "a"}), ("look", {"text": "b"})), say("done")], []
    way(model(), Case([look], on_a_loop=True), EventRecorder())
    assert "".join(log) == order and observations(server.requests[1]) == ["a", "b"]


PAUSING = {
    "confirmation": lambda look: tool(requires_confirmation=True)(look),
    "user input": lambda look: tool(requires_user_input=True)(look),
    "external execution": lambda look: tool(external_execution=True)(look),
    "approval": lambda look: approval(look),
    "approval of a function": lambda look: approval(tool(look)),
    "toolkit's confirmation": lambda look: Toolkit(tools=[look], requires_confirmation_tools=["look"]),
    "toolkit's external execution": lambda look: Toolkit(tools=[look], external_execution_required_tools=["look"]),
    "Agno's form for the user": lambda look: UserControlFlowTools(),
    "Agno's question for the user": lambda look: UserFeedbackTools(),
}


@pytest.mark.parametrize("name", PAUSING)
def test_a_tool_at_which_agno_pauses_is_refused_before_metering(name, server, model, tmp_path):
    given = PAUSING[name](looking(log := []))
    server.script = [call("look", text="a"), say("done")]
    if not name.startswith("Agno's"):
        assert Agent(model=model(), tools=[given], telemetry=False).run("?").is_paused
    server.requests.clear()
    for start in (
        lambda: React(model(), [given]),
        lambda: ipw.run(model="m", base_url=server.url, tools=[given], **QUICK),
        lambda: ipw.run(agent=Agent(model=model(), tools=[given]), **QUICK),
        lambda: ipw.run(agent=Agent(model=model(), tools=lambda: [given]), **QUICK),
    ):
        with pytest.raises(UsageError, match=r"The tool \S+ waits .* Leave the tool out"):
            start()
    assert not (log or server.requests or (tmp_path / "results").exists())


def test_a_plain_function_may_have_a_name_at_which_agno_pauses(react, server):
    def ask_user(questions: str, team: str) -> str:
        return f"{team} says no"

    assert react([call("ask_user", questions="May I?", team="Red"), say("3")], [ask_user]).run("?").content == "3"
    assert observations(server.requests[1]) == ["Red says no"]


def test_a_form_that_agno_cannot_give_its_context_is_refused(model):
    with pytest.raises(UsageError, match="takes run_context, which Agno gives only to a plain function"):
        React(model(), [functools.partial(lambda text, run_context: text, text="a")])


def test_a_second_models_tokens_count_and_the_run_says_that_there_were_two(server, model):
    server.script = lambda request: say("42", usage=(100, 50)) if request["model"] == "writer" else say("41")
    for kind in (React, Agent):
        results = ipw.run(agent=kind(model=model(), output_model=model("writer")), max_queries=1, **QUICK)
        row = results.queries.iloc[0]
        assert (row.answer, row.lm_calls, row.input_tokens, row.output_tokens) == ("42", 2, 110, 55)
        assert results.spans.name.tolist() == ["m", "writer"] and row["flags"] == "second_model"


def test_a_tool_that_caches_is_flagged(react, tmp_path):
    cached = tool(cache_results=True, cache_dir=str(tmp_path))(looking(log := []))
    result = react([call("look", text="a")] * 2 + [say("3")], [cached]).run("?")
    assert log == ["a"] and result.flags == {"tool_cache"}


def test_the_queries_of_a_benchmark_share_no_state_and_no_history(server, model):
    def look(run_context) -> str:
        run_context.session_state["seen"].append("x")
        return str(len(run_context.session_state["seen"]))

    server.script = lambda request: say(observations(request)[0]) if observations(request) else call("look")
    db, state = InMemoryDb(), {"seen": []}
    agent = React(model(), [look], db=db, session_id="s", add_history_to_context=True, session_state=state)
    assert ipw.run(agent=agent, max_queries=3, **QUICK).queries.answer.tolist() == ["1"] * 3
    assert max(len(request["messages"]) for request in server.requests) == 4
    assert not db.get_session("s") and state == {"seen": []}


def test_state_is_written_into_the_instructions_and_leaves_the_question_whole(react, server):
    react([say("3")], instructions="You live in {town}.", session_state={"town": "Oslo"}).run("$$x^2$$ or $5?")
    assert [message["content"] for message in server.requests[0]["messages"]] == ["You live in Oslo.", "$$x^2$$ or $5?"]


def test_the_text_protocol_offers_what_agno_adds_and_stops_at_a_tool(react, server):
    script = [say("Action: search_knowledge_base\nAction Input: owls"), say("Action: look\nAction Input: a")]
    tools = [tool(stop_after_tool_call=True)(looking([]))]
    agent = react(script, tools, tool_protocol="text", knowledge_retriever=lambda query, **rest: [f"about {query}"])
    assert agent.run("?").content == "<a>" and "about owls" in server.requests[1]["messages"][-1]["content"]


def test_a_guardrail_and_a_failed_fallback_are_errors(react, model):
    def before():
        raise InputCheckError("rude")

    def after():
        raise OutputCheckError("wrong")

    with pytest.raises(ModelError, match="rude"):
        react([say("3")], pre_hooks=[before]).run("?")
    with pytest.raises(ModelError, match="a hook refused its answer"):
        react([say("3")], post_hooks=[after]).run("?")
    with pytest.raises(ModelError, match="503: down") as failed:
        react([fail(503, "down")], max_retries=0, fallback_models=[model("spare")]).run("?")
    assert failed.value.status == 503


def test_a_toolkit_stays_connected_while_any_query_uses_it(react):
    first_is_over = threading.Event()

    class Connected(Toolkit):
        _requires_connect, is_open = True, False

        def connect(self):
            self.is_open = True

        def close(self):
            self.is_open = False

    def look(text: str) -> str:
        both_are_in.wait(20)
        first_is_over.wait(20) if text == "second" else None
        return str(kit.is_open)

    def script(request):
        return say(observations(request)[0]) if observations(request) else call("look", text=question_of(request))

    both_are_in, kit = threading.Barrier(2), Connected(tools=[look])
    agent = react(script, [kit])
    with ThreadPoolExecutor(2) as pool:
        first, second = (pool.submit(agent.run, question) for question in ("first", "second"))
        first.add_done_callback(lambda _: first_is_over.set())
    assert (first.result().content, second.result().content, kit.is_open) == ("True", "True", False)


def test_a_plain_tool_that_outlives_an_async_agents_timeout_is_flagged(server, model):
    @tool
    async def listen() -> str:
        return ""

    entered, release, seen = threading.Event(), threading.Event(), []
    server.script = [call("lambda")]
    solver = React(model(), [listen, lambda: entered.set() or release.wait(20)])
    episode = Episode(timeout_seconds=1)
    try:
        with pytest.raises(QueryTimeoutError):
            solver._run(episode, "?", None, {})
        seen += episode.flags
    finally:
        release.set()
        time.sleep(0.05)
    assert entered.is_set() and "left_stray_work" in seen


def test_many_queries_at_once_on_the_callers_loop(react):
    @tool
    async def listen() -> str:
        return ""

    async def ask_all():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        return await asyncio.wait_for(asyncio.gather(*(agent.arun("?") for _ in range(3))), 60)

    agent = react(
        lambda r: say(observations(r)[0]) if observations(r) else call("look", text="a"), [listen, looking([])]
    )
    assert [result.content for result in asyncio.run(ask_all())] == ["<a>"] * 3


def test_agnos_private_names_are_used_in_one_file():
    """Any other underscore name that the source reads is one that it defines."""
    defined, read = set(), set()
    for file in (file for file in (ROOT / "ipw").rglob("*.py") if file.name != "_agno_private.py"):
        for node in ast.walk(ast.parse(text := file.read_text())):
            name = getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "name", None)
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("agno"):
                assert "._" not in node.module and not any(alias.name[0] == "_" for alias in node.names)
            elif isinstance(name, str) and name.startswith("_") and not name.endswith("__"):
                is_own = not isinstance(node, ast.Attribute) or ast.unparse(node.value) == "self"
                defined.add(name) if is_own else read.add((file.name, name)) if "agno" in text else None
    assert {(file, name) for file, name in read if name not in defined} == set()
