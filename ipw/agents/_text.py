"""The text protocol, for models without native tool calls: Thought, Action, Action Input, Observation."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agno.models.message import Message

from ipw.agents._asked import ToolCall, new_call_id
from ipw.tools import Tool

STOP = "Observation:"

_FORMAT = """Tools:
{tools}

To use a tool, reply in this form and stop:
Thought: what to do next
Action: the tool's name
Action Input: its input (a JSON object if it takes several)

You then get an Observation. When you know the answer, reply:
Final Answer: the answer"""


def _label(words: str, start: str = r"^[ \t#>-]*") -> re.Pattern[str]:
    return re.compile(rf"{start}[*_]{{0,6}}{words}[*_]*[ \t]*:(?:\*\*|__)?", re.IGNORECASE | re.MULTILINE)


_THOUGHT, _ACTION, _OBSERVATION = _label("Thought"), _label("Action"), _label("Observation")
_INPUT, _ANSWER = _label("Action Input", start=""), _label("Final Answer", start="")
_FENCE = re.compile(r"\A```\w*\n(.*?)\n?```.*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Turn:
    """A reply, read. `text` is the reply without what the model invented after its action."""

    text: str
    thought: str
    call: ToolCall | None = None
    answer: str = ""


def read_turn(text: str, tools: dict[str, Tool]) -> Turn:
    """A reply with no action is an answer, with or without its label."""
    action, answer = _ACTION.search(text), _ANSWER.search(text)
    if action and not (answer and answer.start() < action.start()):
        ends = [
            found.start() for label in (_OBSERVATION, _ANSWER, _ACTION) if (found := label.search(text, action.end()))
        ]
        kept = text[: min(ends, default=len(text))].rstrip()
        name, *given = _INPUT.split(kept[action.end() :], maxsplit=1)
        name = name.strip().partition("\n")[0].strip("`*'\"[] .,")
        if name.lower() not in ("", "none", "n/a", "final answer") or name in tools:
            name = next((known for known in (name, name.lower()) if known in tools), name)
            call = ToolCall(new_call_id(), name, _arguments("".join(given).strip(), tools.get(name)))
            return Turn(kept, _thought(text[: action.start()]), call)
    if answer:
        return Turn(text, _thought(text[: answer.start()]), answer=_ANSWER.split(text)[-1].strip())
    return Turn(text, "", answer=text)


def _thought(text: str) -> str:
    return _THOUGHT.sub("", text).strip()


def _arguments(text: str, tool: Tool | None) -> dict[str, Any] | str:
    text = _FENCE.sub(r"\1", text)
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        value, end = text, len(text)
    if tool is None or (sole := tool.sole_parameter) is None:
        takes_nothing = tool is not None and not tool.schema.get("properties")
        return value if isinstance(value, dict) else {} if takes_nothing or not text else text
    if isinstance(value, dict) and value.keys() & tool.schema.get("properties", {}).keys():
        return value
    wanted = tool.schema.get("properties", {}).get(sole, {}).get("type", "string")
    is_whole = end == len(text) and (wanted != "string" or isinstance(value, str))
    return {sole: value if is_whole else text}


def as_text(messages: list[Message], tools: dict[str, Tool], compressed: bool = False) -> list[Message]:
    """The conversation with the format in its system message, examples as turns, and no tool roles."""
    system = [message.get_content_string().strip() for message in messages if message.role == "system"]
    listed = "\n".join(_described(tool) for tool in tools.values())
    turns = [("system", "\n\n".join([*system, _FORMAT.format(tools=listed)]))]
    # A small model copies turns, but overlooks examples in its system prompt.
    for tool in tools.values():
        for example in tool.examples:
            turns += [
                ("user", example.question),
                (
                    "assistant",
                    f"Thought: I need the {tool.name}.\nAction: {tool.name}\nAction Input: {example.input}",
                ),
                ("user", f"{STOP} {example.observation}"),
                ("assistant", f"Final Answer: {example.answer}"),
            ]
    plain = [Message(role=role, content=content) for role, content in turns]
    for message in messages:
        if message.role == "tool":
            plain.append(Message(role="user", content=f"{STOP} {message.get_content(compressed)}"))
        elif message.tool_calls:
            plain.append(Message(role="assistant", content=message.content))
        elif message.role != "system":
            plain.append(message)
    return plain


def _described(tool: Tool) -> str:
    properties = tool.schema.get("properties", {})
    if len(properties) == 1 and (only := next(iter(properties.values()))).get("type") == "string":
        return f"- {tool.name}: {tool.description} Input: {only.get('description') or next(iter(properties))}"
    return f"- {tool.name}: {tool.description} Input: {json.dumps(tool.schema, ensure_ascii=False)}"
