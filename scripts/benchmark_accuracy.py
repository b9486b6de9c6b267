"""How far ipw's joules, and Zeus's, are from the truth on a simulated GPU that both read through the real pynvml.

pip install --target /tmp/zeus zeus==0.16.0
python scripts/benchmark_accuracy.py --zeus /tmp/zeus
"""

import argparse
import contextlib
import itertools
import logging
import multiprocessing
import os
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

import ipw
from ipw.telemetry._spans import OpenSpan
from scripts.accuracy import servers
from tests.support.gpu import SimulatedGpu, build_library
from tests.support.readings import lengths
from tests.support.server import ScriptedServer, use_calculator

TICKS = (0.02, 0.05, 0.1, 0.2)
SHAPES = (0.3, 3.0, "agent")
FAULTS: dict[str, dict[str, Any]] = {
    "a lossy counter": {"lost_seconds_per_read": 0.01},
    "no counter": {"has_counter": False},
    "a counter that resets": {},
    "concurrency 8": {},
}


@contextlib.contextmanager
def plugged_in(library: Path, **options: Any) -> Iterator[SimulatedGpu]:
    with tempfile.TemporaryDirectory() as folder:
        gpu = SimulatedGpu(library, Path(folder), **options)
        os.environ.update(gpu.env)
        yield gpu


def roughness(rng: np.random.Generator) -> dict[str, Any]:
    ramp = {"ramp_seconds": rng.uniform(0.01, 0.04), "exponential": rng.random() < 0.5}
    return ramp | {"delay_seconds": rng.uniform(0.02, 0.1), "wander": 0.1, "average_seconds": 1}


def spans(library: Path, seed: list[int], seconds: float, shape: Any, rough: bool, tick: float) -> pd.DataFrame:
    """Model calls and tool calls in turn, each metered by both."""
    from zeus.monitor import ZeusMonitor

    rng = np.random.default_rng(seed)
    busy, idle, by_zeus = rng.uniform(250, 700), rng.uniform(50, 120), []
    with plugged_in(library, watts=idle, tick_seconds=tick, **roughness(rng) if rough else {}) as gpu:
        zeus = ZeusMonitor(gpu_indices=[0], cpu_indices=[])
        with ipw.Meter(sensors="nvml") as meter:
            for place, length in enumerate(lengths(rng, shape, seconds)):
                watts = (idle if place % 2 else busy) * (rng.uniform(0.8, 1.2) if rough else 1)
                zeus.begin_window("span", sync_execution=False)
                with OpenSpan(meter.recorder, "tool" if place % 2 else "lm", {}):
                    gpu.set_watts(watts)
                    time.sleep(length)
                by_zeus.append(zeus.end_window("span", sync_execution=False).total_energy)
            gpu.set_watts(idle)
        truth = gpu.true_joules(meter.spans.start_unix, meter.spans.seconds)
    return meter.spans.assign(truth=truth, zeus=by_zeus, shape=str(shape), rough=rough, tick=tick)


def total_error(library: Path, seed: list[int], seconds: float, fault: str) -> float:
    """A whole run against a scripted server, whose GPU is busy while it answers."""
    rng, lock, answering = np.random.default_rng(seed), threading.Lock(), 0
    calls = itertools.count()
    with plugged_in(library, watts=90, **roughness(rng), **FAULTS[fault]) as gpu:

        def answer(request: Any) -> Any:
            nonlocal answering
            for change, wait in [(1, rng.uniform(0.3, 0.7)), (-1, 0)]:
                with lock:
                    answering += change
                    gpu.set_watts((400 + 25 * answering) * rng.uniform(0.8, 1.2) if answering else 90)
                time.sleep(wait)
            if "resets" in fault and next(calls) % 15 == 5:
                gpu.reset_counter()
            return use_calculator(request)

        with contextlib.closing(ScriptedServer()) as server, tempfile.TemporaryDirectory() as folder:
            server.script, concurrency = answer, 8 if "concurrency" in fault else 1
            settings = {"model": "scripted", "base_url": server.url, "sensors": "nvml", "concurrency": concurrency}
            queries = ipw.run(**settings, max_queries=int(seconds / 3) * concurrency, output_dir=folder).queries
        start, end = queries.start_unix.to_numpy(), (queries.start_unix + queries.seconds).to_numpy()
        borders = np.unique([start, end])
        running = ((start <= borders[:-1, None]) & (borders[:-1, None] < end)).any(axis=1)
        return queries.joules.sum(skipna=False) / gpu.true_joules(borders[:-1], np.diff(borders))[running].sum() - 1


