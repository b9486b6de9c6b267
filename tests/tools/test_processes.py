import contextlib
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from ipw.tools._adapt import as_tools
from ipw.tools._context import ToolError
from ipw.tools._workers import Workers
from tests.support.files import ROOT
from tests.support.tools import MCP_COMMAND, eventually

WORKER = """
import os, pathlib, signal, time
from ipw.tools._workers import serve

def job(seconds=0, stubborn=False):
    if stubborn:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        pathlib.Path("worker-busy").touch()
    time.sleep(seconds)
    return os.getpid()

serve(job)
"""
BUSY = f"""
import threading
from ipw.tools._mcp import McpServer
from ipw.tools._python import Python
from ipw.tools._workers import Workers

(hang,), python, workers = McpServer({MCP_COMMAND}, only="hang"), Python(seconds=60), Workers("slow_worker", 1)
threading.Thread(target=python.execute, args=["while True: pass"]).start()
threading.Thread(target=hang.call, args=[{{"sign": "server-busy"}}]).start()
workers.call(60, seconds=60, stubborn=True)
"""


@pytest.fixture(autouse=True)
def _worker_module(tmp_path, monkeypatch):
    Path("slow_worker.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}")


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.slow
def test_busy_tool_processes_end_within_two_seconds_of_a_kill():
    pytest.importorskip("mcp")
    with subprocess.Popen([sys.executable, "-c", BUSY]) as parent:
        try:
            eventually(lambda: parent.poll() or len(list(Path().glob("*-busy"))) == 2, 90)
            family = psutil.Process(parent.pid).children(recursive=True)
            assert eventually(lambda: any(p.name() == "monty" and p.cpu_times().user > 0.05 for p in family))
        finally:
            parent.kill()
    assert len(family) >= 7  # a server and its child, a sandbox, a worker, and three keepers
    assert eventually(lambda: not any(map(alive, family)), 2)


def test_a_stopped_job_keeps_its_worker_warm_and_a_stubborn_one_is_replaced():
    with contextlib.closing(Workers("slow_worker", 1)) as workers:
        first = workers.call(30)
        with pytest.raises(ToolError, match=r"more than 0\.3 s"):
            workers.call(0.3, seconds=60)
        assert workers.call(30) == first
        with pytest.raises(ToolError, match="stopped"):
            workers.call(0.3, seconds=60, stubborn=True)
        second = workers.call(30)
        assert second != first and not psutil.pid_exists(first)
    assert not psutil.pid_exists(second)


def test_closing_ends_the_processes():
    before = set(psutil.Process().children())
    (python,) = as_tools("python")
    started = set(psutil.Process().children()) - before
    python.close()
    python.close()
    assert started and eventually(lambda: not any(map(alive, started)), 2)


@pytest.mark.slow
def test_listing_the_tools_imports_nothing_heavy():
    code = (
        "import pkgutil, sys, ipw.tools; [pkgutil.resolve_name(t) for t in ipw.tools._BUILT_IN.values()];"
        "print(sys.modules.keys() & {'markitdown', 'onnxruntime', 'pydantic_monty', 'ddgs', 'mcp', 'pandas'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
