"""Carry one query's errors past Agno, which would make them the text of its answer."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator

from agno.exceptions import AgentRunException, ModelProviderError, RunCancelledException

from ipw.errors import ModelError


class Guard:
    """All that ipw does inside Agno's run is done in `with guard.watching()`."""

    def __init__(self) -> None:
        # What must end the query, such as its timeout.
        self.fatal: BaseException | None = None
        # The failed model calls, by their message. Agno may still retry, or fall back on another model.
        self.failures: dict[str, ModelError] = {}
        self._busy: list[threading.Lock] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Keep what the block raises, and give Agno the error that it understands."""
        self._busy.append(busy := threading.Lock())
        try:
            with busy:
                yield
        except (AgentRunException, RunCancelledException, asyncio.CancelledError):
            raise
        except ModelError as error:
            self.failures[str(error)] = error
            raise ModelProviderError(str(error), error.status or 502) from None
        except BaseException as error:
            self.fatal = self.fatal or error
            # The one exception that Agno neither retries nor hands to the model.
            raise RunCancelledException(str(error)) from None

    def wait(self) -> None:
        """Return once no call is at work. Cancelling a run does not stop the threads of its calls."""
        for busy in self._busy:
            with busy:
                pass
