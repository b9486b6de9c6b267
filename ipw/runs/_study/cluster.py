"""Run a study's cells on a Ray cluster. Ray does the scheduling and the retries."""

import contextlib
import logging
import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import filelock

from ipw._extras import how_to_install
from ipw.errors import IpwError, UsageError
from ipw.runs._study.local import advance, is_done
from ipw.runs._study.plan import Cell, Plan, check_cells
from ipw.store import cell_path, files_of, place_cell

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


def check_on_cluster(plan: Plan) -> list[int]:
    """`check_cells`, on a worker: it is there that the files and programs must be."""
    import ray

    try:
        return ray.get(_task(check_cells, plan.cells))
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        advice = "" if isinstance(cause, IpwError) else "\nInstall the same ipw on every node."
        raise UsageError(f"{str(cause).strip()}{advice}") from None


def run_on_cluster(plan: Plan, retry_errors: bool) -> dict[str, str]:
    """One task for each cell that is left, with all its passes, since they must share their hardware."""
    import ray

    left = [
        c for c in plan.order(0) if not is_done(cell_path(plan.path, c.folder_name), c.config.repeats, retry_errors)
    ]
    tasks = {_task(_whole_cell, cell): cell for cell in left}
    _log.info("%d cells are with Ray.", len(tasks))
    failures = {}
    while tasks:
        (task,), _ = ray.wait(list(tasks))
        cell = tasks.pop(task)
        try:
            files, failure = ray.get(task)
        except ray.exceptions.RayError as error:
            files, failure = {}, str(getattr(error, "cause", error)).strip()
        if files:
            place_cell(plan.path, cell.folder_name, files)
        if failure:
            failures[cell.label] = failure
        _log.info("%s: %s", cell.label, f"failed: {failure}" if failure else "done")
    return failures


def _task(function: Callable[[Any], Any], argument: Any) -> Any:
    """A task that takes all the CPUs of the smallest node, in a process of its own."""
    import ray

    sizes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    if not any(sizes):
        raise UsageError("No node of the Ray cluster has a CPU. Add a worker with ray start --address.")
    options: Any = {"num_cpus": min(filter(None, sizes)), "max_calls": 1, "max_retries": 3}
    return ray.remote(**options)(_in_folder).remote(str(Path.cwd()), function, argument)


def _in_folder(folder: str, function: Callable[[Any], Any], argument: Any) -> Any:
    with contextlib.suppress(OSError):
        os.chdir(folder)
    return function(argument)


def _whole_cell(cell: Cell) -> tuple[dict[str, bytes], str | None]:
    # A large node, or two nodes on one machine, could still take two cells, and two on one meter spoil both.
    lock = filelock.FileLock(Path(tempfile.gettempdir()) / "ipw-meter.lock", mode=0o666)
    with lock, tempfile.TemporaryDirectory(prefix="ipw-") as scratch:
        path = Path(scratch) / "cell"
        failure = advance(cell, path, cell.config.repeats, False)
        return files_of(path), failure
