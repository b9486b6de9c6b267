import pytest

from ipw.agents._text import read_turn
from ipw.tools._adapt import as_tools


def search(query: str): ...
def add(a: int, b: int): ...
def count(n: int): ...
def clock(): ...


TOOLS = {tool.name: tool for tool in as_tools([search, add, count, clock])}


@pytest.mark.parametrize(
    ("text", "name", "arguments"),
    [
        ("Action: search\nAction Input: 2 cats", "search", {"query": "2 cats"}),
        ("Action: search\nAction Input: 1984", "search", {"query": "1984"}),
        ('Action: search\nAction Input: "cats"', "search", {"query": "cats"}),
        ('Action: search\nAction Input: "a" or "b"', "search", {"query": '"a" or "b"'}),
        ('**Action:** `Search`\n**Action Input:** {"query": "a"}', "search", {"query": "a"}),
        ("Action: search\nAction Input:\n```\nx = 1\ny\n```", "search", {"query": "x = 1\ny"}),
        ("Action: search Action Input: a\nFinal Answer: made up", "search", {"query": "a"}),
        ('action: add\naction input: ```json\n{"a": 1, "b": 2}\n```', "add", {"a": 1, "b": 2}),
        ("Action: add\nAction Input: 1, 2", "add", "1, 2"),
        ("Action: count\nAction Input: 3", "count", {"n": 3}),
        ("Action: clock\nAction Input: None", "clock", {}),
        ("Action: clock", "clock", {}),
    ],
)
def test_actions_as_models_write_them(text, name, arguments):
    call = read_turn(text, TOOLS).call
    assert (call.name, call.arguments) == (name, arguments)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Thought: done\nFinal Answer: 4\nand more", "4\nand more"),
        ("Action: None\nFinal Answer: 4", "4"),
        ("Final Answer: FINAL ANSWER: 4", "4"),
        ("It is 4.", "It is 4."),
    ],
)
def test_answers_as_models_write_them(text, answer):
    turn = read_turn(text, TOOLS)
    assert (turn.call, turn.answer) == (None, answer)
