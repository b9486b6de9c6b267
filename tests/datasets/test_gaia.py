import pandas as pd
import pytest

from ipw.errors import UsageError
from tests.support.files import write_jsonl
from tests.support.questions import load, parquet
from tests.support.server import question_of, say


def rows(count=12, answer=None):
    return [
        {
            "task_id": f"task-{n}",
            "Question": f"What is {n} doubled?",
            "Level": str(n % 3 + 1),
            "Final answer": answer or str(2 * n),
            "file_name": "notes.txt" if n == 1 else "",
            "Annotator Metadata": {"Steps": "the secret way"},
        }
        for n in range(count)
    ]


def double(request):
    return say(f"Easy.\nFINAL ANSWER: {2 * int(question_of(request).split()[2])}")


@pytest.mark.slow
def test_gpt_4o_on_gaia_from_the_hub(main, server, hub, tmp_path, monkeypatch):
    hub.token, server.script = "hf_for_a_test", double
    hub.files["gaia-benchmark/GAIA/2023/validation/metadata.parquet"] = parquet(rows())
    hub.files["gaia-benchmark/GAIA/2023/validation/notes.txt"] = b"notes"
    hub.serve_this_process(monkeypatch)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    env = {"HF_TOKEN": hub.token, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "sk-for-a-test"}
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    line = "run --agent react --model gpt-4o --dataset gaia --max-queries 10 --idle-seconds 0"
    ended = main(*line.split())

    assert ended.returncode == 0, ended.stderr
    (folder,) = (tmp_path / "results").iterdir()
    queries = pd.read_csv(folder / "queries.csv")
    assert queries.query_id.tolist() == [f"task-{n}" for n in range(10)]
    assert queries.correct.all() and set(queries.energy_scope) == {"client"}
    assert server.keys == {"sk-for-a-test"} and "secret way" not in str(server.requests)
    assert not any(b"for-a-test" in path.read_bytes() or b"hf_for" in path.read_bytes() for path in folder.iterdir())


def test_without_access_the_message_names_the_terms_and_the_token(main, hub, monkeypatch, tmp_path):
    hub.token = "hf_for_a_test"
    hub.serve_this_process(monkeypatch)
    ended = main("run", "--dataset", "gaia")
    assert ended.returncode == 2
    assert "datasets/gaia-benchmark/GAIA" in ended.stderr and "HF_TOKEN" in ended.stderr
    assert len(ended.stderr.splitlines()) == 2 and not (tmp_path / "results").exists()


def test_the_old_layout_loads_without_its_placeholder(run, server, tmp_path):
    old = [row | {"Level": int(row["Level"])} for row in rows()] + [rows()[0] | {"task_id": "0-0-0-0-0"}]
    write_jsonl(tmp_path / "gaia/2023/validation/metadata.jsonl", old)
    server.script = double
    queries = run(dataset="gaia", data_path="gaia", level=1, tools="none").queries
    assert queries.query_id.tolist() == ["task-0", "task-3", "task-6", "task-9"]
    assert queries.correct.all() and set(queries.category) == {"level 1"}


def test_the_test_split_is_left_unscored(run, server, tmp_path):
    (tmp_path / "copy.bin").write_bytes(parquet(rows(1, answer="?")))
    server.script = [say("")]
    results = run(dataset="gaia", data_path="copy.bin", split="test", tools="none")
    assert results.queries.correct.isna().all()
    assert results.summary["accuracy"]["value"] is None and results.summary["joules_per_query"]["value"] > 0


def test_a_missing_attachment_is_reported_before_metering(run, tmp_path):
    write_jsonl(tmp_path / "metadata.jsonl", rows())
    with pytest.raises(UsageError, match=r"task-1.*notes\.txt"):
        run(dataset="gaia", data_path=".")
    assert not (tmp_path / "results").exists()


def test_a_level_filter_meets_levels_written_as_text_and_no_rows_is_an_error(tmp_path):
    write_jsonl(tmp_path / "metadata.jsonl", rows(1))
    assert [question.id for question in load("gaia", data_path=".", level=1)] == ["task-0"]
    with pytest.raises(UsageError, match="no questions"):
        load("gaia", data_path=".", level=2)
