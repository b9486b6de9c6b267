"""A smolagents program that knows nothing of ipw. smolagents traces only when an instrumentor is added."""

import sys

from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool


@tool
def calculator(expression: str) -> str:
    """Multiply two numbers.

    Args:
        expression: Such as 6 * 7.
    """
    a, b = expression.split("*")
    return str(int(a) * int(b))


agent = ToolCallingAgent([calculator], OpenAIModel("gpt-4o-mini"), max_steps=3, verbosity_level=LogLevel.OFF)
print(agent.run(sys.stdin.read()))
