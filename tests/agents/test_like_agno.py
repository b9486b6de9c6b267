"""A tool or a keyword does under `React`, and in a user's own `Agent`, what it does under plain Agno, or is refused."""

import ast
import asyncio
import functools
import gc
import json
import logging
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pydantic
import pytest
from agno.agent import Agent
from agno.approval import approval
from agno.compression.manager import CompressionManager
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
from tests.support.agno_cases import CASES, Case, looking, looking_later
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


@pytest.mark.slow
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


@pytest.mark.slow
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
    question, cyclic = r"Is $$\frac{1}{n}$$ or $n more?", {}
    cyclic["self"] = cyclic
    state = {"session_state": {"n": 0}, "dependencies": {"town": "Oslo", "graph": cyclic}}
    react([say("3")], instructions="You live in {town}. Write $${x}$$.", **state).run(question)
    assert [own["content"] for own in server.requests[0]["messages"]] == ["You live in Oslo. Write $${x}$$.", question]


def test_an_async_tool_leaves_the_rest_of_react_in_the_callers_thread(react, server):
    def around(function_call, arguments):
        return f"{function_call(**arguments)} in {threading.current_thread().name}"

    react([call("look", text="a"), say("3")], [tool(looking_later([]))], tool_hooks=[around]).run("?")
    assert observations(server.requests[1]) == [f"<a> in {threading.current_thread().name}"]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_async_code_that_waits_for_async_code_is_told_so(react, server):
    async def ask() -> str:
        return helper.run("?").content

    helper = react([], [looking_later([])])
    react([call("ask"), call("look", text="a"), say("2"), say("3")], [ask]).run("?")
    assert "Use React.arun there" in observations(server.requests[2])[0]
    gc.collect()


def test_a_word_of_agnos_in_an_annotation_leaves_the_parameters_to_the_model(react, server):
    def stats(team: str, kind: Literal["Agent", "Team"]) -> str:
        return team + kind

    react([call("stats", team="Red", kind="Team"), say("3")], [stats]).run("?")
    assert observations(server.requests[1]) == ["RedTeam"]


def test_no_tool_of_a_refused_toolkit_can_be_called(react, server):
    agent = react([call("stats"), say("3")], [looking([])])
    with pytest.raises(UsageError, match="Two tools"):
        agent.add_tool(Toolkit(tools=[tool(name="stats")(lambda: 1), looking([])]))
    assert "there is no tool 'stats'" in agent.run("?").trajectory[0].observation


@pytest.mark.slow
def test_a_fault_that_agno_goes_past_is_flagged_but_a_tools_error_is_not(server, model, caplog, monkeypatch):
    def before():
        raise OSError("no context for hook-key-123")

    def look(text: str):
        yield 1 / 0

    monkeypatch.setenv("HOOK_TOKEN", "hook-key-123")
    monkeypatch.setattr(logging.getLogger("ipw"), "propagate", True)
    script = [calls(("look", {"text": "a"}), ("look", "{"), ("lok", {}), ("look", {})), say("3")]
    for way in (React, Agent):
        for hooks, flags in ([], ""), ([before], "agno_warning"):
            server.script, server.requests = script, []
            results = ipw.run(agent=way(model=model(), tools=[tool(look)], pre_hooks=hooks), max_queries=1, **QUICK)
            assert results.queries["flags"].fillna("")[0] == flags
    assert "failed: no context for [hidden]" in caplog.text and "hook-key-123" not in caplog.text


def test_an_answer_that_a_second_model_cut_short_is_truncated(react, model):
    assert react([say("42"), say("4", finish="length")], output_model=model("w")).run("?").stop_reason == "truncated"


def test_an_agent_inside_a_tool_is_counted_and_does_not_stand_for_the_query(react):
    def ask(agent: Agent) -> str:
        return Agent(model=agent.model, telemetry=False).run("?").content

    result = react([call("ask"), say("2"), say("3", finish="length")], [ask]).run("?")
    assert (result.content, result.stop_reason, result.input_tokens) == ("3", "truncated", 30)


@pytest.mark.slow
def test_a_subclass_keeps_what_its_constructor_gave_it(server, model):
    class Mine(Agent):
        def __init__(self):
            super().__init__(model=model(), tools=lambda: [looking_later([])], instructions="My rule.")
            self.ending = "!"

        async def arun(self, *given, **options):
            (output := await super().arun(*given, **options)).content += self.ending
            return output

    server.script = [call("look", text="a"), say("FINAL ANSWER: 3")]
    queries = ipw.run(agent=Mine(), max_queries=1, scorer="exact", **QUICK).queries
    assert queries.answer[0] == "3!" and observations(server.requests[1]) == ["<a>"]
    assert server.requests[0]["messages"][0]["content"] == "My rule."


@pytest.mark.slow
def test_an_agents_mcp_server_is_connected_once_or_the_run_is_refused(server, model):
    class MCPTools(Toolkit):
        initialized = False

        async def connect(self):
            log.append("connect")
            self.initialized = self.name == "up"

        async def close(self):
            log.append("close")

    server.script, log = [say("3")], []
    ipw.run(agent=Agent(model=model(), tools=[MCPTools("up")]), max_queries=3, concurrency=2, **QUICK)
    assert log == ["connect", "close"]
    with pytest.raises(UsageError, match=r"MCP server \(down\) did not start"):
        ipw.run(agent=Agent(model=model(), tools=[MCPTools("down")]), **QUICK)


def test_what_outlasts_a_query_is_flagged_or_refused(server, model):
    server.script = [say("3")]
    queries = ipw.run(agent=Agent(model=model(), update_knowledge=True), max_queries=1, **QUICK).queries
    assert queries["flags"][0] == "shared_state"
    with pytest.raises(UsageError, match="filesystem would carry"):
        ipw.run(agent=Agent(model=model(), filesystem=True), **QUICK)


def test_a_compressed_result_is_what_the_text_protocol_sends_and_the_last_call_extends(react, server, model):
    manager = CompressionManager(model=model(), compress_tool_results_limit=1)
    script = [say("Action: echo\nAction Input: long"), say("tiny"), say("Final Answer: 3")]
    react(script, compression_manager=manager, tool_protocol="text", max_iterations=1).run("?")
    assert server.requests[-1]["messages"][-1]["content"].startswith("Observation: tiny\n\nYou may use no more")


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


async def nothing():
    """As a hook, it puts the agent on an event loop."""


def test_a_plain_tool_that_outlives_an_async_agents_timeout_is_flagged(server, model):
    entered, release, seen = threading.Event(), threading.Event(), []
    server.script = [call("lambda")]
    solver = React(model(), [lambda: entered.set() or release.wait(20)], pre_hooks=[nothing])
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
    async def ask_all():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        return await asyncio.wait_for(asyncio.gather(*(agent.arun("?") for _ in range(3))), 60)

    agent = react(
        lambda r: say(observations(r)[0]) if observations(r) else call("look", text="a"),
        [looking([])],
        pre_hooks=[nothing],
    )
    assert [result.content for result in asyncio.run(ask_all())] == ["<a>"] * 3


@pytest.mark.slow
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
