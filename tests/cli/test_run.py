import json
import subprocess
import sys

import pytest

from tests.support.server import fail


@pytest.fixture
def scripted(server):
    return ["run", "--model", "m", "--base-url", server.url, "--idle-seconds", 0, "--max-queries", 2]


@pytest.mark.slow
def test_the_summary_shows_the_cost_and_a_pipe_gets_no_animation(command, scripted, tmp_path):
    ended = command(*scripted, "--sensors", "estimate")
    (folder,) = (tmp_path / "results").iterdir()
    assert ended.returncode == 0
    for words in ("100%", "per correct answer", "20 in, 10 out", "estimated", "model", f"results/{folder.name}"):
        assert words in ended.stdout
    assert not {"\x1b", "\r"} & set(ended.stdout + ended.stderr)


@pytest.mark.slow
def test_report_rebuilds_every_derived_file_byte_for_byte(main, scripted, tmp_path):
    summary = json.loads(main(*scripted, "--json").stdout)
    (folder,) = (tmp_path / "results").iterdir()
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    for pattern in ("queries.*", "spans.*", "summary.json", "*.html"):
        for path in folder.glob(pattern):
            path.unlink()
    assert json.loads(main("report", summary["path"], "--json").stdout) == summary
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("run --agent reakt", "Did you mean 'react'?"),
        ("run --dataset gsm8", "Did you mean 'gsm8k'?"),
        ("run --dataset nowhere.jsonl", "Check its path"),
        ("run --dataset gaia --data-path nowhere", "that exists"),
        ("run --dataset gaia --split valid", "Did you mean 'validation'?"),
        ("run --level 2", "does not apply"),
        ("run --tool calculater", "Did you mean 'calculator'?"),
        ("run --tool no_such_module:f", "module:attribute"),
        ("run --scorer exakt", "Did you mean 'exact'?"),
        ("run --sensors nvlm", "Did you mean 'nvml'?"),
        ("run --model llama3", "--base-url"),
        ("run --model nowhere.gguf", "Check the path"),
        ("run --model gpt-4o", "Set OPENAI_API_KEY"),
        ("run --model m --base-url ftp://x", "http://localhost:8000/v1"),
        ("run --max-queries 0", "greater than or equal to 1"),
        ("run --max-queries ten", "integer"),
        ("run --temperature nan", "finite"),
        ("run --tool-protocol json", "'auto', 'native' or 'text'"),
        ("run --max-querys 3", "--max-queries"),
        ("run --config nowhere.yaml", "Check its path"),
        ("run --output-dir /dev/null/x", "--output-dir"),
        ("report nowhere", "ipw run"),
        ("rnu", "run"),
    ],
)
def test_a_mistake_exits_2_with_the_remedy(main, tmp_path, arguments, remedy):
    ended = main(*arguments.split())
    assert (ended.returncode, ended.stdout) == (2, "")
    assert ended.stderr.startswith("Error: ") and remedy in ended.stderr and len(ended.stderr.splitlines()) <= 2
    assert list(tmp_path.iterdir()) == []


def test_a_dead_server_is_reported_before_metering(main, scripted, server, tmp_path):
    server.close()
    ended = main(*scripted, "--max-retries", 0)
    assert ended.returncode == 1 and server.url in ended.stderr and "Start the server" in ended.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_refused_key_is_reported_and_never_shown(main, scripted, server, monkeypatch):
    monkeypatch.setenv("IPW_API_KEY", "a-key-for-a-test")
    server.warm_up = fail(401, "Wrong key a-key-for-a-test")
    ended = main(*scripted)
    assert ended.returncode == 2 and "IPW_API_KEY" in ended.stderr and "a-key-for" not in ended.stderr


@pytest.mark.slow
def test_when_every_query_fails_the_status_is_1(main, scripted, server):
    server.script = [fail(400, "no \x1b[31m way")]
    ended = main(*scripted)
    assert ended.returncode == 1 and "no \\x1b[31m way" in ended.stdout


def test_list_names_what_is_built_in(main):
    names = {line.split()[0] for line in main("list").stdout.splitlines()}
    assert {"react", "simple", "gaia", "gsm8k", "arithmetic", "calculator", "number", "nvml"} <= names


def test_help_imports_no_heavy_library():
    ended = subprocess.run([sys.executable, "-X", "importtime", "-m", "ipw", "run", "--help"], capture_output=True)
    imported = {line.rpartition(b"|")[2].strip().partition(b".")[0].decode() for line in ended.stderr.splitlines()}
    assert b"--max-queries" in ended.stdout and "typer" in imported
    assert not imported & {"agno", "openai", "pandas", "datasets", "matplotlib", "numpy"}
