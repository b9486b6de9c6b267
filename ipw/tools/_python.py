"""The tool that runs the model's Python in pydantic-monty's sandbox."""

import contextlib
import io
import re

import psutil

from ipw._keeper import Keeper
from ipw.tools._context import ToolError, current_query
from ipw.tools._pages import positive

_MODULES = (
    "base64 bisect collections csv dataclasses datetime decimal functools hashlib itertools json math pathlib random "
    "re statistics unicodedata"
)
_MAX_PRINTED_CHARS = 1_000_000
_PRINTED_CHARS_BEFORE_AN_ERROR = 2000
_FENCE = re.compile(r"\A\s*```\w*\n(.*?)\n?```\s*\Z", re.DOTALL)


class Python:
    """Python in a sandbox: no network, and no files but the attachment."""

    name = "python"
    description = (
        "Run Python code and get what it prints. Each call starts afresh. It is a subset of Python, with no yield, "
        "no network, no packages (no numpy or pandas), and no files but the attachment, which open() reads by its "
        f"name. Modules: {_MODULES}."
    )

    def __init__(self, seconds: float = 10, memory_mb: int = 256) -> None:
        import pydantic_monty

        positive("seconds", seconds, (int, float))
        positive("memory_mb", memory_mb)
        self.settings = {"seconds": seconds, "memory_mb": memory_mb, "sandbox": f"monty {pydantic_monty.__version__}"}
        self._limits: pydantic_monty.ResourceLimits = {
            "max_feed_duration_secs": seconds,
            "max_memory": memory_mb * 10**6,
            "max_suspensions": 10**6,
        }
        with contextlib.ExitStack() as stack:
            self._keeper = stack.enter_context(contextlib.closing(Keeper()))
            # The sandbox's clock stands still during file operations; the pool's does not.
            pool = pydantic_monty.Monty(max_processes=1024, request_timeout=seconds + 1)
            self._pool = stack.enter_context(pool)
            self.execute("pass")
            self.close = stack.pop_all().close

    def execute(self, code: str) -> str:
        """Run `code` in a fresh session."""
        import pydantic_monty as monty

        query, printed = current_query(), io.StringIO()

        def keep(stream: str, text: str) -> None:
            # The sandbox's own collector lets a loop that prints run on until its time is up.
            printed.write(text)
            if printed.tell() > _MAX_PRINTED_CHARS:
                _kill(worker)

        with contextlib.ExitStack() as stack:
            # A sleep would be waited out in this process, where nothing can stop it.
            session = stack.enter_context(self._pool.checkout(limits=self._limits, os_policy={"sleep": "zero"}))
            worker = psutil.Process(session.worker_pid or -1)
            self._keeper.watch(worker.pid)
            stack.enter_context(query.cancelling(lambda: _kill(worker)))
            mounts = [
                stack.enter_context(monty.MountDir(host_path=file.parent, virtual_path="/files", mode="read-only"))
                for file in filter(None, [query.attachment])
            ]
            value = cause = None
            try:
                value = session.feed_run(_FENCE.sub(r"\1", code), print_callback=keep, mount=mounts)
            except monty.MontyError as error:
                cause = error.display() if hasattr(error, "display") else str(error)
        if printed.tell() > _MAX_PRINTED_CHARS:
            cause = f"the code was stopped after it had printed {_MAX_PRINTED_CHARS:,} characters"
        if cause is not None:
            before = printed.getvalue()[-_PRINTED_CHARS_BEFORE_AN_ERROR:]
            raise ToolError(f"{cause}\nPrinted before that:\n{before}" if before else cause)
        shown = printed.getvalue() + ("" if value is None else repr(value))
        return shown.rstrip("\n") or "[Nothing was printed. Use print().]"


def _kill(worker: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        worker.kill()
