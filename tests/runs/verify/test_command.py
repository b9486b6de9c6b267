"""`ipw verify` from end to end, against the simulated server and GPU in real time."""

import contextlib
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import ipw
from ipw.runs._verify.calls import Server
from ipw.runs._verify.kept import keep
from tests.support.engine import Machine
from tests.support.server import fail, say
from tests.support.serving import SimulatedServer, by_words
from tests.support.trials import judged, made_up


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IPW_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def served(simulated_gpu):
    machine = replace(Machine.drawn(np.random.default_rng(0), "batching"), step_seconds=0.025)
    with contextlib.closing(SimulatedServer(machine, simulated_gpu(tick_seconds=0.02))) as server:
        yield server


@pytest.mark.slow
def test_a_sound_machine_passes_and_later_runs_cite_it(served, command, run):
    ended = command("verify", "--base-url", served.url, "--sensors", "nvml", "--seconds", 1, "--json")
    result = json.loads(ended.stdout)
    assert (ended.returncode, [check["holds"] for check in result["checks"]]) == (0, [True] * 4), ended.stdout
    assert "agreement and not truth" in result["sentence"]
    openings = [request["messages"][0]["content"][:30] for request in served.requests]
    assert len(set(openings)) == len(openings)

    cited = run(base_url=served.url, sensors="nvml", agent="simple", max_queries=1, max_tokens=2).record["verification"]
    assert cited == {key: result[key] for key in ("holds", "checks", "date", "sentence")}
    assert "127.0.0.1" not in json.dumps(cited) and "scripted" not in json.dumps(cited)


@pytest.mark.slow
def test_a_noisy_neighbour_fails_steady_with_status_3(served, main):
    def script(request):
        served.add_watts(200 * (len(served.requests) > 15))
        return by_words(request)

    served.script = script
    ended = main("verify", "--base-url", served.url, "--sensors", "nvml", "--seconds", 1, "--concurrency", 1)
    assert ended.returncode == 3 and "steady: does not hold" in ended.stdout
    assert "ipw verify failed" in ended.stdout.splitlines()[-1] and "steady check" in ended.stdout.splitlines()[-1]


@pytest.mark.slow
def test_a_kept_result_is_for_its_model_alone_and_changes_nothing_else(run, cache):
    before = run(max_queries=2)
    assert before.record["verification"] is None
    keep(before.record, judged(*made_up())[0])
    after = run(max_queries=2)
    assert after.record["verification"]["holds"] is True
    assert run(max_queries=1, model="another").record["verification"] is None
    assert not ipw.compare([before, after]).settings

    journal = before.path / "journal.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:3]))
    assert len(ipw.resume(before.path).queries) == 2

    (file,) = cache.glob("verified/*")
    file.write_bytes(b'{"holds": \xff')
    assert run(max_queries=1).record["verification"] is None


@pytest.mark.parametrize("key", ["", "sk-not-a-real-key"])
def test_a_hosted_model_is_refused_with_the_reason(main, monkeypatch, server, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    ended = main("verify", "--model", "gpt-4o")
    assert ended.returncode == 2 and "no sensor here can read" in ended.stderr and not server.paths


def test_a_client_checks_nothing_and_keeps_nothing(main, server, cache):
    ended = main("verify", "--base-url", server.url, "--energy-scope", "client", "--json")
    result = json.loads(ended.stdout)
    assert result["holds"] is None and all("--meter" in check["remedy"] for check in result["checks"])
    assert ended.returncode == 0 and not server.paths and not cache.exists()


@pytest.mark.parametrize("flags", [("--seconds", 0), ("--seconds", "nan"), ("--concurrency", 0)])
def test_a_wrong_flag_is_named(main, flags):
    ended = main("verify", *flags)
    assert ended.returncode == 2 and f"{flags[0]} cannot be" in ended.stderr


def test_a_call_that_fails_ends_it_with_the_servers_words(main, server):
    server.script = [fail(500, "out of \x1b[2Jmemory")]
    ended = main("verify", "--base-url", server.url, "--sensors", "estimate")
    assert ended.returncode == 1 and "out of \\x1b[2Jmemory" in ended.stderr


def test_calls_fit_the_context_and_stay_below_where_the_model_stops():
    def ask(prompt, cap):
        return say("", usage=(2 * len(prompt.split()) + 40, min(cap, 100)))

    server = Server(ask, room_tokens=1000)
    assert 600 < server.call("prompt", server.sized("prompt", 1000)).usage["input_tokens"] < 800
    assert 8 < server.sized("answer", 1000) < 100
    assert Server(ask, 1000, max_tokens=20).sized("answer", 1000) == 20


@pytest.mark.slow
def test_the_core_needs_none_of_what_a_bare_gpu_machine_lacks():
    lacking = "agno openai pydantic platformdirs aiohttp yaml filelock huggingface_hub matplotlib"
    code = f"import sys; sys.modules |= dict.fromkeys({lacking.split()}); import ipw.runs._verify.result"
    subprocess.run([sys.executable, "-c", code], check=True)
