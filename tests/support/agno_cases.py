"""What Agno's `Function`, `Toolkit` and `Agent` offer. Each case is built afresh for each way of running it."""

import asyncio
from dataclasses import dataclass, field

import pydantic
from agno.agent import Agent
from agno.compression.manager import CompressionManager
from agno.db.in_memory import InMemoryDb
from agno.exceptions import RetryAgentRun, StopAgentRun
from agno.media import Image
from agno.memory import MemoryManager
from agno.run import RunContext
from agno.run.agent import RunContentEvent
from agno.tools import Function, Toolkit, tool
from agno.tools.function import ToolResult

from tests.support.server import call, calls, fail, say
from tests.support.tools import png

CASES = {}
ONE_CALL = (call("look", text="a"), say("done"))


@dataclass
class Case:
    """`options` are the agent's keywords. `sent` must reach the server, and `answer` must come back."""

    tools: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    script: object = ONE_CALL
    sent: str = "<a>"
    answer: str = "done"
    on_a_loop: bool = False


def case(build):
    """`build` gets a list for what its tools and hooks did, and a function from a name to a model."""
    CASES[build.__name__] = build
    return build


def looking(log):
    def look(text: str) -> str:
        """Look."""
        log.append(text)
        return f"<{text}>"

    return look


def looking_later(log):
    async def look(text: str) -> str:
        """Look."""
        await asyncio.sleep(0)
        return looking(log)(text)

    return look


class Count(pydantic.BaseModel):
    n: int


@case
def stop_after_tool_call(log, model):
    return Case([tool(stop_after_tool_call=True)(looking(log))], sent="look", answer="<a>")


@case
def stop_after_tool_call_without_showing(log, model):
    script = [calls(("look", {"text": "a"}), content="It is 7.")]
    stopping = tool(stop_after_tool_call=True, show_result=False)(looking(log))
    return Case([stopping], script=script, sent="look", answer="It is 7.")


@case
def stop_after_an_async_tool_of_a_toolkit(log, model):
    kit = Toolkit(tools=[looking_later(log)], stop_after_tool_call_tools=["look"])
    return Case([kit], sent="look", answer="<a>", on_a_loop=True)


@case
def stop_agent_run(log, model):
    def look(text: str):
        """Look."""
        raise StopAgentRun("enough")

    return Case([look], script=[calls(("look", {"text": "a"}), content="It is 7.")], sent="look", answer="It is 7.")


@case
def retry_agent_run(log, model):
    def look(text: str):
        """Look."""
        raise RetryAgentRun("no", user_message="Try harder.")

    return Case([look], sent="Try harder.")


@case
def run_context_and_session_state(log, model):
    def look(run_context: RunContext, text: str) -> str:
        """Look."""
        run_context.session_state["seen"].append(text)
        return "+".join(run_context.session_state["seen"])

    script = [call("look", text="a"), call("look", text="b"), say("done")]
    return Case([look], {"session_state": {"seen": ["0"]}}, script, sent="0+a+b")


@case
def run_context_without_an_annotation(log, model):
    def look(text: str, run_context) -> str:
        """Look."""
        return run_context.dependencies["shelf"] + run_context.user_id + run_context.metadata["m"]

    return Case(
        [look], {"dependencies": {"shelf": lambda: "top"}, "user_id": "U", "metadata": {"m": "M"}}, sent="topUM"
    )


@case
def the_agent_as_a_parameter(log, model):
    async def look(text: str, me: "Agent") -> str:
        """Look."""
        return f"I am {me.name}"

    return Case([look], {"name": "Ada"}, sent="I am Ada", on_a_loop=True)


@case
def the_call_as_a_parameter(log, model):
    @tool
    def look(text: str, fc) -> str:
        """Look."""
        return f"in {fc.call_id}"

    return Case([look], sent="in call_0")


@case
def a_functions_own_description(log, model):
    described = tool(name="look", description="Peer.", instructions="Always peer first.", strict=True)(looking(log))
    return Case([described], sent="Always peer first.")


