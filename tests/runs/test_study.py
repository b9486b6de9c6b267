import contextlib
import itertools
import socket
import sys

import pandas as pd
import pytest

import ipw
from ipw.errors import UsageError
from tests.support.files import ROOT
from tests.support.processes import Background, wait_until
from tests.support.server import fail, say, use_calculator


@pytest.mark.slow
def test_passes_are_interleaved_and_a_second_run_does_only_what_is_left(plan, server, main, tmp_path):
    file = plan(repeats=2, seed=1, grid={"model": ["a", "b", "c"]})
    ended = main("study", file)
    assert ended.returncode == 0 and "model=a" in ended.stdout
    visits = [model for model, _ in itertools.groupby(r["model"] for r in server.requests)]
    order = [request["model"] for request in server.warm_ups]
    assert sorted(order[:3]) == sorted(order[3:]) == ["a", "b", "c"] and order[:3] != order[3:] and len(visits) >= 5
    for queries in (pd.read_csv("results/s/queries.csv"), pd.read_parquet("results/s/queries.parquet")):
        assert queries.groupby(["grid_model", "repeat"]).size().tolist() == [2] * 6 and queries.host.notna().all()
    assert "model=c" in (tmp_path / "results/s/comparison.html").read_text()

    server.requests.clear()
    file = plan(repeats=2, seed=1, grid={"model": ["a", "b", "c", "d"]})
    assert main("study", file, "--dry-run").stdout.splitlines()[2:] == [
        "model=c: 4 queries, done",
        "model=d: 4 queries",
    ]
    assert len(ipw.study(file).queries) == 16 and {request["model"] for request in server.requests} == {"d"}


def test_cells_are_checked_with_what_each_inherits(plan, main):
    grid = {"agent": ["react", {"name": "mine", "agent_command": "cat"}]}
    assert "agent=mine: 2 queries" in main("study", plan(tools=["calculator"], grid=grid), "--dry-run").stdout
    grid = {"system": [{"model": "local", "base_url": None}, {"model": "m"}]}
    assert "Cell system=m: The price list" in main("study", plan(max_cost=1, grid=grid), "--dry-run").stderr
    grid = {"agent": ["react"], "other": [{"agent": "simple"}]}
    assert "both set agent" in main("study", plan(grid=grid), "--dry-run").stderr


@pytest.mark.slow
def test_a_failed_cell_does_not_stop_the_others(plan, server, main):
    server.script = lambda request: fail(400, "too big") if request["model"] == "bad" else use_calculator(request)
    ended = main("study", file := plan(grid={"model": ["bad", "good"]}))
    assert ended.returncode == 1 and "model=bad: Every query failed" in ended.stderr
    server.script = use_calculator
    study = ipw.study(file, retry_errors=True)
    assert study.failures == {} and study.queries.correct.tolist() == [True] * 4


@pytest.mark.slow
def test_an_axis_may_bundle_settings_and_name_the_files_agents_and_tools(plan, server):
    server.script = [say("1")]
    study = ipw.study(
        plan(
            max_queries=1,
            agents={"terse": {"instructions": "Be terse.", "tools": []}},
            grid={"system": [{"name": "cold", "agent": "terse", "temperature": 0}, {"tool": ["calculator"]}]},
        )
    )
    assert study.queries.cell.tolist() == ["system=cold", "system=calculator"]
    cold, other = sorted(server.requests, key=lambda request: request.get("temperature", 1))
    assert "Be terse." in str(cold) and "tools" not in cold and "temperature" not in other


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({}, "has no grid"),
        ({"grid": {"agnt": ["react"]}}, r"line \d+: .*Did you mean 'agent'"),
        ({"grid": {"agent": "react"}}, "needs a list"),
        ({"grid": {"concurrency": [1, 0]}}, "concurrency cannot be 0"),
        ({"grid": {"dataset": ["arithmetic", "gsm9k"]}}, "Cell dataset=gsm9k: .*'gsm8k'"),
        ({"grid": {"seed": [1, 1]}}, "twice"),
        ({"grid": {"seed": list(range(40)), "max_tokens": list(range(1, 40))}}, "more than 1000"),
        ({"grid": {"seed": [1]}, "server": {"command": "x"}}, "wait_for"),
        ({"grid": {"seed": [1]}, "server": {"command": "no-such-server", "wait_for": "http://127.0.0.1:1"}}, "PATH"),
    ],
)
def test_every_cell_is_checked_before_the_first_starts(plan, server, tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        ipw.study(plan(**content))
    assert server.warm_ups == [] and not (tmp_path / "results").exists()


def served(name, code):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = f"import sys, time; sys.path.append({str(ROOT)!r}); from tests.support.server import *; port = {port}; "
    server = {"command": [sys.executable, "-c", start + code], "wait_for": f"http://127.0.0.1:{port}/v1/models"}
    return {"name": name, "base_url": f"http://127.0.0.1:{port}/v1", "server": server}


def is_listening(cell):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", int(cell["base_url"][17:-3]))):
        return True
    return False


@pytest.mark.slow
def test_a_cells_server_is_started_and_stopped(plan):
    good, bad = served("good", "ScriptedServer(port=port); time.sleep(300)"), served("bad", "sys.exit('no GPU')")
    study = ipw.study(plan(grid={"system": [good, bad]}))
    assert study.queries.correct.tolist() == [True, True] and not is_listening(good)
    assert list(study.failures) == ["system=bad"] and "It said: no GPU" in study.failures["system=bad"]


@pytest.mark.slow
def test_a_killed_study_leaves_no_server(plan, tmp_path):
    stuck = served("stuck", "ScriptedServer(lambda request: time.sleep(300), port); time.sleep(300)")
    with Background("study", plan(grid={"system": [stuck]})) as study:
        wait_until(lambda: list(tmp_path.glob("results/s/cells/*/journal.jsonl")))
        study.kill()
        assert not is_listening(stuck)


def test_the_example_is_sound(main):
    listed = main("study", ROOT / "configs/study.yaml", "--dry-run").stdout
    assert listed == "agent=simple: 60 queries\nagent=react: 60 queries\n"
