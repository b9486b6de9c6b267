"""The steps in order. Each has a time limit, and the files are written after each, so a failure loses only its own."""

import argparse
import contextlib
import dataclasses
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from gpu_check import report, sensor
from gpu_check.bench import Bench
from ipw._settings.energy import EnergySettings
from ipw.errors import IpwError
from ipw.runs._verify.calls import Server
from ipw.runs._verify.result import judge
from ipw.runs._verify.trial import record
from ipw.telemetry._sampler import Sampler

_WHOLE_SECONDS, _VERIFY_SECONDS = 450, 100
# What a verification takes beyond its own seconds: to probe the sensor, to end each block, and to judge.
_SPARE_SECONDS = 15


def main(worker: str = "gpu_check.worker", pace: float = 1.0) -> int:
    """Give the exit status. A rehearsal has a `worker` of its own, and a `pace` below 1 to shorten it."""
    parser = argparse.ArgumentParser(description="Check ipw on the first GPU that CUDA shows, in under 8 minutes.")
    parser.add_argument("--output-dir", type=Path, default=os.environ.get("OUT") or "results/check_gpu", metavar="DIR")
    folder = parser.parse_args().output_dir
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for old in [*folder.glob("verify-queue.*"), *folder.glob("verify-batched.*")]:
            old.unlink()
    except OSError as error:
        parser.error(f"cannot write to {folder}: {error.strerror}")
    bench, deadline = Bench(worker), time.monotonic() + _WHOLE_SECONDS

    def verify(name: str, later: int) -> dict[str, Any]:
        seconds = min(_VERIFY_SECONDS * pace, (deadline - time.monotonic()) / (later + 1) - _SPARE_SECONDS)
        return _verify(bench, folder / name, max(seconds, 1), batched=not later)

    plan: list[tuple[str, float, Callable[[], dict[str, Any]]]] = [
        ("machine", 120, bench.facts),
        ("read rates", 175, partial(sensor.read_rates, bench, pace)),
        ("samples", 45, partial(sensor.samples, bench, pace)),
        ("timing", 60, partial(sensor.timing, bench, pace)),
        ("verify, one call at a time", 150, partial(verify, "verify-queue", 1)),
        ("verify, batched", 150, partial(verify, "verify-batched", 0)),
    ]
    steps: dict[str, dict[str, Any]] = {}
    signal.signal(signal.SIGALRM, _time_is_up)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(bench):
        for name, limit, step in plan:
            print(f"{name}...", file=sys.stderr, flush=True)
            bench.step = name
            steps[name] = found = _tried(bench, step, min(limit, deadline - time.monotonic()))
            text = report.write(folder, steps, bench)
            if found.get("interrupted") or "failure" in steps["machine"]:
                break
    print(f"{text}\nFiles: {folder}")
    if any("failure" in found for found in steps.values()):
        return 130 if found.get("interrupted") else 1
    return 3 if any(found.get("holds") is False for found in steps.values()) else 0


def _time_is_up(*_: object) -> None:
    raise IpwError("The step ran out of time.")


def _tried(bench: Bench, step: Callable[[], dict[str, Any]], seconds: float) -> dict[str, Any]:
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
            bench.open()
            return step()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except (Exception, KeyboardInterrupt) as error:
        # An error in CUDA lasts as long as its process, so the next step gets a new one.
        bench.close()
        failure = str(error) if isinstance(error, IpwError) else traceback.format_exc(limit=-3)
        return {"failure": failure.strip(), "interrupted": isinstance(error, KeyboardInterrupt)}


def _verify(bench: Bench, path: Path, seconds: float, *, batched: bool) -> dict[str, Any]:
    """`ipw verify`, with as many calls at a time as the model has slots. Unless `batched`, they queue for one."""
    model, readings = bench.model, path.with_suffix(".csv")
    bench.worker.ask({"slots": model["slots"] if batched else 1})
    settings = EnergySettings(sensors=("nvml",), gpus=(str(bench.index),), idle_seconds=seconds / 40)
    with httpx.Client(trust_env=False, timeout=60) as client, contextlib.closing(Sampler(settings)) as sampler:

        def ask(prompt: str, cap: int) -> dict[str, Any]:
            request = {"messages": [{"role": "user", "content": prompt}], "max_tokens": cap}
            if (reply := client.post(f"{model['url']}/chat/completions", json=request)).is_error:
                raise IpwError(f"The model server answered {reply.status_code}: {reply.text}")
            return reply.json()

        server = Server(ask, model["context_tokens"])
        trial = record(server, sampler, settings, readings, concurrency=model["slots"], seconds=seconds)
    path.with_suffix(".json").write_text(json.dumps(dataclasses.asdict(trial)))
    return judge(trial, readings)