@case
def a_function_with_its_own_schema(log, model):
    schema = {"type": "object", "properties": {"text": {"type": "string", "enum": ["a"]}}}
    return Case([Function(name="look", parameters=schema, entrypoint=looking(log), skip_entrypoint_processing=True)])


@case
def a_value_that_agno_converts(log, model):
    @tool
    def look(n: int) -> str:
        """Look."""
        return repr(n + 1)

    return Case([look], script=[call("look", n="41"), say("done")], sent="42")


@case
def a_functions_hooks(log, model):
    def around(function_call, arguments, run_context):
        log.append(bool(run_context.run_id))
        return function_call(**arguments) + "!"

    hooks = {"pre_hook": lambda fc: log.append(fc.arguments), "post_hook": lambda fc: log.append(fc.result)}
    return Case([tool(tool_hooks=[around], **hooks)(looking(log))], sent="<a>!")


@case
def a_pre_hook_that_stops(log, model):
    def forbid():
        raise StopAgentRun("forbidden")

    return Case([tool(pre_hook=forbid)(looking(log))], sent="look", answer="")


@case
def an_agents_hook_sees_the_value_and_the_exception(log, model):
    def look(text: str):
        """Look."""
        return {"a": 41}[text]

    def around(function_call, arguments):
        try:
            return str(function_call(**arguments) + 1)
        except KeyError:
            return "unknown"

    script = [calls(("look", {"text": "a"}), ("look", {"text": "b"})), say("done")]
    return Case([look], {"tool_hooks": [around]}, script, sent="42")


@case
def async_hooks_around_a_plain_async_function(log, model):
    async def around(function_call, arguments):
        return await function_call(**arguments) + "!"

    async def before(run_input):
        log.append(run_input.input_content)

    options = {"tool_hooks": [around], "pre_hooks": [before]}
    return Case([looking_later(log)], options, sent="<a>!", on_a_loop=True)


@case
def an_async_hook_around_an_async_tool_of_a_toolkit(log, model):
    async def around(function_call, arguments):
        return await function_call(**arguments) + "!"

    return Case([Toolkit(tools=[looking_later(log)])], {"tool_hooks": [around]}, sent="<a>!", on_a_loop=True)


@case
def a_result_with_an_image(log, model):
    def look(text: str) -> ToolResult:
        """Look."""
        return ToolResult(content="here", images=[Image(content=png(), format="png")])

    return Case([look], sent="data:image/png")


@case
def a_generator_of_another_agents_events(log, model):
    def look(text: str):
        """Look."""
        yield from (RunContentEvent(content=piece) for piece in f"<{text}>")

    return Case([look])


@case
def generators_that_fail_half_way(log, model):
    @tool
    def look(text: str):
        """Look."""
        yield text
        raise OSError("dark")

    @tool
    async def listen(text: str):
        """Listen."""
        yield text
        raise OSError("silent")

    script = [calls(("look", {"text": "a"}), ("listen", {"text": "b"})), say("done")]
    return Case([look, listen], script=script, sent="silent", on_a_loop=True)


@case
def a_toolkits_instructions_and_filter(log, model):
    def hidden() -> str:
        return ""

    words = {"instructions": "Look before you leap.", "add_instructions": True}
    return Case(
        [Toolkit(tools=[looking(log), hidden], exclude_tools=["hidden"], **words)], sent="Look before you leap."
    )


@case
def a_toolkit_that_connects(log, model):
    class Connected(Toolkit):
        _requires_connect = True

        def connect(self):
            log.append("connect")

        def close(self):
            log.append("close")

    return Case([Connected(tools=[looking(log)])])


@case
def a_limit_on_tool_calls(log, model):
    script = [calls(("look", {"text": "a"}), ("look", {"text": "b"})), say("done")]
    return Case([looking(log)], {"tool_call_limit": 1, "tool_choice": "required"}, script, sent="limit reached")


@case
def state_in_the_prompt(log, model):
    options = {"session_state": {"town": "Oslo"}, "instructions": "You live in {town}.", "markdown": True}
    options |= {"add_session_state_to_context": True, "expected_output": "A word.", "additional_context": "It rains."}
    return Case([], options, [say("done")], sent="You live in Oslo.")


