"""Whole runs against a server that queues: what is recorded of its phases, and what is said of other work."""

import contextlib
import dataclasses
import json

import httpx
import numpy as np
import pytest

import ipw
from tests.support.engine import Machine
from tests.support.server import Raw, chunk, fail, say
from tests.support.serving import SimulatedServer
from tests.support.sized import run_against, truth_of

MACHINE = dataclasses.replace(
    Machine.drawn(np.random.default_rng(0)), step_seconds=0.004, prefill_tokens_per_second=2e4
)
HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.mark.parametrize(
    ("software", "stream", "source"),
    [("vllm", True, "server"), ("sglang", False, "server"), ("sglang", True, "stream"), (None, False, "fitted")],
)
@pytest.mark.slow
def test_queries_in_a_queue_pay_for_their_own_work(simulated_gpu, tmp_path, main, software, stream, source):
    gpu = simulated_gpu()
    with contextlib.closing(SimulatedServer(MACHINE, gpu, software=software)) as server:
        results = run_against(
            server, tmp_path, np.random.default_rng(1), 12, concurrency=4, stream=stream, idle_seconds=0
        )
    (truth, served), summary = truth_of(results, server, gpu), results.summary
    queries, calls = results.queries, results.spans[results.spans.kind == "lm"]
    assert np.median(abs(queries.joules / truth - 1)) < 0.12
    assert set(calls.phase_source) == {source}
    assert [request.get("return_meta_info", False) for request in server.requests] == [
        software == "sglang" and not stream
    ] * len(calls)
    assert calls.queue_seconds.sum() == pytest.approx(sum(call.started - call.arrived for call in served), rel=0.15)
    assert (summary["mean_batch"], summary["other_work"]) == (pytest.approx(1, abs=0.15), [])
    assert ("Add --stream" in " ".join(summary["warnings"])) == (source == "fitted")
    if source == "fitted":
        return
    assert (calls.prefill_joules + calls.decode_joules).sum() == pytest.approx(calls.joules.sum(), rel=0.05)
    assert queries.prefill_joules.sum() == pytest.approx(sum(call.prefill_joules for call in served), rel=0.2)
    assert summary["joules_per_input_token"]["value"] == pytest.approx(
        calls.prefill_joules.sum() / calls.input_tokens.sum()
    )
    assert summary["joules_per_decoded_token"]["value"] == pytest.approx(
        calls.decode_joules.sum() / calls.output_tokens.sum()
    )
    assert summary["phases"]["stray_joules"] < 0.05 * calls.joules.sum()
    for shown in (main("report", results.path).stdout, (results.path / "report.html").read_text()):
        assert all(words in shown for words in ("per input token", "per output token", "calls served at once"))


@pytest.mark.parametrize(
    ("added", "choice", "seconds"),
    [
        ({"timings": {"prompt_ms": 0.25, "predicted_ms": 0.5}}, {}, (0.00025, 0.0005)),
        (
            {"metrics": {"queue_time_ms": 9, "time_to_first_token_ms": 0.25, "generation_time_ms": 0.5}},
            {},
            (0.00025, 0.0005),
        ),
        # SGLang's first batch of tokens came 0.25 ms after its prefill.
        (
            {},
            {
                "meta_info": {
                    "prefill_latency": 0.00025,
                    "first_token_latency": 0.001,
                    "e2e_latency": 0.00125,
                    "after_prefill": 0.00025,
                }
            },
            (0.00025, 0.0005),
        ),
    ],
)
@pytest.mark.parametrize("proxied", [False, True])
def test_each_servers_timings_are_recorded(run, server, added, choice, seconds, proxied):
    def own_agent(question, base_url, api_key):
        return httpx.post(
            f"{base_url}/chat/completions", json=HI, headers={"Authorization": f"Bearer {api_key}"}, trust_env=False
        ).text

    server.script = [(reply := say("FINAL ANSWER: 1") | added)]
    reply["choices"][0] |= choice
    span = run(max_queries=1, agent=own_agent if proxied else "simple").spans.iloc[0]
    assert ((span.prefill_seconds, span.decode_seconds), span.phase_source) == (pytest.approx(seconds), "server")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_the_proxys_first_token_may_be_reasoning_but_not_the_role(run, server, key):
    def own_agent(question, base_url, api_key):
        headers = {"Authorization": f"Bearer {api_key}"}
        return httpx.post(
            f"{base_url}/chat/completions", json=HI | {"stream": True}, headers=headers, trust_env=False
        ).text

    opening = chunk({"role": "assistant", "content": ""})
    server.script = [Raw(chunks=[opening, 0.1, chunk({key: "Hm"}), 0.4, chunk({"content": "1"}, "stop")])]
    span = run(max_queries=1, agent=own_agent).spans.iloc[0]
    assert 0.1 <= span.first_token_seconds < span.seconds - 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("milliseconds", "cause"), [(-5, "negative"), (60_000, "longer than the call")])
