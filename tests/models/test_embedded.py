import json

import pandas as pd
import pytest

import ipw
from ipw.errors import UsageError
from ipw.models._weights import weights_path
from tests.support.files import write_jsonl


@pytest.mark.slow
def test_the_default_run_answers_with_the_calculator(command):
    ended = command("run", "--max-queries", 4, "--idle-seconds", 0, "--threads", 1, "--json")
    assert ended.returncode == 0, ended.stderr
    summary = json.loads(ended.stdout)
    spans = pd.read_csv(f"{summary['path']}/spans.csv")
    assert summary["correct"] >= 3 and summary["joules_per_correct"]["value"] > 0
    assert set(spans.name[spans.kind == "tool"]) == {"calculator"} and spans.output_tokens.sum() > 40
    assert "demonstration" in ended.stderr and "--model" in ended.stderr


@pytest.mark.slow
def test_a_gguf_path_answers_gaia_questions(tmp_path):
    row = {"task_id": "t", "Question": "What is 6 * 7?", "Level": 1, "Final answer": "42"}
    write_jsonl(tmp_path / "gaia/2023/validation/metadata.jsonl", [row])
    settings = {"max_tokens": 40, "max_iterations": 1, "threads": 1, "idle_seconds": 0, "tools": "calculator"}
    results = ipw.run(model=weights_path("local"), dataset="gaia", data_path="gaia", **settings)
    assert results.queries.status.tolist() == ["ok"] and results.queries.output_tokens[0] > 0
    assert results.record["config"]["temperature"] == 0


def test_a_damaged_model_file_is_named(tmp_path):
    (tmp_path / "cut.gguf").write_bytes(b"GGUF" + bytes(100))
    with pytest.raises(UsageError, match=r"Cannot load cut\.gguf"):
        ipw.run(model="cut.gguf")


@pytest.mark.slow
def test_a_failed_download_leaves_no_model_in_the_cache(command, hub, tmp_path):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        hub.files[f"HuggingFaceTB/SmolLM2-135M-Instruct/{name}"] = b"{}"
    ended = command("run", env=hub.env | {"IPW_CACHE_DIR": str(tmp_path / "cache")})
    assert ended.returncode == 2 and "model.safetensors" in ended.stderr
    assert list(tmp_path.glob("cache/*.gguf")) == []