@case
def dependencies_and_examples_in_the_prompt(log, model):
    options = {"dependencies": {"shelf": "top"}, "add_dependencies_to_context": True}
    options["additional_input"] = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    return Case([], options, [say("done")], sent="<additional context>")


@case
def instructions_from_a_function(log, model):
    async def instructions(run_context):
        return f"Serve {run_context.user_id}."

    return Case([], {"instructions": instructions, "user_id": "U"}, [say("done")], sent="Serve U.", on_a_loop=True)


@case
def knowledge_in_the_prompt(log, model):
    options = {"knowledge_retriever": lambda query, **rest: [f"about {query}"], "add_knowledge_to_context": True}
    return Case([], options | {"search_knowledge": False}, [say("done")], sent="about What is")


@case
def a_tool_that_agno_adds(log, model):
    script = [call("search_knowledge_base", query="owls"), say("done")]
    return Case([], {"knowledge_retriever": lambda query, **rest: [f"about {query}"]}, script, sent="about owls")


@case
def state_that_the_model_writes(log, model):
    options = {"enable_agentic_state": True, "session_state": {"n": 0}}
    options["post_hooks"] = [lambda run_context: log.append(run_context.session_state["n"])]
    return Case(
        [], options, [call("update_session_state", session_state_updates={"n": 1}), say("done")], sent="Updated"
    )


@case
def hooks_that_change_the_question_and_the_answer(log, model):
    def before(run_input):
        run_input.input_content += " Be quick."

    def after(run_output):
        run_output.content += "!"

    return Case([], {"pre_hooks": [before], "post_hooks": [after]}, [say("done")], sent="Be quick.", answer="done!")


@case
def output_schema(log, model):
    script = [call("look", text="a"), say('{"n": 3}')]
    return Case([tool(looking(log))], {"output_schema": Count}, script, answer='{"n":3}')


@case
def output_model(log, model):
    options = {"output_model": model("writer"), "output_model_prompt": "Polish it."}
    return Case([looking(log)], options, [*ONE_CALL, say("polished")], sent="writer", answer="polished")


@case
def parser_model(log, model):
    options = {"parser_model": model("parser"), "output_schema": Count}
    return Case([], options, [say("three"), say('{"n": 3}')], sent="parser", answer='{"n":3}')


@case
def reasoning_model(log, model):
    script = [say("Go slowly."), say("done")]
    return Case([], {"reasoning_model": model("deepseek-r1")}, script, sent="Go slowly.")


@case
def followups(log, model):
    script = [say("done"), say('{"suggestions": ["And?"]}')]
    return Case([], {"followups": True, "followup_model": model("asker")}, script, sent="asker")


@case
def fallback_models(log, model):
    def script(request):
        return fail(500, "down") if request["model"] == "m" else ONE_CALL[len(request["messages"]) > 2]

    return Case([looking(log)], {"fallback_models": [model("spare")]}, script)


@case
def retries(log, model):
    return Case([], {"retries": 1, "delay_between_retries": 0}, [fail(400, "once"), say("done")], sent="What is")


@case
def compressed_tool_results(log, model):
    manager = CompressionManager(model=model("squeezer"), compress_tool_results_limit=1)
    script = [call("look", text="a"), say("tiny"), say("done")]
    return Case([looking(log)], {"compression_manager": manager}, script, sent="tiny")


@case
def a_session_summary(log, model):
    script = [say("done"), say('{"summary": "A question."}')]
    return Case([], {"db": InMemoryDb(), "enable_session_summaries": True}, script, sent="summary")


@case
def memory_that_the_model_writes(log, model):
    script = [call("update_user_memory", task="Keep it."), call("add_memory", memory="Owls."), say("kept"), say("done")]
    options = {
        "db": InMemoryDb(),
        "enable_agentic_memory": True,
        "memory_manager": MemoryManager(model=model("keeper")),
    }
    return Case([], options, script, sent="Memory added")
