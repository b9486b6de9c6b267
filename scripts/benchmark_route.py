"""Time ipw route beside ipw compare on the same two runs, as a ratio of CPU time.

Usage: python -m scripts.benchmark_route [QUESTIONS]

Both commands begin by loading the two folders, with the same code. So one folder is loaded once and counted twice for
each, and the second run is the first with other verdicts and joules.
"""

import contextlib
import io
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import ipw
from ipw.report import print_comparison, print_route, write_comparison, write_route
from tests.support.recorded import recorded


def seconds(work: Callable[[], object]) -> float:
    """CPU time, without the printing showing."""
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    return time.process_time() - start


def main(questions: int) -> None:
    """Print each time, and its ratio to compare's."""
    chance, runs = np.random.default_rng(0), []
    verdicts = (chance.random(questions) < 0.6).tolist()
    folder = recorded(chance.uniform(1, 3, questions), verdicts, tools=0, end=lambda i: {"category": f"c{i % 14}"})
    loading = 2 * seconds(lambda: runs.append(ipw.load(folder)))
    queries = runs[0].queries
    runs.append(
        replace(runs[0], queries=queries.assign(correct=chance.random(questions) < 0.8, joules=3 * queries.joules))
    )
    tables = ["local.csv", "cloud.csv"]
    for run, name in zip(runs, tables, strict=True):
        run.queries[["query_id", "correct", "status", "category", "joules"]].to_csv(name, index=False)

    def compare() -> None:
        write_comparison(found := ipw.compare(runs), "comparison.html")
        print_comparison(found)

    def route(local: ipw.Results | str, cloud: ipw.Results | str) -> None:
        write_route(found := ipw.route(local, cloud, electricity_price=0.15), "route.html")
        print_route(found)

    rounds = [(seconds(compare), seconds(lambda: route(*runs))) for _ in range(5)]
    compared, routed = (statistics.median(own) for own in zip(*rounds, strict=True))
    print(f"{questions:,} questions; loading both runs: {loading:.1f} s")
    print(f"After loading: route {routed:.3f} s, compare {compared:.3f} s, ratio {routed / compared:.2f}")
    print(f"With loading: ratio {(loading + routed) / (loading + compared):.3f}")
    from_tables = seconds(lambda: route(*tables))
    print(f"route from two tables: {from_tables:.1f} s, ratio {from_tables / (loading + compared):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
