"""What Windows does otherwise, played on this system; and installs that have no checkout."""

import contextlib
import errno
import io
import os
import platform
import socket
import sys

import pytest

from ipw import _extras
from ipw._child import Child
from ipw.errors import IpwError, UsageError
from ipw.models._address import api_address
from ipw.models._connect import connect


def test_a_dead_helper_is_named_though_its_pipe_gives_einval():
    class Pipe(io.RawIOBase):
        def write(self, data):
            raise OSError(errno.EINVAL, "Invalid argument")

    with contextlib.closing(Child("The helper", "ipw.no_such_module")) as child, child.process.stdin:
        child.process.stdin = Pipe()
        with pytest.raises(IpwError, match=r"The helper stopped: .*No module"):
            child.ask({})


def test_the_engine_loads_its_library_alone_and_a_missing_runtime_is_not_the_models_fault(tmp_path, monkeypatch):
    library = "import threading\nraise ImportError(f'DLL load failed with {threading.active_count()} thread')"
    (tmp_path / "xllamacpp.py").write_text(library)
    (tmp_path / "model.gguf").write_bytes(b"GGUF" + bytes(100))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(UsageError, match=r"with 1 thread\)\.\n.*Visual C\+\+") as raised:
        connect("model.gguf")
    assert "model.gguf" not in str(raised.value)


def test_on_windows_localhost_is_ipv4_if_the_server_listens_there(monkeypatch):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        given = f"http://localhost:{server.getsockname()[1]}/v1"
        monkeypatch.setattr(platform, "system", lambda: "Windows")
        assert api_address(given) == given
        server.listen()
        assert api_address(given) == given.replace("localhost", "127.0.0.1")
        # A certificate is for the name.
        assert "localhost" in api_address(given.replace("http", "https"))


@pytest.mark.parametrize(("extra", "package"), [("math", "math-verify"), ("apple", "zeus-apple"), ("react", "agno")])
def test_without_a_checkout_the_remedy_names_the_extras_packages(tmp_path, monkeypatch, extra, package):
    monkeypatch.setattr(_extras, "_CHECKOUT", tmp_path)
    remedy = _extras.how_to_install(extra)
    assert sys.executable in remedy and f' "{package}' in remedy and remedy.count('"') == 2
