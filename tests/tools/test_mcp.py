import asyncio
import sys
import time
from pathlib import Path

import pytest

from ipw.errors import QueryTimeoutError, UsageError
from ipw.tools._adapt import as_tools
from tests.support.server import calls, say
from tests.support.tools import MCP_COMMAND, agent_for, observe, use

pytest.importorskip("mcp")


@pytest.fixture(scope="module")
def mcp():
    tools = as_tools({"class": "mcp", "params": {"command": MCP_COMMAND, "env": {"DATABASE": "private-value"}}})
    yield tools
    tools[0].close()


@pytest.mark.slow
def test_three_kinds_of_tool_that_sleep_200_ms_show_spans_of_that_length(run, server, monkeypatch):
    def doze() -> str:
        time.sleep(0.2)
        return "rested"

    class Rest:
        name, description, schema = "rest", "Sleep.", {"type": "object"}

        async def execute(self):
            await asyncio.sleep(0.2)

    server.script = [calls(*[("doze", {}), ("rest", {}), ("nap", {"seconds": 0.2})] * 3), say("1")]
    params = {"command": MCP_COMMAND, "only": ["nap"], "env": ["DATABASE"]}
    monkeypatch.setenv("DATABASE", "private-value")
    spans = run(tools=[doze, Rest, {"class": "mcp", "params": params}], max_queries=1).spans

    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["doze", "nap", "rest"]
    for name in ("doze", "rest", "nap"):
        seconds = spans[spans.name == name].seconds
        assert len(seconds) == 3 and 0.195 <= seconds.min() < 0.39
    assert "private-value" not in next(Path("results").glob("*/run.json")).read_text()


@pytest.mark.slow
def test_the_server_gets_only_the_variables_that_it_is_given(server, mcp):
    agent = agent_for(server, mcp)
    seen, _ = use(agent, server, ("env_get", {"name": "DATABASE"}), ("env_get", {"name": "PYTEST_VERSION"}))
    assert seen == ["private-value", "unset"]
    assert mcp[0].settings["env"] == ["DATABASE"]


def test_errors_are_observations(server, mcp):
    agent = agent_for(server, mcp)
    assert "not with [hidden]" in observe(agent, server, "refuse")
    assert "bad arguments" in observe(agent, server, "nap", seconds="long")


def test_a_timeout_cancels_the_call_and_the_server_goes_on(server, mcp):
    with pytest.raises(QueryTimeoutError):
        observe(agent_for(server, mcp, query_timeout=0.5), server, "nap", seconds=60)
    assert observe(agent_for(server, mcp), server, "nap", seconds=0) == "rested"


def test_a_server_that_dies_is_an_observation_with_its_last_words(server, mcp):
    agent = agent_for(server, mcp)
    assert "out of cheese" in observe(agent, server, "crash")
    assert "the MCP server failed" in observe(agent, server, "nap", seconds=0)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"command": "no-such-program --flag"}, "no-such-program did not start: .*No such file"),
        ({"command": sys.executable, "args": ["-c", "raise SystemExit('needs a folder')"]}, "needs a folder"),
        ({"command": [sys.executable, "-c", "import sys; sys.stdin.read()"], "start_seconds": 0.3}, "within 0.3 s"),
        ({"command": "x", "env": ["NOT_SET_ANYWHERE"]}, "NOT_SET_ANYWHERE, which is not set"),
    ],
)
def test_a_server_that_cannot_start_says_why(params, message):
    with pytest.raises(UsageError, match=message):
        as_tools({"class": "mcp", "params": params})


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[mcp\]"'):
        as_tools({"class": "mcp", "params": {"command": "x"}})
