"""How to install what is missing."""

import shlex
import sys


def how_to_install(extra: str) -> str:
    """It names this Python, since `scripts/ipw` runs in an environment whose `pip` is not on PATH."""
    return f'In the checkout of ipw, run: {shlex.quote(sys.executable)} -m pip install ".[{extra}]"'
