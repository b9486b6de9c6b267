"""What the harness itself costs, beside its peers, in one run against an instant loopback server. Needs Linux.

python -m venv /tmp/peers && /tmp/peers/bin/pip install inspect-ai openai zeus
.venv/bin/python -m scripts.benchmark_speed --peers /tmp/peers/bin/python [PART...]
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import httpx
import psutil

from ipw._settings.energy import EnergySettings
from ipw.agents._episode import Episode
from ipw.models._connect import connect
from ipw.telemetry._sampler import Sampler
from scripts.speed import long_run, plug
from tests.support.gpu import SimulatedGpu, build_library
from tests.support.server import ScriptedServer

IPW = [sys.executable, "-m", "ipw"]
PEERS = Path(__file__).parent / "speed" / "peers.py"
SLOW_SERVER = PEERS.with_name("slow_server.py")
# What, ipw's figure, what it stands beside, and the ratio.
Row = tuple[str, str, str, str]


@dataclass(frozen=True)
class Bench:
    """What every part needs."""

    url: str
    peers: str
    gpu: dict[str, str]

    def run(self, queries: int) -> list[str]:
        """The command for a run."""
        return [*IPW, "run", "--model=m", f"--base-url={self.url}", "--idle-seconds=0", f"--max-queries={queries}"]


@dataclass(frozen=True)
class Used:
    """What a command and all its helpers used."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int


