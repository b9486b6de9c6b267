"""Peak memory and time to load a million questions, against ten. Usage: python scripts/dataset_memory.py [SUFFIX...]"""

import itertools
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._questions import Questions

COLUMNS = ["id", "question", "answer", "category"]
QUESTION = "A warehouse holds {} crates and receives one more each morning. How many does it hold after a full week?"


def write(path: Path, count: int) -> None:
    rows = ([f"q{n}", QUESTION.format(n), str(n + 7), f"kind {n % 9}"] for n in range(count))
    if path.suffix == ".csv":
        path.write_text("".join(",".join(row) + "\n" for row in itertools.chain([COLUMNS], rows)))
    elif path.suffix in (".parquet", ".xlsx"):
        import pandas

        table = pandas.DataFrame(rows, columns=COLUMNS)
        (table.to_parquet if path.suffix == ".parquet" else table.to_excel)(path, index=False)
    else:
        records = [json.dumps(dict(zip(COLUMNS, row, strict=True))) for row in rows]
        path.write_text(f"[{','.join(records)}]" if path.suffix == ".json" else "\n".join(records))


def load(path: Path, count: int) -> tuple[float, float]:
    """Seconds and peak megabytes to check, shuffle, fingerprint and walk all the questions."""
    start = time.perf_counter()
    assert sum(1 for _ in Questions(DatasetSettings(dataset=str(path), seed=1))) == count
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for suffix in sys.argv[1:] or ["csv", "json", "parquet", "xlsx"]:
            path, peaks = Path(folder, f"questions.{suffix}"), []
            for count in (10, 1_000_000):
                in_new_process(write, path, count)
                seconds, megabytes = in_new_process(load, path, count)
                peaks.append(megabytes)
            print(f"{suffix:8}{peaks[1] - peaks[0]:5.0f} MB more than for ten, {seconds:.0f} s", flush=True)
