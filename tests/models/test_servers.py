"""Real servers, found on PATH, serving the embedded model's file."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import time

import httpx
import pytest
from agno.models.message import Message

import ipw
from ipw._settings import RunConfig
from ipw.agents._text import as_text
from ipw.datasets._questions import Questions
from ipw.errors import UsageError
from ipw.models._connect import connect
from ipw.models._weights import weights_path
from ipw.tools._adapt import as_tools
from tests.support.files import read_jsonl
from tests.support.server import fail


@contextlib.contextmanager
def serving(program, arguments, log, health, env=None):
    """`arguments` and the values of `env` may hold {port}."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = os.environ | {name: value.format(port=port) for name, value in (env or {}).items()}
    line = [program, *(str(argument).format(port=port) for argument in arguments)]
    with log.open("w") as file, httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        process = subprocess.Popen(line, stdout=file, stderr=file, env=env)
        try:
            while True:
                assert process.poll() is None, log.read_text()
                with contextlib.suppress(httpx.TransportError):
                    if client.get(health).is_success:
                        break
                time.sleep(0.1)
            yield client, env
        finally:
            process.terminate()
            process.wait()


def arithmetic(**settings):
    results = ipw.run(
        max_queries=2, temperature=0, max_tokens=60, idle_seconds=0, sensors="estimate", query_timeout=120, **settings
    )
    assert set(results.queries.status) == {"ok"} and results.queries.tool_calls.sum() and results.summary["correct"]
    assert results.record["agent_facts"]["tool_protocol"] == "text" and results.record["energy_scope"] == "full"
    return results.spans[results.spans.kind == "lm"], results.record["server"]


@pytest.mark.slow
def test_llama_server(tmp_path):
    arguments = ["-m", weights_path("local"), "--host", "127.0.0.1", "--port", "{port}", "-c", 2048, "-np", 1, "-t", 1]
    with serving("llama-server", [*arguments, "--offline", "--metrics"], log := tmp_path / "log", "/health") as (
        client,
        _,
    ):
        calls, server = arithmetic(model="any", base_url=str(client.base_url), stream=True)

    # The server's log counts the prompt tokens that were not in its cache, then the generated ones.
    logged = [int(count) for count in re.findall(r"eval time =.*?/ *(\d+) tokens", log.read_text())][2:]
    assert (calls.input_tokens - calls.cached_tokens).tolist() == logged[::2]
    assert calls.output_tokens.tolist() == logged[1::2]
    assert (calls[["first_token_seconds", "prefill_seconds", "decode_seconds"]] > 0).all(axis=None)
    assert set(calls.phase_source) == {"server"} and (calls[["prefill_joules", "decode_joules"]] > 0).all(axis=None)
    first, *_, last = read_jsonl(next(tmp_path.glob("results/*/counters.jsonl")))
    assert last["input_tokens"] - first["input_tokens"] == sum(logged[::2])
    assert last["output_tokens"] - first["output_tokens"] == pytest.approx(sum(logged[1::2]), abs=len(calls))
    assert (server["software"], server["context_tokens"]) == ("llama.cpp", 2048)
    assert server["version"] and server["model"].endswith("Q8_0.gguf")


@pytest.mark.slow
def test_ollama(tmp_path, monkeypatch):

    env = {"OLLAMA_HOST": "127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "HOME": str(tmp_path)}
    (tmp_path / "Modelfile").write_text(f"FROM {weights_path('local')}\nPARAMETER num_thread 1\n")
    with serving("ollama", ["serve"], tmp_path / "log", "/api/version", env) as (client, env):
        subprocess.run(["ollama", "create", "tiny"], env=env, check=True, capture_output=True)
        monkeypatch.setenv("OLLAMA_HOST", env["OLLAMA_HOST"])
        calls, server = arithmetic(model="ollama:tiny", instructions="Help.")

        # The first call again, through Ollama's own API.

        asked = [
            Message(role="system", content="Help."),
            Message(role="user", content=next(iter(Questions(RunConfig()))).prompt),
        ]
        messages = [
            {"role": m.role, "content": m.content} for m in as_text(asked, {"calculator": as_tools("calculator")[0]})
        ]
        options = {"temperature": 0, "stop": ["Observation:"]}
        own = client.post(
            "/api/chat", json={"model": "tiny", "messages": messages, "options": options, "stream": False}, timeout=120
        ).json()

    assert (calls.input_tokens.iloc[0], calls.output_tokens.iloc[0]) == (own["prompt_eval_count"], own["eval_count"])
    assert (server["software"], server["model"], server["quantization"]) == ("Ollama", "tiny:latest", "Q8_0")
    assert server["version"] and server["context_tokens"]


def test_vllm_is_described_from_its_routes(run, server):
    listed = {"id": "qwen", "root": "Qwen/Qwen3-8B", "owned_by": "vllm", "max_model_len": 4096}
    server.pages = {"/v1/models": {"data": [listed]}, "/version": {"version": "0.11.0"}}
    record = run(model="local", max_queries=1).record
    assert record["model"] == server.requests[0]["model"] == "qwen"
    wanted = {"software": "vLLM", "version": "0.11.0", "model": "Qwen/Qwen3-8B", "context_tokens": 4096}
    assert wanted.items() <= record["server"].items()


def test_a_wrong_model_name_lists_what_the_server_has(run, server):
    server.pages, server.warm_up = {"/v1/models": {"data": [{"id": "qwen"}]}}, fail(404, "no such model")
    with pytest.raises(UsageError, match="The server has: qwen"):
        run(model="qwem")


def test_an_agno_provider_gets_its_own_key_and_a_cap(monkeypatch):

    monkeypatch.setenv("OPENAI_API_KEY", "sk-only-for-openai")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "a-key-for-deepseek")
    connection = connect("deepseek:deepseek-chat", max_tokens=99)
    assert (connection.scope, connection.model.max_tokens) == ("client", 99)
    assert connection.model.get_client().api_key == "a-key-for-deepseek"
