import contextlib
import os
import sys
from pathlib import Path

import pytest

from tests.support import stage
from tests.support.files import ROOT
from tests.support.walkthrough import likeness, play, rewritten


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paper", "record", "gate"])
def test_the_commands_print_what_the_page_shows(name, simulated_gpu, hub, tmp_path, monkeypatch):
    if name == "record" and not os.environ.get("IPW_TEST_PEERS"):
        pytest.skip("needs IPW_TEST_PEERS")
    path = ROOT / f"docs/walkthrough-{name}.md"
    hub.files = stage.benchmarks()
    folders = [str(Path(sys.executable).parent), os.environ.get("IPW_TEST_PEERS"), os.environ["PATH"]]
    homes = {"IPW_CACHE_DIR": str(tmp_path / "cache"), "XDG_DATA_HOME": str(tmp_path / "data")}
    for variable, value in (hub.env | homes | {"PATH": os.pathsep.join(filter(None, folders))}).items():
        monkeypatch.setenv(variable, value)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir("work")
    stage.write_questions(Path("questions.csv"))
    with contextlib.closing(stage.three_models(simulated_gpu())) as server:
        steps = list(play(path.read_text(), f"127.0.0.1:{server.server_port}"))
    assert steps
    if os.environ.get("IPW_TEST_REWRITE"):
        path.write_text(rewritten(path.read_text(), steps))
        return
    for step in steps:
        assert likeness(step) >= 0.9, f"{step.commands}\n{step.printed}"
