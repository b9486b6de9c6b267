import shutil
import sys
from pathlib import Path

import pytest

from tests.support.docs import blocks
from tests.support.server import calls, observations, say
from tests.support.tools import MCP_COMMAND


def test_the_python_example_runs(server):
    (code,) = blocks("docs/tools.md", "python")
    server.script = [calls(("population", {"city": "Oslo"}), ("shout", {"text": "oslo"})), say("done")]
    exec(code.replace('React("local", ', f'React("scripted", base_url="{server.url}", tools='), {})
    assert observations(server.requests[-1]) == ["697000", "OSLO"]


@pytest.mark.slow
@pytest.mark.parametrize(("index", "offered"), [(0, {"read_file", "python", "fetch_url"}), (1, {"nap"})])
def test_the_yaml_examples_run(run, server, converter, monkeypatch, index, offered):
    pytest.importorskip("mcp")
    shutil.copy(MCP_COMMAND[1], "my_server.py")
    monkeypatch.setenv("DATABASE_URL", "invented")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    Path("a.yaml").write_text(blocks("docs/tools.md", "yaml")[index])
    server.script = [say("1")]
    run(config="a.yaml", max_queries=1)
    assert offered <= {tool["function"]["name"] for tool in server.requests[0]["tools"]}
