import contextlib
import gc
import os
import subprocess
import sys

import pytest

import ipw
from tests.support.hub import Hub
from tests.support.server import ScriptedServer

pytest_plugins = ["tests.support.gpu_fixtures"]


def pytest_collection_finish():
    """Spares each later garbage collection a walk through everything that was imported."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has a working folder of its own, and none of the developer's keys or addresses."""
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "IPW_API_KEY", "OLLAMA_HOST", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with contextlib.closing(ScriptedServer()) as started:
        yield started


@pytest.fixture
def hub(tmp_path):
    with contextlib.closing(Hub(tmp_path / "hub-cache")) as started:
        yield started


@pytest.fixture
def run(server):
    """`ipw.run` against the scripted server, with the CPU estimate and no idle baseline."""
    defaults = {"model": "scripted", "base_url": server.url, "idle_seconds": 0, "sensors": "estimate"}
    return lambda **settings: ipw.run(**defaults | settings)


@pytest.fixture
def command():
    """The real command, in a process of its own."""

    def finished(*arguments, env=None):
        line = [sys.executable, "-m", "ipw", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, env=os.environ | (env or {}), timeout=280)

    return finished


@pytest.fixture
def main(monkeypatch, capsys):
    """The command's entry point in this process, which saves its start-up. Gives status, stdout and stderr."""
    import logging
    import signal

    from ipw.cli import main

    def finished(*arguments):
        monkeypatch.setattr(sys, "argv", ["ipw", *map(str, arguments)])
        monkeypatch.setattr(logging.getLogger("ipw"), "handlers", [])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            main()
        signal.signal(signal.SIGTERM, handler)
        return subprocess.CompletedProcess(arguments, ended.value.code or 0, *capsys.readouterr())

    return finished
