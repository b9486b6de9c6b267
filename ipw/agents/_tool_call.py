"""A tool call that Agno carries out, hooks and all, inside a span."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import CancelledError
from typing import Any

from agno.exceptions import AgentRunException
from agno.tools.function import FunctionCall, FunctionExecutionResult

from ipw._secrets import environment_keys, scrub
from ipw.tools import wait_for


class ObservedCall(FunctionCall):
    """Agno would take a generator's items after the call, so they are taken here, inside the span."""

    # The `Episode` and its `Guard`.
    episode: Any
    guard: Any
    # The `ToolCall` that the model asked for, and the keys that the tool was given.
    asked: Any
    keys: tuple[str, ...] = ()
    span: Any = None
    # What the tool itself raised, where that is known.
    raised: Any = None

    def execute(self) -> FunctionExecutionResult:
        """Agno's own, which would skip an async hook."""
        outcome = FunctionExecutionResult(status="failure")
        with self._observing():
            outcome = wait_for(super().aexecute()) if self.has_async_hooks() else super().execute()
            self.error = self.error or outcome.error
            if isinstance(outcome.result, Iterator):
                outcome.result = self.result = self._drained(outcome.result)
        return outcome

    async def aexecute(self) -> FunctionExecutionResult:
        """Agno's own."""
        outcome = FunctionExecutionResult(status="failure")
        with self._observing():
            outcome = await super().aexecute()
            if isinstance(outcome.result, AsyncIterator):
                items = []
                with self._noting_failure():
                    async for item in outcome.result:
                        items.append(item)
                outcome.result = self.result = _again(items, self.error)
            elif isinstance(outcome.result, Iterator):
                outcome.result = self.result = await asyncio.to_thread(self._drained, outcome.result)
        return outcome

    def has_async_hooks(self) -> bool:
        """Whether any hook of the tool's has to be awaited."""
        hooks = [self.function.pre_hook, self.function.post_hook, *(self.function.tool_hooks or ())]
        return any(map(inspect.iscoroutinefunction, filter(None, hooks)))

    def hiding_keys(self, text: str) -> str:
        """`text` without the tool's keys and the environment's."""
        return scrub(text, [*self.keys, *environment_keys()])

    @contextlib.contextmanager
    def _observing(self) -> Iterator[None]:
        with self.guard.watching(), self.episode.span("tool", tool=self.asked.name) as self.span:
            try:
                yield
            except SystemExit as error:
                self.error = f"the tool called exit({error.code})"
            except CancelledError:
                self.episode.raise_if_stopped()
                raise
            except AgentRunException as error:
                self.span.end(self.hiding_keys(str(error))[:500])
                raise
            self.episode.raise_if_stopped()
            self.guard.observations += filter(None, [self.error])
            if self.raised and self.error == str(self.raised):
                self.error = f"{type(self.raised).__name__}: {self.raised}"
            self.span.end(None if self.error is None else self.hiding_keys(self.error)[:500])

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = str(error)

    def _drained(self, generator: Iterator[Any]) -> Iterator[Any]:
        items: list[Any] = []
        with self._noting_failure():
            items.extend(generator)
        return _again(items, self.error)


def _again(items: list[Any], error: str | None) -> Iterator[Any]:
    yield from items
    if error is not None:
        raise RuntimeError(error)
