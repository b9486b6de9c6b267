"""Run a study's cells on a Ray cluster. A cell keeps to one machine, which takes its cells pass by pass."""

import collections
import contextlib
import logging
import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import filelock

from ipw._extras import how_to_install
from ipw.errors import IpwError, UsageError
from ipw.runs._study.found import Found, check_cells, sizes_in
from ipw.runs._study.plan import Plan
from ipw.runs._study.step import Step, advance, in_order, steps_left
from ipw.store import RunFolder, files_of, place_cell

_MOST_LOSSES = 3

_log = logging.getLogger("ipw")


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a cluster that is running; none is ever started."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise UsageError(f"--ray needs the extra ray. {how_to_install('ray')}") from error
    except KeyError as error:
        # Ray looks for AMD's library as it is imported.
        raise UsageError(
            f"Ray cannot be imported (KeyError: {error}), as happens where amdsmi is installed without ROCm.\n"
            "Install ROCm, or run: pip uninstall amdsmi"
        ) from error
    try:
        if address != "auto":
            # Ray itself would go on trying for minutes.
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ValueError as error:
        raise UsageError(f"Cannot use the Ray address {address!r}. Give HOST:PORT, or auto. {error}") from error
    except ray.exceptions.AuthenticationError as error:
        raise UsageError(f"The Ray cluster at {address} wants its token. Set RAY_AUTH_TOKEN to it.") from error
    except OSError as error:
        raise IpwError(f"No Ray cluster answers at {address}: {error}\nStart one with ray start --head.") from error
    try:
        yield
    finally:
        ray.shutdown()


def check_on_cluster(plan: Plan) -> list[Found]:
    """`check_cells`, on a worker: it is there that the files and programs must be."""
    import ray

    try:
        return ray.get(_task(check_cells, plan.cells, sizes_in(plan.path), max_retries=_MOST_LOSSES))
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        advice = "" if isinstance(cause, IpwError) else "\nInstall the same ipw on every node."
        raise UsageError(f"{str(cause).strip()}{advice}") from None


def run_on_cluster(plan: Plan, steps: list[Step]) -> dict[str, str]:
    """One task for each step. Gives the error of each cell that failed, by its label."""
    schedule = _Schedule(plan, steps)
    while schedule.waiting or schedule.running:
        schedule.hand_out()
        schedule.collect()
    return schedule.failures


class _Schedule:
    """A machine that is free takes the first step of a cell that is its own, or that has not begun."""

    def __init__(self, plan: Plan, steps: list[Step]) -> None:
        self.waiting, self._plan = steps, plan
        # Each task's step and node.
        self.running: dict[Any, tuple[Step, _Node]] = {}
        self.failures: dict[str, str] = {}
        self._homes: dict[str, _Node] = {}
        self._afresh: set[str] = set()
        # By cell and by node.
        self._losses: collections.Counter[str] = collections.Counter()

    def hand_out(self) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = sorted(_nodes(), key=lambda node: self._losses[node.id])
        for label, step in {step.placed.cell.label: step for step in self.waiting if step.asks}.items():
            if not self._is_running(label) and self._homes.get(label) not in nodes:
                self._rehome(step, nodes)
        for step in list(self.waiting):
            label, busy = step.placed.cell.label, {node.machine for _, node in self.running.values()}
            free = [node for node in nodes if node.machine not in busy and self._homes.get(label, node) == node]
            if free and not self._is_running(label):
                files = {} if label in self._afresh else files_of(step.placed.path)
                there = NodeAffinitySchedulingStrategy(free[0].id, soft=False)
                self.running[_task(_take, step, files, max_retries=0, scheduling_strategy=there)] = step, free[0]
                self.waiting.remove(step)
                _log.info("%s, on %s", step, free[0].host)

    def collect(self) -> None:
        import ray

        (task,), _ = ray.wait(list(self.running))
        step, node = self.running.pop(task)
        label, path = step.placed.cell.label, step.placed.path
        try:
            files, failure = ray.get(task)
        except ray.exceptions.RayError as error:
            files, failure = {}, str(getattr(error, "cause", error)).strip()
            self._losses.update([label, node.id])
            if self._losses[label] <= _MOST_LOSSES:
                _log.warning("%s was lost with its worker, and is tried again.", step)
                self.waiting = in_order(self._plan, [step, *self.waiting])
                return
        if files:
            place_cell(path, files, goes_on=path.exists() and label not in self._afresh)
            self._homes[label] = node
            self._afresh.discard(label)
        if failure:
            _log.warning("%s failed: %s", label, failure)
            self.failures[label] = failure
            self._replace_steps(label, [])

    def _rehome(self, step: Step, nodes: list["_Node"]) -> None:
        """A cell's passes must share their hardware, so one whose machine has gone starts again."""
        label = step.placed.cell.label
        last = self._homes.pop(label, None)
        if label in self._afresh or not (step.placed.path / "run.json").exists():
            return
        # A damaged run fails on any node, and says why.
        with contextlib.suppress(IpwError):
            host = RunFolder(step.placed.path).record["hardware"]["host"]
            if same := [node for node in nodes if (node.machine == last.machine if last else node.host == host)]:
                self._homes[label] = same[0]
                return
            _log.warning("%s starts again, since its machine, %s, is not in the cluster.", label, host)
            self._afresh.add(label)
            self._replace_steps(label, steps_left(step.placed, False, afresh=True))

    def _is_running(self, label: str) -> bool:
        return any(step.placed.cell.label == label for step, _ in self.running.values())

    def _replace_steps(self, label: str, steps: list[Step]) -> None:
        self.waiting = in_order(self._plan, [own for own in self.waiting if own.placed.cell.label != label] + steps)


@dataclass(frozen=True, slots=True)
class _Node:
    id: str
    host: str
    address: str
    cpus: float

    @property
    def machine(self) -> tuple[str, str]:
        return self.host, self.address


def _nodes() -> list[_Node]:
    """Those that take work."""
    import ray

    nodes = [
        _Node(node["NodeID"], node["NodeManagerHostname"], node["NodeManagerAddress"], node["Resources"]["CPU"])
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    if not nodes:
        raise UsageError("No node of the Ray cluster has a CPU. Add a worker with ray start --address.")
    return nodes


def _task(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A task that takes all the CPUs of the smallest node, in a process of its own."""
    import ray

    options |= {"num_cpus": min(node.cpus for node in _nodes()), "max_calls": 1}
    return ray.remote(**options)(_in_folder).remote(str(Path.cwd()), function, arguments)


def _in_folder(folder: str, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with contextlib.suppress(OSError):
        os.chdir(folder)
    return function(*arguments)


def _take(step: Step, files: dict[str, bytes]) -> tuple[dict[str, bytes], str | None]:
    # Another study could be using this machine, and two cells on one meter spoil both.
    lock = filelock.FileLock(Path(tempfile.gettempdir()) / "ipw-meter.lock", mode=0o666)
    with lock, tempfile.TemporaryDirectory(prefix="ipw-") as scratch:
        path = Path(scratch) / "cell"
        if files:
            place_cell(path, files)
        failure = advance(step, path)
        return files_of(path), failure and failure.replace(str(path), str(step.placed.path))
