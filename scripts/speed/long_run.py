"""Make the folder of a long run on many GPUs, or of a crowded one, from the record of a short real one."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ipw.energy._work import Work
from ipw.store._folder import RunFolder
from ipw.telemetry._poller import HEADER
from tests.support.readings import EPOCH, GPU, work
from tests.support.served import Served

GPUS, SPANS_IN_A_QUERY = 8, 10


def make(template: Path, output: Path, hours: float, spans: int) -> Path:
    """Model calls at 500 W alternate with tool calls at 100 W."""
    rng, place = np.random.default_rng(0), np.arange(spans)
    borders = np.r_[0, np.sort(rng.uniform(0, hours * 3600, spans))]
    drawn = np.r_[0, np.cumsum(np.diff(borders) * np.resize([500, 100], spans) * rng.uniform(0.8, 1.2, spans))]
    at, ends = EPOCH + borders, EPOCH + borders[::SPANS_IN_A_QUERY]
    rows = np.c_[place // SPANS_IN_A_QUERY, at[:-1], at[1:], place % 2 == 0, np.full(spans, -1)]
    done = work(np.c_[ends[:-1], ends[1:]], rows)
    return _write(template, output / f"{hours}h", done, [{}] * spans, lambda t: np.interp(t, borders, drawn), GPUS)


def crowded(template: Path, output: Path, queries: int, known: str) -> Path:
    """256 queries at a time on a server with 64 slots."""
    run = Served(0, "chunked", known, concurrency=256, queries=queries, slots=64, growth=0.01)
    return _write(template, output / f"{known}-{queries}", run.work, run.metadata, run.joules_at, 1)


def _write(
    template: Path, path: Path, done: Work, metadata: list[dict], joules_at: Callable[..., np.ndarray], gpus: int
) -> Path:
    """Every counter ticks each 100 ms."""
    rng, source, queries = np.random.default_rng(0), RunFolder(template), len(done.query_start)
    devices = [dataclasses.replace(GPU, id=f"gpu{index}") for index in range(gpus)]
    sensors = {"devices": list(map(dataclasses.asdict, devices)), "warnings": []}
    dataset = source.record["dataset"] | {"count": queries}
    folder = RunFolder.create(str(path.parent), source.record | {"sensors": sensors, "dataset": dataset}, path.name)
    with folder.readings_path(0).open("wb") as file:
        file.write(HEADER.encode())
        for device in devices:
            ticks = np.arange(-rng.uniform(1, 2), done.query_end.max() - EPOCH + 1, 0.1)
            joules = joules_at(ticks - 0.05) + 50 * (ticks + 2)
            unix = EPOCH + ticks + rng.uniform(0, 0.01, len(ticks))
            known = [unix.round(5), pa.repeat(device.id, len(ticks)), np.full(len(ticks), 0.01), joules.round(3)]
            columns = [*known, np.gradient(joules, 0.1).round(3), *[pa.nulls(len(ticks))] * 5]
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns, HEADER.split(",")), file, options)

    end = next(line for line in source.journal if line["type"] == "end")
    verdict, at = next(iter(source.scores)), np.c_[done.span_start, done.span_end].tolist()
    lines, scores = [{"type": "recording", "recording": 0, "unix": EPOCH, "sensors": sensors}], []
    spans = np.split(np.argsort(done.span_query, kind="stable"), np.cumsum(np.bincount(done.span_query))[:-1])
    for query, own in enumerate(own.tolist() for own in spans):
        place = {"attempt": query, "query_id": str(query), "repeat": 0, "position": query}
        place["start_unix"] = done.query_start[query]
        events = [
            (name, at[span][edge], facts | (metadata[span] if edge else {}) | {"span_id": span})
            for span in own
            for edge, (name, _, facts) in enumerate(end["events"][0 if done.span_is_lm[span] else 2 :][:2])
        ]
        trace = [end["trace"][0] | {"span_ids": own[step : step + 2]} for step in range(0, len(own), 2)]
        lines += [
            {"type": "start", **place},
            end | place | {"end_unix": done.query_end[query], "events": events, "trace": trace},
        ]
        scores.append(verdict | {"attempt": query, "query_id": str(query), "correct": bool(rng.random() < 0.7)})
    lines.append({"type": "stop", "unix": done.query_end.max(), "harness_cpu_seconds": 0, "machine_cpu_seconds": 0})
    for name, entries in {"journal": lines, "scores": scores}.items():
        (folder.path / f"{name}.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return folder.path
