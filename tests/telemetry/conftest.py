import sys
import uuid
from pathlib import Path

import pytest

_START = """
import itertools, math, subprocess, sys, time
from pathlib import Path
from ipw.telemetry.sensors import Channel, Device, UnavailableError

def npu(reads={"watts": lambda: 7.0}, **fields):
    return Channel(Device(**{"id": "npu0", "kind": "gpu", "source": "power", "name": "An NPU"} | fields), reads)

def counter(watts):
    return lambda: watts * time.perf_counter()

def unless(sign, read, instead):
    return lambda: instead() if Path(sign).exists() else read()

def fail(message):
    raise OSError(message)

def hang():
    time.sleep(1000)
"""


@pytest.fixture
def sensor(monkeypatch):
    """Writes a module to the current folder, whose `find` gives the expression or is the code. Gives its name."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(code):
        name = f"sensor_{uuid.uuid4().hex[:8]}"
        Path(f"{name}.py").write_text(_START + (code if "find" in code else f"def find(): return {code}"))
        return f"{name}:find"

    return write
