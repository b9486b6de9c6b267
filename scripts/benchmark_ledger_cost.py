"""What metering costs: the sampler's share of a core, and the ledger's time on a long recording of many GPUs."""

import argparse
import contextlib
import dataclasses
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

sys.path.insert(0, str(Path(__file__).parents[1]))

from ipw._settings.energy import EnergySettings
from ipw.analysis._metering import Sensed
from ipw.telemetry._poller import HEADER
from ipw.telemetry._sampler import Sampler
from tests.support.gpu import SimulatedGpu, build_library
from tests.support.readings import EPOCH, GPU, work


def sampler_share(folder: Path, seconds: float = 20) -> float:
    os.environ.update(SimulatedGpu(build_library(folder), folder).env)
    with contextlib.closing(Sampler(EnergySettings())) as sampler:
        sampler.start(folder / "sampled.csv")
        process = psutil.Process(sampler.pid)
        process.cpu_percent()
        time.sleep(seconds)
        return process.cpu_percent() / 100


def ledger_seconds(folder: Path, hours: float, gpus: int, spans: int) -> tuple[float, float]:
    """CPU seconds to read and attribute, and to do no more than parse the same file."""
    rng, path = np.random.default_rng(0), folder / "readings.csv"
    borders = np.r_[0, np.sort(rng.uniform(0, hours * 3600, spans))]
    drawn = np.r_[0, np.cumsum(np.diff(borders) * np.resize([500, 100], spans) * rng.uniform(0.8, 1.2, spans))]
    devices = [dataclasses.replace(GPU, id=f"gpu{index}") for index in range(gpus)]
    with path.open("wb") as file:
        file.write(HEADER.encode())
        for device in devices:
            ticks = np.arange(-rng.uniform(1, 2), hours * 3600 + 1, 0.1)
            joules = np.interp(ticks - 0.05, borders, drawn) + 50 * (ticks + 2)
            unix = EPOCH + ticks + rng.uniform(0, 0.01, len(ticks))
            known = [unix.round(5), pa.repeat(device.id, len(ticks)), np.full(len(ticks), 0.01), joules.round(3)]
            columns = [*known, np.gradient(joules, 0.1).round(3), *[pa.nulls(len(ticks))] * 5]
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns, HEADER.split(",")), file, options)
    at, place = EPOCH + borders, np.arange(spans)
    queries = np.c_[at[:-1:10], np.r_[at[10:-1:10], at[-1]]]
    done = work(queries, np.c_[place // 10, at[:-1], at[1:], place % 2 == 0, np.full(spans, -1)])
    start = time.process_time()
    for _ in pyarrow.csv.open_csv(path):
        pass
    parsed = time.process_time()
    Sensed(path, {"devices": list(map(dataclasses.asdict, devices))}).attribute(done)
    return time.process_time() - parsed, parsed - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--gpus", type=int, default=8)
    parser.add_argument("--spans", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        given = vars(parser.parse_args())
        print(f"Sampler, one GPU and the CPU: {sampler_share(Path(folder)):.1%} of a core")
        ledger, parsing = ledger_seconds(Path(folder), **given)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"Ledger: {ledger:.1f} s of CPU, {ledger / parsing:.1f} times that of parsing the file; {peak:.2f} GB at peak"
    )


if __name__ == "__main__":
    main()
