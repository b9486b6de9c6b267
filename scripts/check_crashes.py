"""Throw seeded faults and kills at `ipw run`, go on as its messages advise, and check the figures.

Usage: .venv/bin/python scripts/check_crashes.py [RUNS] [FIRST_SEED]
"""

import contextlib
import os
import random
import re
import shlex
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import ipw
from tests.support.gpu import SimulatedGpu, build_library
from tests.support.meter import Meter
from tests.support.night import BUSY_WATTS, Night, questions
from tests.support.processes import Background, wait_until

QUERIES, SECONDS, TIMEOUT_SECONDS, LONG_SECONDS = 12, 0.5, 3, 5
FAULTS = ("outage", "blip", "restart", "loading", "timeout", "suspend", "meter", "kill", "torn", "start-up", "report")
# Runs at a time. They mostly wait.
SIDE_BY_SIDE = 3


class Soak:
    """One run, with its own server, GPU and faults."""

    def __init__(self, seed: int, faults: list[str], library: Path, folder: Path) -> None:
        self.chance, self.faults, self.folder = random.Random(seed), faults, folder
        folder.mkdir()
        self.gpu = SimulatedGpu(library, folder)
        self.server, self.meters = Night(self.gpu, SECONDS), list[Meter]()
        self.commands, self.orphan_seconds, self.timed_out = 0, 0.0, list[int]()
        # Under a queue, a call that goes on holds up the calls behind it, which is flagged and cannot be undone.
        self.concurrency = 1 if "timeout" in faults else self.chance.choice([1, 1, 3])
        self.line = ["run", "--model=m", f"--base-url={self.server.url}", "--agent=simple", "--idle-seconds=0"]
        self.line += [f"--dataset={questions(folder / 'q.csv', QUERIES)}", f"--output-dir={folder / 'out'}"]
        self.line += [f"--query-timeout={TIMEOUT_SECONDS}", f"--concurrency={self.concurrency}"]
        self.line.append("--sensors=none" if "meter" in faults else "--sensors=nvml")
        for fault, number in zip(faults, self.chance.sample(range(1, QUERIES - 1), len(faults)), strict=True):
            self.plan(fault, number)

    def plan(self, fault: str, number: int) -> None:
        server, chance = self.server, self.chance
        status, seconds = chance.choice([502, 401, 404, 503]), chance.uniform(0.3, 3)
        match fault:
            case "outage":
                server.on[number] = lambda: server.go_down(status)
            case "blip":
                server.on[number] = lambda: server.go_down(status, seconds)
            case "restart":
                server.on[number] = lambda: server.go_down(502, 8 + seconds)
                self.line.append("--wait-for-server=60")
            case "loading":
                server.on[None] = lambda: server.go_down(503, 1 + seconds, "Loading model")
            case "timeout":
                server.long[number] = LONG_SECONDS
                self.timed_out.append(number)
            case "suspend":
                server.on[number] = lambda: self.suspend(1 + seconds)
            case "meter":
                self.meters.append(Meter("--sensors", "nvml", host="far", env=self.gpu.env))
                self.line.append(f"--meter={self.meters[0].url}")
                server.on[number] = threading.Thread(target=self.restart_meter).start
            case "kill" | "torn":
                server.on[number] = threading.Timer(seconds / 15, self.kill, [fault == "torn"]).start

    def suspend(self, seconds: float) -> None:
        self.run.process.send_signal(signal.SIGSTOP)
        threading.Timer(seconds, self.run.process.send_signal, [signal.SIGCONT]).start()

    def restart_meter(self) -> None:
        self.meters[0].close()
        self.meters.append(Meter("--sensors", "nvml", host="far", env=self.gpu.env, port=self.meters[0].port))

    def kill(self, torn: bool = False) -> None:
        self.tear = torn
        self.orphan_seconds = max(self.orphan_seconds, self.run.kill())

    def journal(self) -> Path | None:
        return next((self.folder / "out").glob("[!.]*/journal.jsonl"), None)

    def once(self, line: list[str]) -> list[str] | None:
        """Carry out a command, and give the next one that its messages call for."""
        self.commands, self.tear = self.commands + 1, False
        with Background(*line, env=self.gpu.env) as self.run:
            if self.commands == 1 and "start-up" in self.faults:
                time.sleep(self.chance.uniform(0.1, 3))
                self.kill()
            elif self.commands == 1 and "report" in self.faults:
                process = self.run.process
                wait_until(lambda: process.poll() is not None or b'"type":"stop"' in self.journal_bytes(), 200)
                self.kill()
            ended = self.run.finish()
            wait_until(lambda: not self.run.family(), 20)
        if self.tear and (journal := self.journal()):
            # A line is one write, which a signal cannot split; a full disk or a power cut can.
            os.truncate(journal, journal.stat().st_size - self.chance.randrange(1, 60))
        self.server.come_back()
        wait_until(lambda: not self.meters or self.meters[-1].process.poll() is None)
        if advised := re.search(r"To go on: ipw (.*)", ended.stderr):
            return shlex.split(advised[1])
        if ended.returncode or "ipw resume" in " ".join(ended.stdout.split()):
            folder = next((self.folder / "out").glob("[!.]*"), None)
            return ["resume", str(folder)] if folder else self.line
        return None

    def journal_bytes(self) -> bytes:
        return journal.read_bytes() if (journal := self.journal()) else b""

    def results(self) -> ipw.Results:
        line: list[str] | None = self.line
        with contextlib.closing(self.server):
            while line and self.commands < 8:
                line = self.once(line)
        for meter in self.meters:
            meter.close()
        return ipw.load(next((self.folder / "out").glob("[!.]*")))


def check(seed: int, calm: ipw.Results, library: Path, scratch: Path) -> bool:
    faults = list(dict.fromkeys([FAULTS[seed % len(FAULTS)], *random.Random(seed).sample(FAULTS, 2)]))
    soak = Soak(seed, faults, library, scratch / str(seed))
    rows = soak.results().queries
    once = rows.query_id.tolist() == calm.queries.query_id.tolist()
    error = timeout_error = float("nan")
    if same := once:
        made = rows.index.isin(soak.timed_out)
        same = rows.correct.tolist() == (calm.queries.correct & ~made).tolist()
        error = rows.joules[~made].sum(skipna=False) / calm.queries.joules[~made].sum() - 1
        timeout_error = (rows.joules[made] / (BUSY_WATTS * LONG_SECONDS) - 1).sum(skipna=False)
    passed = same and abs(error) <= 0.03 and abs(timeout_error) <= 0.03 and soak.orphan_seconds <= 2
    print(
        f"{seed:>4}  {' '.join(faults):<26}  {soak.concurrency:>11}  {soak.commands:>8}  {once!s:<9}  {same!s:<8}  "
        f"{error:>+7.2%}  {timeout_error:>+7.2%}  {soak.orphan_seconds:>10.2f} s  {'ok' if passed else 'FAILED'}",
        flush=True,
    )
    return passed


def main() -> None:
    runs, first = map(int, [*sys.argv[1:], *["50", "0"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        library = build_library(scratch := Path(name))
        calm = Soak(1, [], library, scratch / "calm").results()
        print(f"seed  {'faults':<26}  concurrency  commands  each once  verdicts   joules  timeout  helpers gone")
        passed = list(pool.map(lambda seed: check(seed, calm, library, scratch), range(first, first + runs)))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
