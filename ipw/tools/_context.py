"""What a tool may know of the query that calls it: its deadline and its attachment."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from ipw.telemetry import Cancels, now

if TYPE_CHECKING:
    from agno.media import Audio, File, Image, Video


class ToolError(Exception):
    """A refusal that is worded for the model, and reaches it as it is."""


class Media(TypedDict, total=False):
    """What goes with the user's message, under Agno's keywords."""

    images: "Sequence[Image] | None"
    audio: "Sequence[Audio] | None"
    videos: "Sequence[Video] | None"
    files: "Sequence[File] | None"


@dataclass(kw_only=True)
class QueryContext:
    """One query, as its tools see it."""

    timeout_seconds: float | None = None
    # What a person calls this query.
    label: str = ""
    attachment: Path | None = None
    media: Media = field(default_factory=Media)
    # The caller's event loop, under `arun`: an async tool may hold objects that belong to it.
    loop: asyncio.AbstractEventLoop | None = None
    flags: set[str] = field(default_factory=set)
    # The text of each file and address that was read, so that turning a page does not read it again.
    documents: dict[str, str] = field(default_factory=dict)
    start_unix: float = field(default_factory=now)
    stopped: threading.Event = field(default_factory=threading.Event)
    cancels: Cancels = field(default_factory=Cancels)

    def seconds_left(self) -> float | None:
        """Time until the deadline, or None without one."""
        if self.timeout_seconds is None:
            return None
        return max(0.0, self.start_unix + self.timeout_seconds - now())

    @contextlib.contextmanager
    def cancelling(self, cancel: Callable[[], object]) -> Iterator[None]:
        """Call `cancel`, from another thread, if the query is stopped during the block."""
        self.cancels[token := object()] = cancel
        try:
            if self.cancels.are_due:
                cancel()
            yield
        finally:
            del self.cancels[token]

    def stop(self) -> None:
        """End the query now, and with it all work that can be cancelled."""
        self.stopped.set()
        self.cancels.are_due = True
        for cancel in list(self.cancels.values()):
            cancel()


CURRENT: ContextVar[QueryContext] = ContextVar("query")


def current_query() -> QueryContext:
    """The query that is calling, or a blank one when a tool is called directly."""
    return CURRENT.get(None) or QueryContext()
