"""Real clients. IPW_TEST_FRAMEWORKS names a Python that has langgraph, langchain-openai, anthropic, ollama."""

import os
from pathlib import Path

import pytest

import tests.support
from tests.support.apis import anthropic_reply, ollama_reply
from tests.support.outside import Counting, products, tokens_of

PYTHON = os.environ.get("IPW_TEST_FRAMEWORKS")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PYTHON, reason="needs IPW_TEST_FRAMEWORKS")]


def program(name):
    return f"LANGSMITH_TRACING=false LANGCHAIN_TRACING_V2=false {PYTHON} {Path(tests.support.__file__).parent / name}"


def test_a_langgraph_agent_shows_both_its_models_its_tool_and_its_imports(run, server, main, tmp_path):
    script = Counting()
    server.script = lambda request: script(request) | {"model": request["model"]}
    results = run(agent_command=program("graph_agent.py"), dataset=products(tmp_path, 1), keep_models=True)
    spans, shown = results.spans, main("report", results.path).stdout
    print(shown)
    assert results.queries.correct.all() and tokens_of(results) == script.tokens
    assert spans.name.tolist() == ["small", "calculator", "large"] and spans.seconds[1] >= 0.15
    assert results.summary["totals"]["tool_joules"] > 0
    assert all(words in shown for words in ("By model", "small", "large", "By tool, inferred", "calculator"))
    assert "slow_start" in [own["code"] for own in results.summary["warning_records"]]


def test_anthropics_and_ollamas_clients_find_the_proxy_by_their_variables(run, server):
    server.script = [
        *(anthropic_reply("Wait.", [("add", {"a": 1})], True), anthropic_reply("4", [], False)),
        *(ollama_reply("Wait.", [("look", {})], True), ollama_reply("2", [], False)),
    ]
    results = run(agent_command=program("clients_agent.py"), max_queries=1)
    row = results.queries.iloc[0]
    assert (row.answer, row.input_tokens, row.output_tokens) == ("42", 44, 12), row.error
    assert results.spans.name[results.spans.inferred].tolist() == ["add", "look"]