def test_timings_that_cannot_be_right_are_noted_on_the_call_and_the_run(run, server, milliseconds, cause):
    server.script = [
        say("FINAL ANSWER: 1") | {"timings": {"prompt_ms": ms, "predicted_ms": 0.1}} for ms in (0.1, milliseconds)
    ]
    results = run(max_queries=2)
    assert results.spans.phase_source.tolist() == ["server", "fitted"]
    assert cause in results.spans.energy_note[1]
    assert any("1 of 2 model calls" in warning and cause in warning for warning in results.summary["warnings"])


@pytest.mark.slow
def test_what_cannot_be_told_apart_is_null_with_a_reason(run):
    results = run(max_queries=6)
    assert results.queries.prefill_joules.isna().all()
    assert results.summary["joules_per_input_token"]["value"] is None
    assert "--stream" in results.summary["joules_per_input_token"]["reason"]
    assert results.summary["verification"] is None


class Counting:
    """A script that keeps /metrics as a server would: a call reads 100 tokens, 80 of them cached, and writes 10."""

    def __init__(self, server, prefix, others=(0, 0), fails=False):
        self._server, self._prefix, self._others, self._fails = server, prefix, others, fails
        self._counts = np.array([5000, 700])
        self._publish()

    def __call__(self, request):
        self._counts += [20 if self._prefix == "llamacpp" else 100, 10]
        self._counts += self._others if len(self._server.requests) == 3 else 0
        self._publish()
        if self._fails and len(self._server.requests) == 2:
            return fail(400, "Given up.")
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 80}}
        return say("FINAL ANSWER: 1", usage=usage) | {"timings": {"prompt_ms": 0.5, "predicted_ms": 0.5}}

    def _publish(self):
        names = ["prompt_tokens", "tokens_predicted" if self._prefix == "llamacpp" else "generation_tokens"]
        self._server.pages["/metrics"] = "".join(
            f'{self._prefix}:{name}_total{{engine="{engine}"}} {count / 2}\n{self._prefix}:{name}_created 1.7e9\n'
            for name, count in zip(names, self._counts, strict=True)
            for engine in range(2)
        )


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["llamacpp", "vllm", "sglang"])
@pytest.mark.parametrize("fails", [False, True])
def test_cached_and_failed_calls_are_not_taken_for_other_clients(run, server, prefix, fails):
    server.script = Counting(server, prefix, fails=fails)
    results = run(max_queries=5)
    assert (results.path / "counters.jsonl").exists()
    assert results.summary["other_work"] == []


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["llamacpp", "vllm"])
def test_other_clients_tokens_are_reported_with_their_joules(run, server, main, tmp_path, prefix):
    server.script = Counting(server, prefix, others=(300, 50))
    results = run(max_queries=5)
    (found,), totals = results.summary["other_work"], results.summary["totals"]
    assert (found["input_tokens"], found["output_tokens"]) == (300, 50)
    assert found["joules"] == pytest.approx(3 * totals["prefill_joules"] + totals["decode_joules"])
    assert any("Other clients" in warning and "s into the run" in warning for warning in results.summary["warnings"])
    assert main("export", results.path, "--format", "share", "--output", tmp_path / "copy").returncode == 0
    assert json.dumps(ipw.load(tmp_path / "copy").summary["other_work"]) == json.dumps([found])


@pytest.mark.parametrize("line", ["{}", "not JSON", '{"recording": 0, "unix": null}'])
def test_damaged_counters_cost_only_the_search_for_other_clients(run, line):
    path = run(max_queries=1).path
    (path / "counters.jsonl").write_text(line + "\n")
    assert any("counters.jsonl is damaged" in warning for warning in ipw.load(path).summary["warnings"])
