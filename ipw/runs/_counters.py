"""Log the server's own count of tokens during a recording, by which other clients' work is found."""

import contextlib
import threading
from collections.abc import Iterator

from agno.models.base import Model

from ipw.models import token_counters
from ipw.store import RunFolder
from ipw.telemetry import now

# Readings are a hundredth of the time so far apart, within these limits.
_LEAST_SECONDS, _MOST_SECONDS = 1.0, 30.0


@contextlib.contextmanager
def logging_counters(model: Model, folder: RunFolder, recording: int) -> Iterator[None]:
    """Read /metrics before, during and after the block, if the server has it."""
    if not (first := token_counters(model)):
        yield
        return
    start, over = now(), threading.Event()

    def watch() -> None:
        # A full disk is for the journal to report.
        with contextlib.suppress(OSError), contextlib.closing(folder.counters.appender()) as log:
            log.add({"recording": recording, "unix": start, **first})
            ended = False
            while not ended:
                ended = over.wait(min(max((now() - start) / 100, _LEAST_SECONDS), _MOST_SECONDS))
                if counts := token_counters(model):
                    log.add({"recording": recording, "unix": now(), **counts})

    thread = threading.Thread(target=watch, name="ipw-counters", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
