"""Make the folder of a long run on many GPUs, from the record of a short real one."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ipw.store._folder import RunFolder
from ipw.telemetry._poller import HEADER
from tests.support.readings import EPOCH, GPU

GPUS, SPANS_IN_A_QUERY = 8, 10


def make(template: Path, output: Path, hours: float, spans: int) -> Path:
    """Model calls at 500 W alternate with tool calls at 100 W, and every counter ticks each 100 ms."""
    rng, source, queries = np.random.default_rng(0), RunFolder(template), spans // SPANS_IN_A_QUERY
    borders = np.r_[0, np.sort(rng.uniform(0, hours * 3600, spans))]
    drawn = np.r_[0, np.cumsum(np.diff(borders) * np.resize([500, 100], spans) * rng.uniform(0.8, 1.2, spans))]
    devices = [dataclasses.replace(GPU, id=f"gpu{index}") for index in range(GPUS)]
    sensors = {"devices": list(map(dataclasses.asdict, devices))}
    dataset = source.record["dataset"] | {"count": queries}
    folder = RunFolder.create(str(output), source.record | {"sensors": sensors, "dataset": dataset}, f"{hours}h")
    with folder.readings_path(0).open("wb") as file:
        file.write(HEADER.encode())
        for device in devices:
            ticks = np.arange(-rng.uniform(1, 2), hours * 3600 + 1, 0.1)
            joules = np.interp(ticks - 0.05, borders, drawn) + 50 * (ticks + 2)
            unix = EPOCH + ticks + rng.uniform(0, 0.01, len(ticks))
            known = [unix.round(5), pa.repeat(device.id, len(ticks)), np.full(len(ticks), 0.01), joules.round(3)]
            columns = [*known, np.gradient(joules, 0.1).round(3), *[pa.nulls(len(ticks))] * 5]
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns, HEADER.split(",")), file, options)

    end = next(line for line in source.entries("journal") if line["type"] == "end")
    verdict, at = next(source.entries("scores")), (EPOCH + borders).tolist()
    lines, scores = [{"type": "recording", "recording": 0, "unix": at[0], "sensors": sensors}], []
    for query in range(queries):
        own = range(query * SPANS_IN_A_QUERY, (query + 1) * SPANS_IN_A_QUERY)
        place = {"attempt": query, "query_id": str(query), "repeat": 0, "position": query, "start_unix": at[own[0]]}
        events = [
            (name, at[span + edge], metadata | {"span_id": span})
            for span in own
            for edge, (name, _, metadata) in enumerate(end["events"][2 * (span % 2) :][:2])
        ]
        trace = [end["trace"][0] | {"span_ids": [span, span + 1]} for span in own[::2]]
        lines += [
            {"type": "start", **place},
            end | place | {"end_unix": at[own.stop], "events": events, "trace": trace},
        ]
        scores.append(verdict | {"attempt": query, "query_id": str(query), "correct": bool(rng.random() < 0.7)})
    for name, entries in {"journal": [*lines, {"type": "stop", "unix": at[-1]}], "scores": scores}.items():
        (folder.path / f"{name}.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return folder.path
