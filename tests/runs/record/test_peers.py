"""The real Inspect AI and lm-eval, against a real llama-server. IPW_TEST_PEERS is the folder of their programs."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

import ipw
from ipw.models._weights import weights_path
from ipw.runs._record.hook import Hook
from tests.support.files import ROOT, write_jsonl
from tests.support.processes import wait_until
from tests.support.server import Raw, call, fail, observations, question_of, say

pytestmark = pytest.mark.slow

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Palau": "Ngerulmud", "Tuvalu": "Funafuti"}
CAPITALS |= {"Burundi": "Gitega"}
QUESTIONS = [{"input": f"What is the capital of {land}?", "target": city} for land, city in CAPITALS.items()]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

TASKS = """
import time
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes, model_graded_fact
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool

@tool
def atlas():
    async def execute(land: str):
        '''Look a land up.

        Args:
            land: Its name.
        '''
        time.sleep(0.15)
        return "Paris"
    return execute

@task
def capitals():
    return Task(json_dataset("questions.jsonl", auto_id=True), scorer=includes())

@task
def with_tools():
    solver = [use_tools(atlas()), generate()]
    return Task(json_dataset("questions.jsonl", auto_id=True), solver=solver, scorer=[includes(), model_graded_fact()])
"""
LM_EVAL_TASK = {
    "task": "capitals",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "questions.jsonl"}},
    "test_split": "test",
    "output_type": "generate_until",
    "doc_to_text": "{{input}}",
    "doc_to_target": "{{target}}",
    "generation_kwargs": {"until": ["</s>"], "max_gen_toks": 12, "temperature": 0},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    "filter_list": [
        {
            "name": "city",
            "filter": [
                {"function": "regex", "regex_pattern": f"({'|'.join(CAPITALS.values())})"},
                {"function": "take_first"},
            ],
        },
        {"name": "whole", "filter": [{"function": "take_first"}]},
    ],
}


def peer(name):
    if not (found := shutil.which(name, path=os.environ.get("IPW_TEST_PEERS", ""))):
        pytest.skip(f"IPW_TEST_PEERS has no {name}")
    return found


@pytest.fixture(scope="module")
def llama():
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    line = ["llama-server", "-m", str(weights_path("local")), "--port", str(port), "-np", "3", "-c", "3072", "-t", "1"]

    def is_up():
        try:
            return httpx.get(f"{url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_up)
            yield f"{url}/v1"
        finally:
            process.kill()


@pytest.fixture
def record(command, tmp_path):
    write_jsonl(tmp_path / "questions.jsonl", QUESTIONS)
    Path("tasks.py").write_text(TASKS)
    Path("tasks").mkdir()
    Path("tasks/capitals.yaml").write_text(json.dumps(LM_EVAL_TASK))

    def finished(url, *arguments):
        flags = ["--model", "m", "--base-url", url, "--sensors", "estimate", "--idle-seconds", "0"]
        homes = {"HF_HOME": str(tmp_path / "hf"), "XDG_DATA_HOME": str(tmp_path / "data")}
        ended = command("record", *flags, *arguments, env=OFFLINE | homes)
        print(ended.stdout, ended.stderr)
        assert ended.returncode == 0
        return ended.stdout, ipw.load(next(Path("results").iterdir()))

    return finished


@pytest.mark.parametrize("at_once", [1, 3])
def test_inspect_prints_the_same_accuracy(record, llama, at_once):
    flags = f"--model openai/m --max-tokens 12 --temperature 0 --max-connections {at_once} --display plain"
    printed, results = record(llama, "--", peer("inspect"), "eval", "tasks.py@capitals", *flags.split())
    theirs, queries = float(re.search(r"accuracy\s+([\d.]+)", printed)[1]), results.queries
    assert 0.2 <= theirs <= 0.8 and results.summary["accuracy"]["value"] == pytest.approx(theirs, abs=0.001)
    assert dict(zip(queries.query_id, queries.expected, strict=True)) == dict(
        zip("123456", CAPITALS.values(), strict=True)
    )
    assert queries.lm_calls.tolist() == [1] * 6 and (queries.lm_joules > 0).all() and (queries.output_tokens > 0).all()


@pytest.mark.parametrize("at_once", [1, 3])
def test_lm_eval_prints_the_same_accuracy(record, llama, at_once):
    line = (
        f"--model local-chat-completions --model_args base_url={{base_url}}/chat/completions,num_concurrent={at_once}"
    )
    line += " --tasks capitals --include_path tasks --log_samples --apply_chat_template"
    printed, results = record(llama, "--verdicts", "out", "--", peer("lm_eval"), *line.split(), "--output_path", "out")
    theirs, queries = float(re.search(r"city\s*\|.*?exact_match.*?\|\s*([\d.]+)\|", printed)[1]), results.queries
    assert 0.2 <= theirs <= 0.8 and results.summary["accuracy"]["value"] == pytest.approx(theirs, abs=0.001)
    assert dict(zip(queries.query_id, queries.expected, strict=True)) == dict(
        zip("012345", CAPITALS.values(), strict=True)
    )
    assert queries.lm_calls.tolist() == [1] * 6 and (queries.lm_joules > 0).all()


def test_lm_eval_with_several_prompts_in_a_request(record, server):
    def script(request):
        choices = [{"index": i, "text": "Paris", "finish_reason": "stop"} for i, _ in enumerate(request["prompt"])]
        return Raw({"choices": choices, "usage": {"prompt_tokens": 90, "completion_tokens": 3}})

    server.script = script
    options = "base_url={base_url}/completions,tokenizer_backend=None,tokenized_requests=False"
    line = f"--model local-completions --model_args {options} --tasks capitals --include_path tasks --batch_size 3"
    _, results = record(
        server.url, "--verdicts", "out", "--", peer("lm_eval"), *line.split(), "--log_samples", "--output_path", "out"
    )
    assert results.queries.correct.tolist() == [True] + [False] * 5
    assert set(results.spans.attribution) == {"shared"} and results.summary["totals"]["input_tokens"] == 180


def test_inspects_epochs_tools_grader_and_failures(record, server):
    def script(request):
        if "tools" not in request:
            return say("GRADE: C")
        if "Japan" in question_of(request):
            return fail(400, "Too long.")
        return say(observations(request)[0]) if observations(request) else call("atlas", land="France")

    server.script = script
    flags = "--model openai/m -M responses_api=false --max-retries 1"
    flags += " --epochs 2 --limit 3 --no-fail-on-error --display plain"
    _, results = record(server.url, "--", peer("inspect"), "eval", "tasks.py@with_tools", *flags.split())
    queries, summary = results.queries.sort_values(["repeat", "query_id"]), results.summary
    assert queries.repeat.tolist() == [0, 0, 0, 1, 1, 1] and queries.query_id.tolist() == list("123123")
    assert queries.correct.tolist() == [True, False, False] * 2 and queries.lm_calls.tolist() == [2, 1, 2] * 2
    assert queries.status.tolist() == ["ok", "error", "ok"] * 2
    tools = results.spans[results.spans.kind == "tool"]
    assert tools.name.tolist() == ["atlas"] * 4 and (tools.seconds >= 0.15).all()
    assert summary["outside_queries"]["calls"] == 4 and queries.start_unix.min() == results.spans.start_unix.min()
    assert queries.error.dropna().str.startswith("The model server answered 400").all()
    assert {"verdicts_for_failures", "verdict_metric_chosen"} <= {own["code"] for own in summary["warning_records"]}


@pytest.mark.parametrize(("recording", "hooks"), [(False, "0"), (True, "1")])
def test_the_installed_hook_does_nothing_by_itself_and_is_never_doubled(recording, hooks):
    code = "import ipw._inspect_hook, inspect_ai.hooks._hooks as h, inspect_ai._util.entrypoints as e\n"
    code += "e.ensure_entry_points(); print(len(h.get_all_hooks()))"
    with contextlib.closing(Hook()) as hook:
        variables = hook.variables() if recording else {"PYTHONPATH": ""}
        variables["PYTHONPATH"] += os.pathsep + str(ROOT)
        line = [Path(peer("inspect")).resolve().with_name("python"), "-c", code]
        assert subprocess.check_output(line, env=os.environ | variables, text=True).strip() == hooks
