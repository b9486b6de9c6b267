import subprocess
import sys

import pytest
from agno.models.openai import OpenAIChat

from ipw.agents.react import React
from ipw.errors import ModelError
from ipw.telemetry.events import EventRecorder
from tests.support.server import call, fail, observations, say

LM = ["lm_inference_start", "lm_inference_end"]
TOOL = ["tool_call_start", "tool_call_end"]


def web_search(query: str) -> str:
    """Look something up."""
    return "About 14 million."


def test_each_call_gets_a_pair_of_events(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-a-test")
    server.script = [call("web_search", query="Tokyo"), say("14 million.", usage=(30, 4))]
    recorder = EventRecorder()
    agent = React(model=OpenAIChat(id="gpt-4o"), tools=[web_search], event_recorder=recorder)

    result = agent.run("How many people live in Tokyo?")

    assert (result.content, result.input_tokens, result.output_tokens) == ("14 million.", 40, 9)
    events = recorder.get_events()
    assert [event.event_type for event in events] == LM + TOOL + LM
    assert events[2].metadata["tool"] == events[3].metadata["tool"] == "web_search"
    ids = [event.metadata["span_id"] for event in events]
    assert ids[::2] == ids[1::2] and len(set(ids)) == 3
    assert observations(server.requests[1]) == ["About 14 million."]
    assert server.requests[0]["messages"][0]["content"].strip() == (
        "You are a helpful assistant that can answer questions and use the tools provided to you if necessary."
    )


def test_a_model_error_raises_and_still_ends_its_span(server, capfd):
    server.script = [fail(400, "no such thing")]
    recorder = EventRecorder()
    with pytest.raises(ModelError, match="400: no such thing"):
        React("m", [], event_recorder=recorder, base_url=server.url).run("?")
    assert [event.event_type for event in recorder.get_events()] == LM
    assert capfd.readouterr() == ("", "")


def test_a_tool_that_raises_still_ends_its_span(server):
    def broken() -> str:
        raise KeyError("gone")

    server.script = [call("broken"), say("sorry")]
    recorder = EventRecorder()
    React("m", [broken], event_recorder=recorder, base_url=server.url).run("?")
    assert [event.event_type for event in recorder.get_events()] == LM + TOOL + LM
    assert observations(server.requests[1]) == ["Error: KeyError: 'gone'"]


def test_text_protocol_calls_a_tool_without_sending_tools(server):
    server.script = [
        say("Thought: look it up\nAction: web_search\nAction Input: Tokyo\nObservation: invented"),
        say("Thought: known\nFinal Answer: 14 million"),
    ]
    result = React("m", [web_search], base_url=server.url, tool_protocol="text").run("How many?")
    assert result.content == "14 million"
    assert not any("tools" in request for request in server.requests)
    assert server.requests[0]["stop"] == ["Observation:"]
    assert server.requests[1]["messages"][-2:] == [
        {"role": "assistant", "content": "Thought: look it up\nAction: web_search\nAction Input: Tokyo"},
        {"role": "user", "content": "Observation: About 14 million."},
    ]
    first = result.trajectory[0]
    assert (first.thought, first.action, first.input) == ("look it up", "web_search", {"query": "Tokyo"})


def test_without_agno_the_import_says_how_to_install_it():
    code = "import sys; sys.modules['agno'] = None; import ipw.agents.react"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stderr.splitlines()[-1].startswith("ImportError: React needs agno")
    assert 'pip install ".[react]"' in ended.stderr