def served(library: Path, seed: list[int], queries: int, row: str, turn: int) -> pd.DataFrame:
    """A whole run against a server that queues or batches, on the rough sensor."""
    rng = np.random.default_rng(seed)
    with plugged_in(library, **roughness(rng)) as gpu:
        return servers.served(gpu, rng, row, turn, queries)


def show(rows: list[tuple[str, ...]]) -> None:
    for row in [rows[0], ("---",) * len(rows[0]), *rows[1:]]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def table(rows: pd.DataFrame, totals: dict[str, float]) -> Iterator[tuple[str, ...]]:
    def errors(own: pd.DataFrame, column: str) -> str:
        return "{:.2%} / {:.2%}".format(*np.percentile(abs(own[column] / own.truth - 1), [50, 95]))

    def biases(own: pd.DataFrame, column: str) -> str:
        each = own.groupby("tick")[column].sum() / own.groupby("tick").truth.sum() - 1
        return f"{own[column].sum() / own.truth.sum() - 1:+.0%} ({each.min():+.0%} to {each.max():+.0%})"

    sensors = {"ideal": rows[~rows.rough], "rough": rows[rows.rough]}
    for length, sensor, target in [(0.3, "ideal", "1% / 5%"), (0.3, "rough", "10% / 35%"), (3.0, "ideal", "p95 1%")]:
        own = sensors[sensor][sensors[sensor]["shape"] == str(length)]
        yield f"Error of {length:g} s spans, {sensor}", target, errors(own, "joules"), errors(own, "zeus")
    for sensor, own in sensors.items():
        own = own[(own["shape"] == "agent") & (own.kind == "tool")]
        yield f"Bias of 20 ms tool calls, {sensor}", "half of Zeus's", biases(own, "joules"), biases(own, "zeus")
    for sensor, own in sensors.items():
        inside = own.truth.between(own.joules_low, own.joules_high)
        yield f"Truth inside the bounds, {sensor}", "95%", f"{inside.mean():.1%} of {len(own):,}", "no bounds"
    for (sensor, own), target in zip(sensors.items(), ["25%", "100%"], strict=True):
        width = ((own.joules_high - own.joules_low) / own.joules)[own["shape"] == "0.3"].median()
        yield f"Median width of the bounds at 0.3 s, {sensor}", target, f"{width:.1%}", "no bounds"
    for fault, error in totals.items():
        yield f"Queries' total with {fault}", "3%", f"{error:+.2%}", "not run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--zeus", required=True, help="the folder that Zeus is installed in")
    parser.add_argument("--seconds", type=float, default=60, help="of work for each setting; they run side by side")
    parser.add_argument("--queries", type=int, default=130, help="for each of the machines in a row of servers")
    parser.add_argument("--only", choices=["spans", "servers"], help="run one of the two parts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", help="also write every span and query here")
    given = parser.parse_args()
    sys.path.append(given.zeus)
    # Zeus would otherwise talk to its daemon, and warn of each window that it gives 0 J.
    os.environ.pop("ZEUSD_SOCK_PATH", None)
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    warnings.filterwarnings("ignore", module="zeus")
    logging.disable(logging.WARNING)
    import zeus.monitor  # noqa: F401 - once, before the workers fork

    def in_parallel(work: Any, size: float, settings: list[tuple[Any, ...]], at_once: int | None = None) -> list[Any]:
        jobs = [(library, [given.seed, place], size, *own) for place, own in enumerate(settings)]
        with multiprocessing.get_context("fork").Pool(at_once or len(jobs), maxtasksperchild=1) as pool:
            return pool.starmap(work, jobs, chunksize=1)

    written = []
    with tempfile.TemporaryDirectory() as folder:
        library = build_library(Path(folder))
        if given.only != "servers":
            settings = [(shape, rough, tick) for shape in SHAPES for rough in (False, True) for tick in TICKS]
            written.append(pd.concat(in_parallel(spans, given.seconds, settings)))
            totals = in_parallel(total_error, given.seconds, [(fault,) for fault in FAULTS])
            show(
                [
                    ("Simulated GPU", "Target", "ipw", "Zeus"),
                    *table(written[-1], dict(zip(FAULTS, totals, strict=True))),
                ]
            )
        if given.only != "spans":
            runs = [(row, turn) for turn in range(servers.MACHINES) for row in servers.ROWS]
            written.append(pd.concat(in_parallel(served, given.queries, runs, 3 * (os.cpu_count() or 1))))
            for rows in servers.tables(written[-1]):
                show(rows)
    if given.csv:
        pd.concat(written).to_csv(given.csv, index=False)


if __name__ == "__main__":
    main()
