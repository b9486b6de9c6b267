"""Write the folder of a run whose joules and verdicts are chosen: each device draws 100 W, so time sets the energy."""

import itertools
from pathlib import Path

import numpy as np

from ipw._settings import RunConfig
from ipw.runs._provenance import settings_of, stored
from ipw.store._folder import RunFolder
from ipw.telemetry._poller import HEADER
from tests.support.files import write_jsonl

GPU = {"id": "gpu0", "kind": "gpu", "source": "counter", "sensor": "nvml", "name": "Simulated GPU"}
CPU = {"id": "cpu0", "kind": "cpu", "source": "counter", "sensor": "rapl", "name": "package-0"}
ESTIMATE = {"id": "cpu", "kind": "cpu", "source": "estimate", "sensor": "estimate", "name": "2 logical CPUs"}
WATTS = 100


def recorded(joules, correct=True, *, devices=(GPU,), host="one", scope="full", end=None, stop=None, **options):
    """`joules` (of each device) and `correct` are questions, or passes x questions. Gives the folder's path.

    `end(position)` adds to a query's last line. `apart` gives each pass its own recording, `planned` is the number
    of questions, and `tools` the tool calls of each query. Other options are settings.
    """
    joules = np.atleast_2d(joules).astype(float)
    correct = np.broadcast_to(np.array(correct, object), joules.shape)
    apart, planned, tools = (
        options.pop("apart", False),
        options.pop("planned", joules.shape[1]),
        options.pop("tools", 1),
    )
    config = stored(settings_of(RunConfig())) | {"model": "m", "repeats": len(joules)} | options
    sensors = {"devices": list(devices), "warnings": []}
    record = {
        "created": "2026-01-02T03:04:05+00:00",
        **{key: config[key] for key in ("agent", "model")},
        "dataset": {"name": "made-up", "split": None, "available": planned, "count": planned, "selection": "all"},
        "scorer": "exact",
        "energy_scope": scope,
        "config": config,
        "agent_facts": {},
        "server": dict.fromkeys(["software", "version", "model", "quantization", "context_tokens"]),
        "price": None,
        "sensors": sensors,
        "hardware": {"host": host, "cpu": "Some CPU", "logical_cpus": 2},
        "versions": {"ipw": "0.1.0"},
    }
    folder, journal, scores = RunFolder.create("results", record), [], []
    for number, passes in enumerate(np.array_split(range(len(joules)), len(joules) if apart else 1)):
        began = now = 1e6 * (number + 1)
        journal.append({"type": "recording", "recording": number, "unix": now, "sensors": sensors})
        for repeat, position in itertools.product(passes.tolist(), range(joules.shape[1])):
            place = {"attempt": len(scores), "query_id": f"q{position}", "repeat": repeat, "position": position}
            seconds = joules[repeat, position] / WATTS
            journal.append({"type": "start", **place, "start_unix": now})
            journal.append(place | _end(position, now, seconds, tools) | (end(position) if end else {}))
            verdict = {"answer": "It", "correct": correct[repeat, position], "error": None, "score": None}
            scores.append(place | {"scorer": "exact"} | verdict)
            now += seconds + 0.001
        journal.append({"type": "stop", "unix": now, "harness_cpu_seconds": 0, "machine_cpu_seconds": 0} | (stop or {}))
        _write_readings(folder.readings_path(number), devices, np.arange(began - 1, now + 1, 0.1))
    write_jsonl(folder.path / "journal.jsonl", journal)
    write_jsonl(folder.path / "scores.jsonl", scores)
    return folder.path.absolute()


def _end(position, start, seconds, tools):
    """A model call takes 70% of the time, and the tool calls 20%."""
    tokens = {"input_tokens": 100, "output_tokens": 10}
    events = [
        ("lm_inference_start", start, {"model": "m", "span_id": 0}),
        ("lm_inference_end", start + 0.7 * seconds, {"span_id": 0, **tokens}),
    ]
    for span, times in enumerate(itertools.pairwise(start + seconds * np.linspace(0.7, 0.9, tools + 1)), 1):
        facts = {"tool": "search", "span_id": span}
        events += [("tool_call_start", times[0], facts), ("tool_call_end", times[1], facts)]
    step = {"thought": "Look it up.", "action": "search", "input": {"for": "it"}, "observation": "Found."}
    return {
        "type": "end",
        "start_unix": start,
        "end_unix": start + seconds,
        "question": f"Question {position}?",
        "question_hash": f"hash{position}",
        "expected": "It",
        "status": "ok",
        "stop_reason": "answered",
        "error": None,
        "reply": "It",
        "flags": [],
        **tokens,
        "events": events,
        "trace": [step | {"span_ids": [0, 1]}],
    }


def _write_readings(path: Path, devices, times):
    names, lines = HEADER.strip().split(","), [HEADER]
    for unix, device in itertools.product(times.tolist(), devices):
        row = {"unix": unix, "device": device["id"], "window_seconds": 0, "joules": WATTS * (unix - float(times[0]))}
        lines.append(",".join(str(row.get(name, "")) for name in names) + "\n")
    path.write_text("".join(lines))
