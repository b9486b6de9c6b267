"""The reader of replies, by itself: its rules, its properties and its speed."""

import itertools
import json
import random

import pytest

from ipw.agents import usage_of
from ipw.agents._markers import split_thinking
from ipw.agents._outside.wire import Exchange
from ipw.agents._reply import Reader
from ipw.agents._text import read_turn
from tests.support.server import chunk, say

HARMONY_FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
BLOCKS = [
    *((f"<{name}>", f"</{name}>") for name in ("think", "thinking", "thought", "reasoning", "seed:think")),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", HARMONY_FINAL),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
]
ANSWERS = [
    "FINAL ANSWER: Oslo",
    "It was <s>12</s>",
    "FINAL ANSWER: </s>",
    "FINAL ANSWER: </think>",
    "Qwen opens with <think> and goes on.",
    "Write `<think>`, and then `</think>`.",
    "<step><reasoning>Add.</reasoning></step>",
    "```\n<think>\nhm\n</think>\n```",
    "ChatML has <|im_end|> after each turn.",
]
THOUGHTS = ["", "FINAL ANSWER: 12", r"\boxed{12}", "\n", "```", "<s>", "å", "'"]


def fed(*bodies):
    reader = Reader()
    for body in bodies:
        reader.feed(body)
    return reader


def asked(reader):
    return [(call.name, call.arguments) for call in reader.said().calls]


def test_thinking_before_an_answer_never_changes_it():
    rng = random.Random(1)
    for (opens, closes), answer in itertools.product(BLOCKS, ANSWERS):
        thought = " ".join(rng.choices(THOUGHTS, k=4))
        end = "" if ": </" in answer else rng.choice(["</s>", "<|im_end|>\n", "<|eot_id|>", "<end_of_turn>"])
        for before in ("", f"{opens}{thought}{closes}", f"{thought} {closes}\n", f"{opens}a{closes}\n{opens}{closes}"):
            assert split_thinking(before + answer + end)[1] == answer, before + answer + end
        assert split_thinking(f"{opens}FINAL ANSWER: 12") == ("FINAL ANSWER: 12", "")


@pytest.mark.parametrize(
    "content",
    [
        "analysisPerhaps 12.assistantfinal18",
        "<|channel|>final<|message|>18<|return|>",
        "<|channel|>analysis<|message|>Perhaps 12.<|end|>18",
        "18<|im_end|>\n<|im_start|>user\nAnd 3 * 4?<|im_end|>\n<|im_start|>assistant\n12",
        "18\n<think>Or 12",
        "<think>Perhaps 12.</think>18</think>",
    ],
)
def test_the_answer_is_found_among_markers(content):
    assert split_thinking(content)[1] == "18"


def cut(text, rng):
    places = sorted(rng.choices(range(len(text) + 1), k=rng.randrange(6)))
    return [text[start:end] for start, end in itertools.pairwise([0, *places, len(text)])]


@pytest.mark.parametrize("seed", range(4))
def test_a_reply_reads_the_same_streamed_in_any_pieces_as_whole(seed):
    rng = random.Random(seed)
    for _ in range(50):
        text, thought = "Hm.".join(rng.choice(BLOCKS)) + rng.choice(ANSWERS), "So, " + rng.choice(THOUGHTS)
        wanted = [(rng.choice("fg"), {"x": rng.choice(["}{", 1, {"y": '"'}])}) for _ in range(rng.randrange(4))]
        made = [{"function": {"name": name, "arguments": json.dumps(given)}} for name, given in wanted]
        key, in_parts = rng.choice(["reasoning", "reasoning_content"]), rng.random() < 0.3
        as_content = (lambda own: [{"type": "text", "text": own}]) if in_parts else str
        whole = fed(say(as_content(text), tool_calls=made, **{key: thought}))
        deltas = [{key: own} for own in cut(thought, rng)] + [{"content": as_content(own)} for own in cut(text, rng)]
        index, ids, repeats = rng.choice([None, 0, "own"]), rng.random() < 0.5, rng.random() < 0.5
        for number, function in enumerate(call["function"] for call in made):
            for place, arguments in enumerate(cut(function["arguments"], rng)):
                piece = {"index": number if index == "own" else index, "function": {"arguments": arguments}}
                if repeats or not place:
                    piece["id"], piece["function"]["name"] = f"id{number}" if ids else None, function["name"]
                deltas.append({"tool_calls": [piece]})
        events = [*map(chunk, deltas), chunk({}, "stop"), {"choices": [], "usage": say("")["usage"]}]
        exchange = Exchange({}, {})
        for data in filter(None, cut("".join(f"data: {json.dumps(own)}\r\n\r\n" for own in events).encode(), rng)):
            exchange.read_stream(data)
        ours, theirs = (
            (own.said().text, own.said().thinking, own.said().sent_back, own.usage) for own in (exchange.reader, whole)
        )
        assert ours == theirs and asked(exchange.reader) == asked(whole) == wanted


@pytest.mark.parametrize(
    "pieces",
    [
        [("a", "ec", ""), (None, "ho", '{"x": 1}')],
        [("a", "echo", "{}"), (None, None, '{"x": 1}')],
        [("a", "echo", '{"x":'), (None, None, " 1}"), ("a", "echo", '{"x": 1}')],
        [("a", "echo", '{"x":'), ("b", None, " 1}")],
    ],
)
def test_one_call_stays_one(pieces):
    made = [{"index": 0, "id": own, "function": {"name": name, "arguments": given}} for own, name, given in pieces]
    assert asked(fed(*(chunk({"tool_calls": [piece]}) for piece in made))) == [("echo", {"x": 1})]


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"completion_tokens": 6, "reasoning_tokens": 300}, (40, 306)),
        ({"completion_tokens": 306, "reasoning_tokens": 300}, (40, 306)),
        ({"completion_tokens": 300, "reasoning_tokens": 6, "total_tokens": 346}, (40, 306)),
        ({"total_tokens": 346}, (40, 306)),
        ({"completion_tokens": 6, "total_tokens": 346, "cached_tokens": 300}, (340, 6)),
        ({"completion_tokens": 6, "cached_tokens": 300}, (None, 6)),
        ({"completion_tokens": 2**32 - 1, "total_tokens": 2**32 + 39}, (40, None)),
        ({"completion_tokens": 1.5}, (40, None)),
    ],
)
def test_counts(usage, counts):
    read = usage_of({"usage": {"prompt_tokens": 40} | usage})
    assert (read.get("input_tokens"), read.get("output_tokens")) == counts


@pytest.mark.parametrize("unit", ["a <think>", "x</think>", "</s>", "*"])
def test_five_megabytes_of_markers_are_read(unit):
    """Work that grew with the square of the size would take minutes."""
    filler = unit.ljust(500 if "<" in unit else 0)
    text = fed(say(filler * (5_000_000 // len(filler)))).said().text
    assert bool(text) == (unit != "</s>") and read_turn(text[:100_000], {}).call is None


@pytest.mark.slow
def test_five_megabytes_are_read_in_small_pieces():
    piece = chunk(
        {"content": "x" * 1000, "tool_calls": [{"index": 0, "function": {"name": "f", "arguments": "}{" * 99}}]}
    )
    said = fed(*[piece] * 5000).said()
    assert len(said.text) == 5_000_000 and len(said.calls) == 1
    data, exchange = f"data: {json.dumps(chunk({'content': said.text}))}\n\n".encode(), Exchange({}, {})
    for start in range(0, len(data), 500):
        exchange.read_stream(data[start : start + 500])
    assert exchange.reader.said().text == said.text
