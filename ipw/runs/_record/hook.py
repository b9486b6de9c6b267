"""Put the hook within reach of any Python that the command starts, and read what it tells."""

import json
import os
import pkgutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ipw._records.heard import HeardLine
from ipw.telemetry import ANCHOR_SECONDS

_MODULE = "ipw_inspect_hook"


class Hook:
    """A folder with a copy of the hook and its entry point, since Inspect is seldom installed beside ipw."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="ipw-")
        self._home = home = Path(self._folder.name)
        (home / f"{_MODULE}.py").write_bytes(pkgutil.get_data("ipw", "_inspect_hook.py") or b"")
        (package := home / f"{_MODULE}-1.dist-info").mkdir()
        (package / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {_MODULE}\nVersion: 1\n")
        (package / "entry_points.txt").write_text(f"[inspect_ai]\n{_MODULE} = {_MODULE}\n")
        (home / "samples.jsonl").touch()
        self._told = (home / "samples.jsonl").open("rb")

    def variables(self) -> dict[str, str]:
        """For the command's environment."""
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(self._home)]))
        return {"IPW_RECORD_SAMPLES": self._told.name, "PYTHONPATH": path}

    def news(self) -> Iterator[HeardLine]:
        """The whole lines that have come since the last look, on this process's clock."""
        while (text := self._told.readline()).endswith(b"\n"):
            line = json.loads(text)
            line["unix"] += ANCHOR_SECONDS
            for tool in line.get("tools", ()):
                tool["start_unix"] += ANCHOR_SECONDS
                tool["end_unix"] += ANCHOR_SECONDS
            yield line
        self._told.seek(-len(text), os.SEEK_CUR)

    def close(self) -> None:
        """Delete the folder."""
        self._told.close()
        self._folder.cleanup()
