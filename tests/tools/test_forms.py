import asyncio
import datetime
import functools
import time
from pathlib import Path
from typing import Literal

import pydantic
import pytest
from agno.tools import Toolkit, tool

from ipw.agents.react import React
from ipw.errors import UsageError
from ipw.telemetry.events import EventRecorder
from ipw.tools._adapt import as_tools
from tests.support.server import call, observations, say
from tests.support.tools import agent_for, observe, use

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
NAP = 0.02


def echo(text: str) -> str:
    """Say it back.

    Args:
        text: What to say
    """
    time.sleep(NAP)
    return f"<{text}>"


async def async_echo(text: str) -> str:
    """Say it back."""
    await asyncio.sleep(NAP)
    return f"<{text}>"


def generated(text: str):
    """Say it back."""
    yield echo(text)


async def async_generated(text):
    """Say it back."""
    yield await async_echo(text)


def keyed(prefix, text: str, *, api_key: str) -> str:
    """Say it back."""
    return echo(text) if (prefix, api_key) == (1, "bound-value") else "unbound"


class Callable:
    """Something else."""

    def __call__(self, text: str):
        """Say it back."""
        return echo(text)


class Text(pydantic.BaseModel):
    text: str


def written(execute, schema=SCHEMA):
    return type("Echo", (), {"name": "my echo", "description": "Say it back.", "schema": schema, "execute": execute})


async def _async_execute(self, text):
    return await async_echo(text)


def _one_string(self, line: str):
    return echo(line)


def _one_model(self, given: Text):
    return echo(given.text)


class WithMethods:
    def name(self):
        return "echo"

    @property
    def description(self):
        return "Say it back."

    def schema(self):
        return SCHEMA

    def execute(self, **arguments):
        return echo(**arguments)


