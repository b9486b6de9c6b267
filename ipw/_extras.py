"""How to install what is missing."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

_CHECKOUT = Path(__file__).parent.parent


def how_to_install(extra: str) -> str:
    """It names this Python, since ipw often runs in an environment whose `pip` is not on PATH."""
    from importlib import metadata, util

    python = subprocess.list2cmdline([sys.executable]) if os.name == "nt" else shlex.quote(sys.executable)
    # uv's environments have no pip.
    install = f"{python} -m pip install" if util.find_spec("pip") else f"uv pip install --python {python}"
    installed = next(iter(metadata.distributions(name="intelligence-per-watt")), None)
    if (_CHECKOUT / "pyproject.toml").exists() or not installed:
        return f'In the checkout of ipw, run: {install} ".[{extra}]"'
    # The extra's own packages need neither a checkout nor the address that ipw came from. `react` has none but Agno.
    wanted = "^agno" if extra == "react" else f"extra == .{extra}.$"
    packages = [own.partition(";")[0].strip() for own in installed.requires or () if re.search(wanted, own)]
    return " ".join(["Run:", install, *(f'"{package}"' for package in packages)])
