"""A LangGraph agent: a small model calls a tool that burns 150 ms, and a large one words the answer."""

import sys
import time

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode


@tool
def calculator(expression: str) -> int:
    """Multiply two numbers, written as A * B."""
    until = time.monotonic() + 0.15
    while time.monotonic() < until:
        pass
    a, b = map(int, expression.split("*"))
    return a * b


def asking(model):
    return lambda state: {"messages": [model.invoke(state["messages"])]}


graph = StateGraph(MessagesState).add_sequence(
    [
        ("plan", asking(ChatOpenAI(model="small").bind_tools([calculator]))),
        ("tools", ToolNode([calculator])),
        ("answer", asking(ChatOpenAI(model="large", streaming=True))),
    ]
)
print(graph.add_edge(START, "plan").compile().invoke({"messages": sys.stdin.read()})["messages"][-1].content)
