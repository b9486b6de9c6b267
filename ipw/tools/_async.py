"""Finish async work from the synchronous agent loop."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from ipw.errors import UsageError
from ipw.tools._context import current_query

_Result = TypeVar("_Result")
_MOST_THREADS = 4096
_loops: list[asyncio.AbstractEventLoop] = []
_starting = threading.Lock()


def background_loop() -> asyncio.AbstractEventLoop:
    """One loop for the process: clients that outlive a call break when their loop is closed."""
    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            # Agno runs plain tools there, and the default few threads would cap --concurrency.
            _loops[0].set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
            threading.Thread(target=_loops[0].run_forever, name="ipw-async-tools", daemon=True).start()
    return _loops[0]


def wait_for(work: Awaitable[Any], loop: asyncio.AbstractEventLoop | None = None) -> Any:
    """The result of `work`, which is cancelled if the query is stopped."""

    async def guarded() -> Any:
        try:
            return await work
        except SystemExit as error:  # it would end the loop, and with it every other async tool
            raise RuntimeError(f"the tool called exit({error.code})") from error

    query = current_query()
    loop = loop or query.loop or background_loop()
    with contextlib.suppress(RuntimeError):
        if asyncio.get_running_loop() is loop:
            raise UsageError("Async code cannot wait for an async tool without await. Use React.arun there.")
    future = asyncio.run_coroutine_threadsafe(guarded(), loop)
    try:
        with query.cancelling(future.cancel):
            return future.result()
    finally:
        future.cancel()


def started(work: Callable[[], _Result], name: str) -> Future[_Result]:
    """Do `work` in a thread of its own, which sees this one's context and does not keep the process alive."""
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[attempt], name=name, daemon=True).start()
    return future


async def in_a_thread(work: Callable[[], _Result]) -> _Result:
    """As `asyncio.to_thread`, but outside the loop's pool, whose few threads `work` may itself be waiting for."""
    return await asyncio.wrap_future(started(work, "ipw-call"))


def awaited(result: Any) -> Any:
    """A coroutine's result, or an async generator's items."""
    if inspect.isawaitable(result):
        result = wait_for(result)
    return iter(wait_for(_collect(result))) if isinstance(result, AsyncIterator) else result


def finished(result: Any) -> Any:
    """Run a coroutine or a generator to its end, so that its work falls inside the caller's span."""
    result = awaited(result)
    if isinstance(result, Iterator):
        items = list(result)
        return "".join(items) if all(isinstance(item, str) for item in items) else items
    return result


async def _collect(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]
