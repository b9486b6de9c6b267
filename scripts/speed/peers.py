"""The same work without ipw. Usage: peers.py NAME [URL] COUNT [CONCURRENCY]

A query is two model calls and one tool call. This file imports nothing of ipw, so that a peer's Python can run it.
"""

import json
import sys
import time


def question(number: int) -> str:
    return f"What is {number} + 7?"


def calculator(expression: str) -> str:
    """Work out an arithmetic expression.

    Args:
        expression: For example 12 + 7
    """
    return str(sum(map(int, expression.split("+"))))


def client(url: str, count: str) -> None:
    from openai import OpenAI

    create = OpenAI(base_url=url, api_key="none").chat.completions.create
    schema = {"type": "object", "properties": {"expression": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "calculator", "parameters": schema}}]
    for number in range(int(count)):
        messages = [{"role": "user", "content": question(number)}]
        turn = create(model="m", messages=messages, tools=tools).choices[0].message
        result = calculator(**json.loads(turn.tool_calls[0].function.arguments))
        messages += [turn.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": "call_0", "content": result}]
        assert create(model="m", messages=messages, tools=tools).choices[0].message.content.endswith(str(number + 7))


def agno(url: str, count: str) -> None:
    from agno.agent import Agent
    from agno.models.openai.like import OpenAILike

    model = OpenAILike(id="m", base_url=url, api_key="none")
    agent = Agent(model=model, tools=[calculator], instructions="You are a helpful assistant.", telemetry=False)
    for number in range(int(count)):
        assert agent.run(question(number)).content.endswith(str(number + 7))


def crowd(url: str, count: str, concurrency: str) -> None:
    """Queries of one call, from a bare asyncio loop."""
    import asyncio

    from agno.agent import Agent
    from agno.models.openai.like import OpenAILike

    model, numbers = OpenAILike(id="m", base_url=url, api_key="none"), iter(range(int(count)))

    async def slot() -> None:
        agent = Agent(model=model, instructions="You are a helpful assistant.", telemetry=False)
        for number in numbers:
            assert (await agent.arun(question(number))).content.startswith("FINAL ANSWER")

    async def slots() -> None:
        await asyncio.gather(*(slot() for _ in range(int(concurrency))))

    asyncio.run(slots())


def inspect(url: str, count: str) -> None:
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import get_model
    from inspect_ai.scorer import match
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef

    async def run(expression: str) -> str:
        return calculator(expression)

    tool = ToolDef(run, "calculator", "Work out an arithmetic expression.", {"expression": "For example 12 + 7"})
    samples = [Sample(question(number), target=str(number + 7)) for number in range(int(count))]
    task = Task(samples, solver=[use_tools(tool), generate()], scorer=match())
    model = get_model("openai-api/local/m", base_url=url, api_key="none")
    (log,) = eval(task, model, max_samples=1, display="none", ctl_server=False)
    assert log.results.scores[0].metrics["accuracy"].value == 1


def zeus(count: str) -> None:
    import warnings

    from zeus.monitor import ZeusMonitor

    warnings.simplefilter("ignore")
    monitor = ZeusMonitor(gpu_indices=[0], cpu_indices=[])
    start = time.perf_counter()
    for _ in range(int(count)):
        monitor.begin_window("span", sync_execution=False)
        monitor.end_window("span", sync_execution=False)
    print((time.perf_counter() - start) / int(count))


if __name__ == "__main__":
    {peer.__name__: peer for peer in (client, agno, crowd, inspect, zeus)}[sys.argv[1]](*sys.argv[2:])
