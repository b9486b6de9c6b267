"""Record what the web replied, and replay it, so that a run can be repeated."""

import contextlib
import hashlib
import json
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ipw.errors import UsageError
from ipw.tools._context import current_query


class WebCache:
    """A folder with a JSON file for each request. With no folder, nothing is kept."""

    def __init__(self, folder: str | None) -> None:
        self._folder = Path(folder).expanduser().resolve() if folder else None
        if self._folder:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=self._folder).close()
            except OSError as error:
                raise UsageError(f"Cannot write to {folder}: {error.strerror}. Give another --web-cache.") from error

    def reply(self, request: object, ask: Callable[[], Any]) -> Any:
        """The recorded reply to `request`, or else what `ask` gives, which is recorded unless it raises."""
        if self._folder is None:
            return ask()
        file = self._folder / f"{hashlib.sha256(json.dumps(request).encode()).hexdigest()[:32]}.json"
        with contextlib.suppress(FileNotFoundError, ValueError):
            reply = json.loads(file.read_bytes())["reply"]
            current_query().flags.add("web_replayed")
            return reply
        reply = ask()
        partial = file.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_text(json.dumps({"request": request, "reply": reply}))
        partial.replace(file)
        return reply
