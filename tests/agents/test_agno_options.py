"""`React` with Agno's other model classes and Agno's own keywords."""

from dataclasses import dataclass

import pydantic
import pytest
from agno.models.base import Model
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.models.response import ModelResponse

import ipw
from ipw.agents.react import React
from ipw.errors import ModelError
from tests.support.server import Raw, call, calls, fail, observations, say

CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_9", "name": "shout", "arguments": '{"text": "a"}'}


def shout(text: str) -> str:
    """Say it loudly."""
    return text.upper()


def response(*output, status="completed"):
    usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {"id": "resp_1", "object": "response", "status": status, "output": output, "usage": usage}


def on_responses(server, script, **options):
    server.script = script
    return React(OpenAIResponses(id="gpt-4o", base_url=server.url, api_key="k"), [shout], **options)


def test_a_tools_result_goes_to_the_responses_api_under_its_call_id(server):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "hi"}]}
    result = on_responses(server, [response(CALL), response(message)]).run("?")
    assert (result.content, result.input_tokens, result.output_tokens) == ("hi", 14, 4)
    assert server.requests[1]["input"][-1] == {"type": "function_call_output", "call_id": "call_9", "output": "A"}


def test_a_responses_stream_gives_its_calls_its_usage_and_its_end(server):
    items = [{"type": f"response.output_item.{stage}", "item": CALL} for stage in ("added", "done")]
    text = {"type": "response.output_text.delta", "delta": "ha"}
    script = [
        Raw(chunks=[*items, {"type": "response.completed", "response": response()}]),
        Raw(chunks=[text, {"type": "response.incomplete", "response": response(status="incomplete")}]),
        Raw(chunks=[text]),
    ]
    agent = on_responses(server, script, stream=True, max_retries=0)
    result = agent.run("?")
    assert (result.content, result.input_tokens, result.stop_reason) == ("ha", 14, "truncated")
    assert server.requests[1]["input"][-1]["call_id"] == "call_9"
    with pytest.raises(ModelError, match="stream ended before"):
        agent.run("?")


@dataclass
class Counting(Model):
    id: str = "counting"
    made: int = 0

    def invoke(self, **request):
        self.made += 1
        return ModelResponse(role="assistant", content=str(self.made))

    ainvoke = invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = None


def test_a_model_class_of_the_users_own_keeps_its_state_and_can_be_metered():
    agent = React(model := Counting())
    assert [agent.run("?").content, agent.run("?").content, model.made] == ["1", "2", 2]
    results = ipw.run(agent=agent, max_queries=1, idle_seconds=0, sensors="estimate")
    assert results.queries.lm_calls.tolist() == [1] and results.record["config"]["max_tokens"] is None


def test_a_patched_invoke_is_called(server):
    model = OpenAIChat(id="m", base_url=server.url, api_key="k")
    model.invoke = lambda **request: ModelResponse(role="assistant", content="patched")
    assert React(model).run("?").content == "patched"


def test_tool_hooks_change_arguments_or_answer_in_the_tools_place(react, server):
    def hook(function_call, arguments):
        if arguments["text"] != "d":
            return "cached " + arguments["text"]
        arguments["text"] = "changed"
        return function_call(**arguments) + "!"

    result = react([*(call("shout", text=text) for text in "abcd"), say("x")], [shout], tool_hooks=[hook]).run("?")
    expected = ["cached a", "cached b", "cached c", "CHANGED!"]
    assert observations(server.requests[-1]) == [step.observation for step in result.trajectory[:-1]] == expected


def test_output_schema_and_post_hooks_get_the_last_turn_and_shape_the_result(react):
    class Count(pydantic.BaseModel):
        n: int

    def sign(run_output):
        run_output.content += " (checked)"

    first = calls(("echo", {"text": "a"}), content='Perhaps {"n": 1}.')
    assert react([first, say('{"n": 3}')], output_schema=Count).run("?").n == 3
    agent = react(lambda request: say("3") if observations(request) else first, post_hooks=[sign])
    assert agent.run("?").content == "3 (checked)"


def test_a_gateways_page_and_an_absurd_retry_after_are_model_errors(react):
    agent = react([Raw("<html>Sign in")], max_retries=0)
    with pytest.raises(ModelError, match="not JSON: '<html>Sign in'"):
        agent.run("?")
    agent = react(lambda _: fail(429, "slow", retry_after="Wed, 21 Oct 99999999999 07:28:00 GMT"), max_retries=0)
    with pytest.raises(ModelError, match="429: slow"):
        agent.run("?")
    with pytest.raises(TypeError, match="list of messages"):
        agent.run(["hi"])


def test_a_react_that_keeps_no_trace_leaves_none_in_a_run(react):
    agent = react([call("echo", text="private"), say("1")], store_trace=False)
    folder = ipw.run(agent=agent, max_queries=1, idle_seconds=0, sensors="estimate").path
    assert "private" not in (folder / "journal.jsonl").read_text()
