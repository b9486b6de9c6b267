"""The part of the accuracy benchmark that runs queries against a simulated server that queues and batches."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ipw.energy._device import Device
from ipw.energy._ledger import attribute
from tests.support.engine import Machine
from tests.support.serving import SimulatedServer
from tests.support.sized import place_of, run_against, truth_of, work_in

# A row's name -> the kinds of server that take turns in it, what the client is told, its concurrency and its target.
ROWS = {
    "Queue, with timings": (["queue"], "timings", 8, "3% / 15%"),
    "Queue, streamed": (["queue"], "stream", 8, "8% / 25%"),
    "Queue, neither": (["queue"], "nothing", 8, "15%"),
    "Batching, with timings": (["batching", "chunked"], "timings", 8, "8% / 30%"),
    "Batching, streamed": (["batching", "chunked"], "stream", 8, "half of equal"),
    "Batching, neither": (["batching", "chunked"], "nothing", 8, "half of equal"),
    "Context costs, with timings": (["context"], "timings", 8, "half of equal"),
    "Context costs, neither": (["context"], "nothing", 8, "half of equal"),
    "One at a time, with timings": (["queue"], "timings", 1, ""),
}
MACHINES = 4


class Windowed(SimulatedServer):
    """Holds a window of Zeus's open from each query's first request to its last token."""

    def __init__(self, zeus: Any, *arguments: Any, **options: Any) -> None:
        self.zeus, self.by_zeus = zeus, {}
        super().__init__(*arguments, **options)

    def reply_to(self, request: Any, path: str, headers: Any) -> Any:
        number, turn, _ = place_of(request)
        if number >= 0 and not turn:
            self.zeus.begin_window(str(number), sync_execution=False)
        return super().reply_to(request, path, headers)

    def _finish(self, step: Any, end: float) -> None:
        super()._finish(step, end)
        for call in (call for call in step.costs if call.last == end):
            number, turn, planned = place_of(next(request for request, own in reversed(self.served) if own is call))
            if turn + 1 == len(planned):
                self.by_zeus[number] = self.zeus.end_window(str(number), sync_execution=False).total_energy


def served(gpu: Any, rng: np.random.Generator, row: str, turn: int, queries: int) -> pd.DataFrame:
    """One run on one machine: a line for each query, with the truth and what each method gives it."""
    from zeus.monitor import ZeusMonitor

    kinds, told, concurrency, _ = ROWS[row]
    machine = Machine.drawn(rng, kinds[turn % len(kinds)])
    if concurrency == 1:
        machine = dataclasses.replace(machine, prefill_watts=650, decode_watts=270)
    software = ["llama.cpp", "vllm", "sglang"][turn % 3] if told == "timings" else None
    zeus = ZeusMonitor(gpu_indices=[0], cpu_indices=[])
    server = Windowed(zeus, machine, gpu, software=software, rough=True, seed=rng.integers(2**32))
    with contextlib.closing(server), tempfile.TemporaryDirectory() as folder:
        results = run_against(server, Path(folder), rng, queries, concurrency=concurrency, stream=told == "stream")
    rows, tools = results.queries, results.spans[results.spans.kind == "tool"]
    truth, calls = truth_of(results, server, gpu)
    device = Device(**results.record["sensors"]["devices"][0])
    equal = attribute({device: results._curves[0][device.id]}, work_in(results)).accounts[device].queries.joules
    tokens, total = (rows.input_tokens + rows.output_tokens).astype(float), rows.joules.sum()
    return rows[["joules", "joules_low", "joules_high", "prefill_joules"]].assign(
        row=row,
        truth=truth,
        equal=equal,
        by_time=total * rows.seconds / rows.seconds.sum(),
        by_tokens=total * tokens / tokens.sum(),
        zeus=[server.by_zeus[number] for number in range(queries)],
        # These are of the whole run, in equal parts.
        true_prefill=sum(call.prefill_joules for call in calls) / queries,
        tools=tools.joules.sum() / queries,
        true_tools=gpu.true_joules(tools.start_unix, tools.seconds).sum() / queries,
        alarms=len(results.summary["other_work"]) / queries,
    )


def tables(rows: pd.DataFrame) -> Iterator[list[tuple[str, ...]]]:
    """The errors of each method, then ipw's bounds and totals."""
    groups = [(name, rows[rows.row == name]) for name in ROWS]

    def errors(own: pd.DataFrame, column: str) -> str:
        median, p95 = np.percentile(abs(own[column] / own.truth - 1), [50, 95])
        return f"{median:.1%} / {p95:.1%}" if column == "joules" else f"{median:.0%} / {p95:.0%}"

    def bias(own: pd.DataFrame, column: str, truth: str) -> str:
        return f"{own[column].sum(skipna=False) / own[truth].sum() - 1:+.1%}"

    methods = ("joules", "equal", "by_time", "by_tokens", "zeus")
    yield [("Simulated server", "Target", "ipw", "Equal shares", "By time", "By tokens", "Zeus")] + [
        (name, ROWS[name][3], *(errors(own, column) for column in methods)) for name, own in groups
    ]
    header = ("Inside the bounds", "Median width", "Total", "Total prefill", "20 ms tools", "False alarms")
    yield [("Simulated server", *header)] + [
        (
            name,
            f"{own.truth.between(own.joules_low, own.joules_high).mean():.1%} of {len(own):,}",
            f"{((own.joules_high - own.joules_low) / own.joules).median():.0%}",
            bias(own, "joules", "truth"),
            bias(own, "prefill_joules", "true_prefill"),
            bias(own, "tools", "true_tools") if ROWS[name][2] == 1 else "",
            f"{own.alarms.sum():.0f}",
        )
        for name, own in groups
    ]
