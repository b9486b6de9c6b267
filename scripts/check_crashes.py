"""Kill `ipw run` at seeded random moments, resume it, and check that nothing is lost.

Usage: .venv/bin/python scripts/check_crashes.py [KILLS]
"""

import contextlib
import os
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import ipw
from tests.support.gpu import SimulatedGpu, build_library
from tests.support.processes import Background, wait_until
from tests.support.server import ScriptedServer, use_calculator

WATTS = 200
MOMENTS = ("start-up", "mid-query", "mid-write", "first line", "report")


def slowly(request: dict) -> object:
    time.sleep(0.1)
    return use_calculator(request)


def journal_of(output: Path) -> bytes:
    return b"".join(path.read_bytes() for path in output.glob("[!.]*/journal.jsonl"))


def wait_for_moment(moment: str, output: Path, queries: int, chance: random.Random) -> None:
    if moment == "start-up":
        time.sleep(chance.uniform(0.1, 3))
        return
    sign, times = {"first line": (b'"recording"', 1), "report": (b'"type":"stop"', 1)}.get(
        moment, (b'"type":"end"', chance.randrange(1, queries - 1))
    )
    wait_until(lambda: journal_of(output).count(sign) >= times)
    time.sleep(0 if moment == "first line" else chance.uniform(0, 0.2))


def one_kill(seed: int, server: ScriptedServer, output: Path) -> bool:
    chance, moment, concurrency = random.Random(seed), MOMENTS[seed % 5], (1, 8)[seed // 5 % 2]
    queries = 10 * concurrency
    settings = {"model": "m", "base_url": server.url, "sensors": "nvml", "idle_seconds": 0, "output_dir": output}
    settings |= {"concurrency": concurrency, "max_queries": queries}
    with Background("run", *(f"--{name.replace('_', '-')}={value}" for name, value in settings.items())) as run:
        wait_for_moment(moment, output, queries, chance)
        orphan_seconds = run.kill()
    folders = list(output.glob("*"))
    if moment == "mid-write":
        # A line is one write, which a signal cannot split; a full disk or a power cut can.
        os.truncate(folders[0] / "journal.jsonl", len(journal_of(output)) - chance.randrange(1, 60))
    kept = set(ipw.load(folders[0]).queries.start_unix) if folders else set()
    results = ipw.resume(folders[0]) if folders else ipw.run(**settings)

    rows, books = results.queries, results.summary["books"]
    once = sorted(map(int, rows.query_id)) == list(range(1, queries + 1)) and kept <= set(rows.start_unix)
    # The GPU is steady, so the truth is its watts times the time from each recording's first query to its last.
    seconds = sum(
        max(a.entry.get("end_unix", 0) for a in r.attempts if a.ended) - min(a.entry["start_unix"] for a in r.attempts)
        for r in results._recordings
        if any(attempt.ended for attempt in r.attempts)
    )
    error = rows.joules.sum(skipna=False) / (WATTS * results.summary["seconds"]) - 1
    if concurrency > 1:
        # Interrupted attempts had their share of the time in which finished queries ran.
        error = min(0, (books["query_joules"] + books["interrupted_joules"]) / (WATTS * seconds) - 1) or max(0, error)
    passed = once and rows.correct.all() and abs(error) <= 0.03 and orphan_seconds <= 2
    print(
        f"{seed:>4}  {moment:<10}  {concurrency:>11}  {len(kept):>4}  {once!s:<9}  {orphan_seconds:>8.2f} s"
        f"  {error:>+7.2%}  {'ok' if passed else 'FAILED'}",
        flush=True,
    )
    return passed


def main() -> None:
    with tempfile.TemporaryDirectory() as name, contextlib.closing(ScriptedServer(slowly)) as server:
        scratch = Path(name)
        os.environ |= SimulatedGpu(build_library(scratch), scratch, watts=WATTS).env
        print("seed  killed at   concurrency  kept  each once  helpers gone  joules")
        passed = [one_kill(seed, server, scratch / str(seed)) for seed in range(int((sys.argv[1:] or [20])[0]))]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