def used(command: list[str]) -> Used:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        assert status == 0, errors.read().decode()
    return Used(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def query(bench: Bench) -> Iterator[Row]:
    """A long run less a short one leaves start-up out. Each round has its own ratio, as the machine's speed drifts."""
    commands = {
        "ipw": (bench.run, 2000),
        "bare Agno": (lambda n: [sys.executable, str(PEERS), "agno", bench.url, str(n)], 2000),
        "a raw client": (lambda n: [sys.executable, str(PEERS), "client", bench.url, str(n)], 2000),
        "Inspect AI": (lambda n: [bench.peers, str(PEERS), "inspect", bench.url, str(n)], 100),
    }
    each: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(5):
        for name, (line, more) in commands.items():
            each[name].append((used(line(10 + more)).cpu_seconds - used(line(10)).cpu_seconds) / more * 1000)
    ours = each.pop("ipw")
    for name, theirs in each.items():
        low, _, middle, _, high = sorted(own / other for own, other in zip(ours, theirs, strict=True))
        beside, ratio = f"{name}: {statistics.median(theirs):.2f} ms", f"{middle:.2f} ({low:.2f} to {high:.2f})"
        yield "CPU for each further query", f"{statistics.median(ours):.2f} ms", beside, ratio


def full(bench: Bench) -> Iterator[Row]:
    """The calls that a server holds at once, by its own count."""
    for seconds, slots, queries, rounds in [(0.2, 256, 3000, 3), (3, 256, 2000, 1), (3, 512, 4000, 1)]:
        with subprocess.Popen([sys.executable, SLOW_SERVER, str(seconds)], stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().strip()
                ipw = [*replace(bench, url=f"{address}/v1").run(queries), "--agent=simple", f"--concurrency={slots}"]
                bare = [sys.executable, str(PEERS), "crowd", f"{address}/v1", str(queries), str(slots)]
                pairs = [(held(ipw, address), held(bare, address)) for _ in range(rounds)]
            finally:
                server.terminate()
        ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
        what = f"Calls at a {seconds:g} s server, of {slots}"
        ratio = statistics.median(own / other for own, other in pairs)
        yield what, f"{ours:.0f} ({ours / slots:.0%})", f"a bare asyncio loop: {theirs:.0f}", f"{ratio:.2f}"


def held(command: list[str], address: str) -> float:
    used(command)
    return float(httpx.get(f"{address}/held", trust_env=False).text)


def span(bench: Bench) -> Iterator[Row]:
    """Queries of 20 spans each."""
    count, ours, theirs = 20_000, [], []
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(count // 20):
            episode = Episode()
            for _ in range(20):
                with episode.span("tool", tool="calculator"):
                    pass
        ours.append((time.perf_counter() - start) / count * 1e6)
        line, env = [bench.peers, str(PEERS), "zeus", str(count)], os.environ | bench.gpu
        theirs.append(float(subprocess.check_output(line, env=env, stderr=subprocess.DEVNULL).split()[-1]) * 1e6)
    beside = f"Zeus's window: {min(theirs):.1f} µs"
    yield "A span's two events", f"{min(ours):.1f} µs", beside, f"{min(ours) / min(theirs):.2f}"


@contextlib.contextmanager
def sampling(bench: Bench, meter: tuple[str, ...] | None = None) -> Iterator[Sampler]:
    """The simulated GPUs, and the CPU."""
    before = dict(os.environ)
    os.environ.update(bench.gpu)
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Sampler(EnergySettings(meter=meter))) as started:
        os.environ.clear()
        os.environ.update(before)
        started.start(Path(folder) / "readings.csv")
        yield started


def sampler(bench: Bench) -> Iterator[Row]:
    def share(of: Bench, meter: tuple[str, ...] | None = None) -> str:
        with sampling(of, meter) as started:
            process = psutil.Process(started.pid)
            process.cpu_percent()
            time.sleep(15)
            return f"{process.cpu_percent():.1f}% of a core"

    yield "The sampler, one GPU and the CPU", share(bench), "", ""
    with tempfile.TemporaryDirectory() as folder, plug.serving() as url:
        eight = SimulatedGpu(Path(bench.gpu["LD_LIBRARY_PATH"]), Path(folder), gpus=8)
        meter = (f"shelly:{url}",) if any(Path(__file__).parents[1].glob("ipw/**/*shelly*.py")) else None
        what = "The sampler, 8 GPUs, the CPU and a plug" if meter else "The sampler, 8 GPUs and the CPU"
        yield what, share(Bench(bench.url, bench.peers, eight.env), meter), "", ""


def start(bench: Bench) -> Iterator[Row]:
    pairs = [(used([*IPW, "--help"]), used([sys.executable, "-c", "import typer"])) for _ in range(15)]
    ours, theirs = (statistics.median(own.seconds for own in side) * 1000 for side in zip(*pairs, strict=True))
    yield "`ipw --help`", f"{ours:.0f} ms", f"`import typer`: {theirs:.0f} ms", f"{ours / theirs:.2f}"


def report(bench: Bench) -> Iterator[Row]:
    template = Path(json.loads(subprocess.check_output([*bench.run(1), "--json"], stderr=subprocess.DEVNULL))["path"])
    # In a process of its own: a child's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as pool:
        folders = [pool.submit(long_run.make, template, Path(), *size).result() for size in [(2.4, 10**4), (24, 10**5)]]
    tenth, whole = (used([*IPW, "report", str(folder)]) for folder in folders)
    ours, ratio = f"{whole.seconds:.0f} s, {whole.peak_bytes / 1e9:.2f} GB", f"{whole.seconds / tenth.seconds:.1f}"
    yield "`ipw report`: 24 h, 8 GPUs, 100,000 spans", ours, f"a tenth of that: {tenth.seconds:.1f} s", ratio
    for known, words in [("server", "with timings"), ("fitted", "phases fitted")]:
        with ProcessPoolExecutor(1) as pool:
            folders = [pool.submit(long_run.crowded, template, Path(), size, known).result() for size in (4000, 40_000)]
        tenth, whole = (used([*IPW, "report", str(folder)]).seconds for folder in folders)
        what = f"`ipw report`: 40,000 queries, 256 at a time, {words}"
        yield what, f"{whole:.1f} s", f"a tenth of that: {tenth:.1f} s", f"{whole / tenth:.1f}"


def memory(bench: Bench) -> Iterator[Row]:
    """The last size that is seen while the sampler still runs."""
    sizes = []
    for queries in (2000, 20_000):
        with psutil.Popen(bench.run(queries), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            seen = []
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    size = process.memory_info().rss
                    seen += [size / 1e6] if process.children() else []
                time.sleep(0.2)
        assert process.returncode == 0
        sizes.append(max(seen))
    beside = f"2,000 queries: {sizes[0]:.0f} MB"
    yield "The runner's memory, 20,000 queries", f"{sizes[1]:.0f} MB", beside, f"{sizes[1] / sizes[0]:.2f}"


def engine(bench: Bench) -> Iterator[Row]:
    """One engine, in alternating turns with the sampler running and with it paused."""
    with contextlib.closing(connect("local")) as connection, sampling(bench) as started:
        create, meter = connection.model.get_client().chat.completions.create, psutil.Process(started.pid)
        request = {"model": "m", "messages": [{"role": "user", "content": "Tell a story."}], "max_tokens": 80}

        def speed(metered: bool) -> float:
            meter.resume() if metered else meter.suspend()
            return create(**request, temperature=0, extra_body={"ignore_eos": True}).timings["predicted_per_second"]

        pairs = [{metered: speed(metered) for metered in [n % 2 == 0, n % 2 == 1]} for n in range(31)][1:]
        meter.resume()
    ratios = [pair[True] / pair[False] for pair in pairs]
    ours, theirs = (statistics.mean(pair[metered] for pair in pairs) for metered in (True, False))
    ratio = f"{statistics.mean(ratios):.3f} ± {2 * statistics.stdev(ratios) / len(ratios) ** 0.5:.3f}"
    yield "The embedded engine, metered", f"{ours:.1f} tokens/s", f"unmetered: {theirs:.1f}", ratio


def main() -> None:
    parts = {part.__name__: part for part in (query, full, span, sampler, start, report, memory, engine)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", default=sys.executable, help="a Python with Inspect AI and Zeus, for query and span")
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(parts)}")
    given = parser.parse_args()
    # These would make a peer report its use, or talk to a daemon.
    for name in ("AGNO_TELEMETRY", "INSPECT_TELEMETRY", "ZEUSD_SOCK_PATH"):
        os.environ.pop(name, None)
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        contextlib.closing(ScriptedServer()) as server,
    ):
        bench = Bench(server.url, given.peers, SimulatedGpu(build_library(Path(scratch)), Path(scratch)).env)
        print("| What | ipw | Beside | Ratio |\n|---|---|---|---|")
        for name in given.parts or parts:
            for row in parts[name](bench):
                print(f"| {' | '.join(row)} |", flush=True)
            server.requests.clear()


if __name__ == "__main__":
    main()
