import shutil
import sys
import textwrap
from pathlib import Path

import pytest

import ipw
from tests.support.files import ROOT


@pytest.fixture
def program():
    """Write a program that has `ask`, `post` and `turns`, and give its command."""

    def written(code):
        shutil.copy(ROOT / "tests/support/recorded_client.py", ".")
        Path("mine.py").write_text("from recorded_client import *\n" + textwrap.dedent(code))
        return ["--", sys.executable, "-S", "mine.py"]

    return written


@pytest.fixture
def flags(server):
    return ["record", "--model", "scripted", "--base-url", server.url, "--sensors", "estimate", "--idle-seconds", "0"]


@pytest.fixture
def recorded(main, flags, program):
    """Record a program, and give how the command ended and the results."""

    def finished(code, *more, status=0):
        before = set(Path().glob("results/*"))
        ended = main(*flags, *more, *program(code))
        assert ended.returncode == status, ended.stderr
        return ended, ipw.load((set(Path().glob("results/*")) - before).pop())

    return finished
