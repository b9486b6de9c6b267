import pytest
import yaml


@pytest.fixture
def plan(server, tmp_path):
    """Writes the study s.yaml, on the scripted server."""

    def write(**content):
        shared = {"model": "m", "base_url": server.url, "max_queries": 2, "idle_seconds": 0, "sensors": "estimate"}
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(shared | content, sort_keys=False))
        return "s.yaml"

    return write
