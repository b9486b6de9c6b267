"""Carry one query's errors past Agno, which would make them the text of its answer, or only print them."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Iterator
from contextvars import ContextVar

from agno.exceptions import AgentRunException, ModelProviderError, RunCancelledException

from ipw._secrets import environment_keys, masked, scrub
from ipw._text import inert
from ipw.errors import ModelError

_MOST_TOLD = 20

_current: ContextVar["Guard"] = ContextVar("guard")
_told: set[str] = set()


class Guard:
    """All that ipw does inside Agno's run is done in `with guard.watching()`."""

    def __init__(self) -> None:
        # What must end the query, such as its timeout.
        self.fatal: BaseException | None = None
        # The failed model calls, by their message. Agno may still retry, or fall back on another model.
        self.failures: dict[str, ModelError] = {}
        # The tools' errors, which the model was told of.
        self.observations: list[str] = []
        self._logged: list[str] = []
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

    @contextlib.contextmanager
    def listening(self, *, keep: bool = True) -> Iterator[None]:
        """Take what Agno logs during the block, which it would print to standard output."""
        token, before = _current.set(self), len(self._logged)
        try:
            yield
        finally:
            _current.reset(token)
            if not keep:
                del self._logged[before:]

    def tell(self) -> bool:
        """Pass on each fault that Agno went past, such as a hook that raised, once. Gives whether there was any."""
        faults = [text for text in self._logged if not any(error in text for error in self.observations)]
        for fault in (masked(scrub(text, environment_keys()))[:500] for text in faults):
            if fault not in _told and len(_told) < _MOST_TOLD:
                _told.add(fault)
                logging.getLogger("ipw").warning("Note: Agno warns: %s", inert(fault))
        return bool(faults)


def _is_shown(record: logging.LogRecord) -> bool:
    if not (guard := _current.get(None)) or record.levelno < logging.INFO:
        return True
    if record.levelno > logging.INFO:
        cause = record.exc_info and record.exc_info[1]
        guard._logged.append(f"{record.getMessage()}: {cause}" if cause else record.getMessage())
    return False


logging.getLogger("agno").addFilter(_is_shown)
