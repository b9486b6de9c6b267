import pytest

from ipw.agents._episode import Episode
from ipw.errors import QueryTimeoutError
from ipw.tools._adapt import as_tools
from ipw.tools._context import ToolError
from ipw.tools._python import _MODULES
from tests.support.tools import agent_for, observe


@pytest.fixture(scope="module")
def python():
    (tool,) = as_tools({"class": "python", "params": {"seconds": 1, "memory_mb": 32}})
    yield tool
    tool.close()


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("print(2 ** 70)\n[1, 'a']", ["1180591620717411303424\n[1, 'a']"]),
        ("```python\nprint(6 * 7)\n```", ["42"]),
        ("x = 1", ["Use print()"]),
        ("print('so far')\n1 / 0", ["Error: ", "line 2", "ZeroDivisionError", "so far"]),
        ("x = (", ["SyntaxError"]),
        ("while True: pass", ["TimeoutError"]),
        ("x = 'a' * 10**8", ["MemoryError"]),
        ("while True: print('a' * 1000)", ["stopped after it had printed 1,000,000"]),
        ("import time; time.sleep(60); print('at once')", ["at once"]),
        (f"import {_MODULES.replace(' ', ', ')}; print('all there')", ["all there"]),
        ("import socket", ["ModuleNotFoundError"]),
        ("import numpy", ["ModuleNotFoundError"]),
        ("def f():\n    yield 1", ["Error: ", "yield"]),
        (f"open({__file__!r}).read()", ["PermissionError"]),
        ("import os; print(os.environ['PATH'])", ["Error: "]),
    ],
)
def test_what_code_gives(server, python, code, parts):
    seen = observe(agent_for(server, python), server, "python", code=code)
    assert all(part in seen for part in parts), seen


def test_the_call_after_one_that_printed_too_much_works(python):
    for _ in range(5):
        with pytest.raises(ToolError, match="stopped after"):
            python.call({"code": "print('a' * 1_000_000)"})
        assert python.call({"code": "1 + 1"}) == "2"


def test_nothing_is_kept_between_calls(server, python):
    agent = agent_for(server, python)
    observe(agent, server, "python", code="kept = 1")
    assert "NameError" in observe(agent, server, "python", code="print(kept)")


def test_a_timeout_stops_the_code():
    (tool,) = as_tools({"class": "python", "params": {"seconds": 60}})
    episode = Episode(timeout_seconds=0.3)
    with pytest.raises(QueryTimeoutError):
        episode.carry_out(lambda: tool.call({"code": "while True: pass"}))
    assert not episode.flags
    assert tool.call({"code": "1 + 1"}) == "2"
    tool.close()