FORMS = {
    "function": echo,
    "async function": async_echo,
    "generator": generated,
    "async generator": async_generated,
    "partial": functools.partial(keyed, 1, api_key="bound-value"),
    "async partial": functools.partial(async_echo),
    "callable object": Callable(),
    "class": written(lambda self, text: echo(text)),
    "async instance": written(_async_execute)(),
    "class with methods": WithMethods,
    "class without a schema": written(lambda self, text: echo(text), None),
    "class that takes a dict": written(lambda self, arguments: echo(arguments["text"])),
    "class that takes one string": written(_one_string),
    "class that takes a model": written(_one_model, Text),
    "OpenAI definition": written(_async_execute, {"type": "function", "function": {"name": "e", "parameters": SCHEMA}}),
    "bare properties": written(_async_execute, SCHEMA["properties"]),
    "Agno function": tool(echo),
    "async Agno function": tool(async_echo),
    "toolkit": Toolkit(name="kit", tools=[echo]),
    "async toolkit": Toolkit(name="kit", tools=[async_echo]),
    "module:attribute": f"{__name__}:echo",
    "class and params": {"class": f"{__name__}:async_echo"},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_described_checked_called_and_timed(server, form):
    recorder = EventRecorder()
    agent = agent_for(server, FORMS[form], event_recorder=recorder)
    name = as_tools(FORMS[form])[0].name

    seen, _ = use(agent, server, *[(name, {"text": text}) for text in ("none", " true ", "007")])

    assert seen == ["<none>", "< true >", "<007>"]
    sent = server.requests[0]["tools"][0]["function"]
    assert sent["name"] == name and " " not in name and sent["description"] == "Say it back."
    assert list(sent["parameters"]["properties"]) == ["text"] and "bound-value" not in str(server.requests)
    start, end = [event.timestamp for event in recorder.get_events() if event.event_type.startswith("tool")][:2]
    assert end - start >= NAP * 0.9
    assert observe(agent, server, name, txet=1).startswith("Error: ")


@pytest.mark.parametrize("form", ["function", "async instance", "async toolkit", "class that takes one string"])
def test_a_bare_input_reaches_a_tool_under_the_text_protocol_and_arun(server, form):
    agent = agent_for(server, FORMS[form], tool_protocol="text")
    server.script = [say(f"Action: {as_tools(FORMS[form])[0].name}\nAction Input: 12"), say("Final Answer: done")]
    assert asyncio.run(agent.arun("Go.")).trajectory[0].observation == "<12>"


def test_a_schema_of_one_string_becomes_a_parameter(server):
    agent = agent_for(server, written(_one_string, {"type": "string"}))
    assert observe(agent, server, "my_echo", input="hi") == "<hi>"


def test_annotations_give_the_schema_and_the_values(server):
    def book(files: list[Text], day: datetime.date, agent: Literal["a", "b"] = "a", price: float = 1.5, /):
        return {"got": [files[0].text, day.year, agent, price]}

    agent = agent_for(server, book, echo)
    assert observe(agent, server, "book", files=[{"text": "é"}], day="2020-01-02", price=3) == (
        '{"got": ["é", 2020, "a", 3]}'
    )
    assert "bad arguments for book: agent" in observe(agent, server, "book", files=[], day="2020-01-02", agent="c")
    assert (
        server.requests[0]["tools"][1]["function"]["parameters"]["properties"]["text"]["description"] == "What to say"
    )


def test_failures_are_observations_and_a_long_result_is_cut(server):
    async def leave():
        raise SystemExit(3)

    agent = agent_for(server, echo, async_echo, leave, Toolkit(name="kit", tools=[_boom]), max_tool_chars=100)
    pairs = [("leave", {}), ("_boom", {}), ("ecko", {}), ("echo", {"text": 1}), ("async_echo", {"text": "x" * 200})]
    seen, result = use(agent, server, *pairs)
    for observation, part in zip(seen, ["exit(3)", "no luck", "'echo'", "'string'", "100 of 202"], strict=True):
        assert part in observation
    assert result.content == "done"


def _boom() -> str:
    raise KeyError("no luck")


def test_a_tool_can_be_added_later(server):
    agent = agent_for(server)
    agent.add_tool(lambda text: text.upper())
    assert observe(agent, server, "lambda", text="a") == "A"


GREETER = """
import pathlib

class Greeter:
    name, description = "greet", "Greet."

    def __init__(self, word="Hello"):
        self.word = word

    async def execute(self, who: str):
        return f"{self.word}, {who}"

    async def close(self):
        with open("closed", "a") as file:
            file.write("x")
"""


def test_a_class_from_yaml_gets_its_params_is_recorded_and_is_closed_once(run, server):
    Path("greeters.py").write_text(GREETER)
    Path("a.yaml").write_text("tools:\n  g: {class: 'greeters:Greeter', params: {word: Hei}}\nmax_queries: 1\n")
    server.script = [call("greet", who="Ola"), say("1")]
    run(config="a.yaml")
    assert observations(server.requests[-1]) == ["Hei, Ola"] and Path("closed").read_text() == "x"
    assert '"word": "Hei"' in next(Path("results").glob("*/run.json")).read_text()

    with pytest.raises(UsageError, match="Unknown tool 'pyton'"):
        run(tools=["greeters:Greeter", "pyton"])
    assert Path("closed").read_text() == "xx"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (7, "is not a tool"),
        ({"class": "python", "params": {"second": 1}}, "Did you mean 'seconds'"),
        ({"class": "python", "params": {"seconds": "1"}}, "number above 0"),
        ("mcp", "command"),
        (written(_one_string, {"text": "string"}), "no JSON Schema"),
        (written(_one_string, {"type": "object", "properties": 3}), "no JSON Schema"),
    ],
)
def test_a_mistake_names_its_cause(server, given, message):
    with pytest.raises(UsageError, match=message):
        React("scripted", [given], base_url=server.url)


class Forecast:
    def __init__(self, api_key):
        self.execute = functools.partial(forecast, api_key=api_key)


def forecast(city: str, api_key: str) -> str:
    if city == "Atlantis":
        raise OSError(f"404 for /weather?key={api_key}")
    return f"sunny, says /weather?key={api_key}"


@pytest.mark.parametrize("form", ["partial", "function", "class"])
def test_a_tools_key_reaches_neither_the_model_nor_the_trace(server, form):
    params = {"api_key": "invented-key"}
    named = {"class": f"{__name__}:{'Forecast' if form == 'class' else 'forecast'}", "params": params}
    name = "Forecast" if form == "class" else "forecast"
    with agent_for(server, functools.partial(forecast, **params) if form == "partial" else named) as agent:
        seen, _ = use(agent, server, (name, {"city": "Oslo"}), (name, {"city": "Atlantis"}))
    assert seen == ["sunny, says /weather?key=[hidden]", "Error: OSError: 404 for /weather?key=[hidden]"]


def test_a_missing_param_is_named_with_the_way_to_give_it(server):
    with pytest.raises(UsageError, match=r"needs 'folder'.*params: \{folder"):
        agent_for(server, "knowledge_search")
