"""Warm processes for library calls that a thread could not stop."""

import contextlib
import json
import os
import queue
import signal
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ipw._child import Child, Parent
from ipw._keeper import Keeper
from ipw.errors import IpwError
from ipw.tools._context import ToolError, current_query

# How long an interrupted worker gets before it is killed, and has to be started again.
_GRACE_SECONDS = 0.15


class TimeLimitError(ToolError):
    """A job was stopped before its end."""


class Workers:
    """A tool's share in `count` processes that run `module`, which calls `serve`."""

    def __init__(self, module: str, count: int) -> None:
        self._key = (module, max(1, count))
        with _pools_lock:
            self._pool = _pools[self._key] = _pools.get(self._key) or _Pool(*self._key)
            self._pool.users.add(self)

    def call(self, seconds: float, /, **arguments: object) -> Any:
        """What the module's job gives for `arguments`. It is stopped with the query, or after `seconds`."""
        query, worker = current_query(), None
        while worker is None:
            if query.stopped.is_set() or self not in self._pool.users:
                raise ToolError("the tool was stopped")
            with contextlib.suppress(queue.Empty):
                worker = self._pool.idle.get(timeout=0.1)
        try:
            if worker.failure():
                worker = self._pool.replace(worker)
            return _carry_out(worker, seconds, arguments)
        finally:
            self._pool.idle.put(worker)

    def close(self) -> None:
        """The processes end with the last tool that uses them."""
        with _pools_lock:
            if self._pool.users == {self}:
                _pools.pop(self._key).close()
            self._pool.users.discard(self)


class _Pool:
    def __init__(self, module: str, count: int) -> None:
        self.users: set[Workers] = set()
        self.idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        self._module, self._keeper, self._all = module, Keeper(), set[Child]()
        try:
            for worker in [self._start() for _ in range(count)]:
                worker.ask(None)
                self.idle.put(worker)
        except BaseException:
            self.close()
            raise

    def _start(self) -> Child:
        self._all.add(worker := Child("A tool's worker process", self._module))
        self._keeper.watch(worker.process.pid)
        return worker

    def replace(self, dead: Child) -> Child:
        worker = self._start()
        self._all.remove(dead)
        dead.close()
        return worker

    def close(self) -> None:
        for worker in self._all:
            worker.process.kill()
            worker.close()
        self._keeper.close()


_pools: dict[tuple[str, int], _Pool] = {}
_pools_lock = threading.Lock()


def _carry_out(worker: Child, seconds: float, arguments: dict[str, object]) -> Any:
    reply: dict[str, str | None] = {}
    woken = threading.Event()

    def ask(result: Path) -> None:
        try:
            reply.update(worker.ask({"arguments": arguments, "result": str(result)}))
        except IpwError as error:
            reply["error"] = str(error)
        woken.set()

    # The pipe is read a byte at a time, so the result travels in a file.
    with tempfile.TemporaryDirectory(prefix="ipw-") as folder:
        asking = threading.Thread(target=ask, args=[result := Path(folder, "result")], daemon=True)
        asking.start()
        try:
            with current_query().cancelling(woken.set):
                woken.wait(seconds)
        finally:
            if unfinished := not reply:
                worker.process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
                asking.join(_GRACE_SECONDS)
                if asking.is_alive():
                    worker.process.kill()
                    asking.join()
        if unfinished:
            raise TimeLimitError(f"this took more than {seconds:g} s, and was stopped")
        if reply["error"]:
            raise ToolError(reply["error"])
        return json.loads(result.read_bytes())


def serve(job: Callable[..., object]) -> None:
    """The worker's side: do jobs until the parent has gone."""
    parent = Parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        error = None
        if request := parent.request():
            try:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                Path(request["result"]).write_text(json.dumps(job(**request["arguments"])))
            except (Exception, KeyboardInterrupt) as caught:
                error = str(caught) if isinstance(caught, ToolError) else repr(caught)[:500]
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        parent.reply({"error": error})
