"""Time the report of a large made-up run against reading its journal, and weigh its page.

Usage, from the checkout: python -m scripts.bench_report
"""

import contextlib
import tempfile
import time
from collections.abc import Callable

import numpy as np

from ipw.analysis._journal import read_journal
from ipw.report._files import rebuild
from ipw.store._folder import RunFolder
from tests.support.recorded import recorded

QUERIES = 10_000


def cpu_seconds(work: Callable[[RunFolder], object], folder: RunFolder) -> float:
    """The processor time of `work`."""
    start = time.process_time()
    work(folder)
    return time.process_time() - start


def main() -> None:
    """Print a line for each size."""
    random = np.random.default_rng(0)
    texts = {"question": "A long question. " * 100, "reply": "A long reply. " * 200}
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home):
        rebuild(RunFolder(recorded([10, 20])))
        for queries, tools in [(20, 2), (QUERIES, 2), (QUERIES, 9)]:
            joules, correct = random.lognormal(3, 0.8, queries), (random.random(queries) < 0.7).tolist()
            folder = RunFolder(recorded(joules, correct, tools=tools, end=lambda _: texts))
            reading, whole = cpu_seconds(read_journal, folder), cpu_seconds(rebuild, folder)
            megabytes = (folder.path / "report.html").stat().st_size / 1e6
            print(
                f"{queries:,} queries, {queries * (tools + 1):,} spans: {whole:.2f} s of CPU, "
                f"{whole / reading:.1f} times the journal's reading; the page is {megabytes:.1f} MB"
            )


if __name__ == "__main__":
    main()
