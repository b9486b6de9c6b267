import functools
import json
import resource
import shutil
import threading
import time
from collections import Counter

import pytest

import ipw
from ipw.errors import IpwError, UsageError
from ipw.store._folder import RunFolder
from tests.support.files import read_jsonl, write_jsonl
from tests.support.processes import Background, wait_until
from tests.support.server import ScriptedServer, fail, question_of, say, use_calculator


def only_run(tmp_path):
    (folder,) = (tmp_path / "results").iterdir()
    return folder


def slowly(request):
    time.sleep(0.1)
    return use_calculator(request)


def command_for(server, *more):
    return "run", "--model=m", f"--base-url={server.url}", "--idle-seconds=0", *more


def cut_after(folder, queries, torn=b""):
    """Make the journal that of a run which died as it began the next query."""
    lines = (folder / "journal.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "journal.jsonl").write_bytes(b"".join(lines[: 2 + 2 * queries]) + torn)


@pytest.mark.parametrize(("concurrency", "queries"), [(1, 12), (8, 64)])
@pytest.mark.slow
def test_after_kill_9_every_query_is_there_once(server, simulated_gpu, tmp_path, concurrency, queries):
    simulated_gpu(watts=200)
    killed = threading.Event()
    server.script = lambda request: (len(server.requests) <= queries or killed.wait(100)) and slowly(request)
    with Background(
        *command_for(server, "--sensors=nvml", f"--concurrency={concurrency}", "--max-queries", queries)
    ) as run:
        wait_until(lambda: len(server.requests) > queries)
        assert not ipw.load(only_run(tmp_path)).summary["finished"]
        with pytest.raises(UsageError, match="Another process"):
            ipw.resume(only_run(tmp_path))
        run.kill()
    killed.set()
    kept = ipw.load(only_run(tmp_path)).queries

    results = ipw.resume(only_run(tmp_path))

    assert results.queries.query_id.tolist() == [str(n + 1) for n in range(queries)] and results.queries.correct.all()
    assert len(kept) and set(kept.start_unix) <= set(results.queries.start_unix)
    asked = Counter(question_of(request) for request in server.requests if len(request["messages"]) == 2)
    assert asked.total() <= queries + concurrency
    books = results.summary["books"]
    assert books["query_joules"] + books["interrupted_joules"] + books["between_joules"] == pytest.approx(
        books["seen_joules"]
    )
    if concurrency == 1:
        assert results.queries.joules.sum() == pytest.approx(200 * results.queries.seconds.sum(), rel=0.03)


@pytest.mark.slow
def test_a_torn_last_line_is_dropped_and_the_interrupted_attempt_booked_apart(run, server):
    folder = run(max_queries=3).path
    cut_after(folder, 1, torn=b'{"type":"end","attem\0\0\0')
    assert len(ipw.load(folder).queries) == 1
    server.requests.clear()
    results = ipw.resume(folder)
    assert results.queries.attempt.tolist() == [0, 2, 3] and len(server.requests) == 4
    assert results.summary["books"]["interrupted_joules"] > 0


@pytest.mark.parametrize("damage", [b"garbage\n", b"[]\n", b'{"type": "end"}\n', b""])
def test_damage_elsewhere_is_reported(run, damage):
    journal = run(max_queries=2).path / "journal.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(damaged := b"".join([lines[0], damage, *lines[2:]]))
    for action in (ipw.load, ipw.resume):
        with pytest.raises(UsageError, match="damaged at line 2"):
            action(journal.parent)
    assert journal.read_bytes() == damaged


@pytest.mark.slow
def test_a_dead_server_stops_the_run_and_resume_mends_it(main, server, tmp_path):
    def script(request):
        if len(server.requests) == 5:
            server.close()
        return use_calculator(request)

    server.script = script
    ended = main(*command_for(server, "--max-queries=10", "--max-retries=0"))
    folder = only_run(tmp_path)
    assert ended.returncode == 1 and "Cannot reach the model server" in ended.stderr
    assert ended.stderr.endswith(f"ipw resume results/{folder.name}\n")
    assert ipw.load(folder).queries.status.tolist() == ["ok"] * 2

    again = ScriptedServer(port=server.server_port)
    assert json.loads(main("resume", folder, "--json").stdout)["correct"] == 10
    again.close()
    assert sum(line.get("status") == "error" for line in read_jsonl(folder / "journal.jsonl")) == 5


@pytest.mark.slow
def test_a_killed_sampler_stops_the_run_and_no_row_lacks_energy(server, tmp_path):
    server.script = slowly
    with Background(*command_for(server, "--max-queries=10", "--sensors=estimate")) as run:
        wait_until(lambda: len(server.requests) > 6)
        run.helper("telemetry").kill()
        ended = run.finish()
    assert ended.returncode == 1 and "The sampler stopped" in ended.stderr and "ipw resume" in ended.stderr
    assert ipw.resume(only_run(tmp_path)).queries.joules.count() == 10


@pytest.mark.slow
def test_a_full_disk_stops_the_run_with_a_folder_that_resumes(server, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    with Background(*command_for(server, "--max-queries=30", "--sensors=estimate"), preexec_fn=no_room) as run:
        ended = run.finish()
    assert ended.returncode == 1 and "Make room" in ended.stderr and "ipw resume" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert ipw.resume(only_run(tmp_path)).summary["correct"] == 30


@pytest.mark.slow
def test_changed_questions_are_refused_and_the_working_folder_may_differ(run, server, tmp_path, monkeypatch):
    server.script = [say("1")]
    rows = [{"question": name, "answer": "1"} for name in "ab"]
    folder = run(dataset=write_jsonl(tmp_path / "q.jsonl", rows).name).path.absolute()
    cut_after(folder, 1)
    monkeypatch.chdir(folder)
    write_jsonl(tmp_path / "q.jsonl", [rows[0], rows[1] | {"answer": "2"}])
    with pytest.raises(UsageError, match=r"questions of q\.jsonl have changed"):
        ipw.resume(".")
    write_jsonl(tmp_path / "q.jsonl", rows)
    assert ipw.resume(".").summary["correct"] == 2


@pytest.mark.slow
def test_changed_sensors_hardware_or_settings_are_refused(run, simulated_gpu):
    folder = run(max_queries=2, sensors="auto").path
    cut_after(folder, 1)
    with pytest.raises(UsageError, match="another temperature"):
        ipw.resume(folder, temperature=1)
    moved = shutil.copytree(folder, "moved")
    record = RunFolder(moved).record
    (RunFolder(moved).path / "run.json").write_text(
        json.dumps(record | {"hardware": record["hardware"] | {"cpu": "Z80"}})
    )
    with pytest.raises(UsageError, match="hardware changed from Z80"):
        ipw.resume(moved)
    simulated_gpu()
    with pytest.raises(UsageError, match=r"sensors changed .*Simulated GPU"):
        ipw.resume(folder)


@pytest.mark.slow
def test_a_key_in_a_tools_params_is_not_stored_and_is_asked_for_again(run, tmp_path):
    (tmp_path / "keyed_tools.py").write_text("def look_up(word: str, api_key: str) -> str:\n    return word\n")
    tools = [{"class": "keyed_tools:look_up", "params": {"api_key": "a-key-for-a-test"}}, "calculator"]
    (tmp_path / "c.yaml").write_text(json.dumps({"tools": tools}))
    folder = run(config="c.yaml", max_queries=2).path
    assert not any(b"a-key-for" in path.read_bytes() for path in folder.iterdir())
    cut_after(folder, 1)
    with pytest.raises(UsageError, match="--config"):
        ipw.resume(folder)
    assert ipw.resume(folder, config="c.yaml").summary["correct"] == 2


@pytest.mark.slow
def test_an_object_is_asked_for_again_and_the_protocol_may_not_change(run, server):
    tools = [functools.partial(json.loads), "calculator"]
    cut_after(folder := run(tools=tools, max_queries=2).path, 1)
    with pytest.raises(UsageError, match=r"(?s)Python object.*tools=\.\.\."):
        ipw.resume(folder)
    server.pages["/props"] = {"chat_template_caps": {"supports_tools": False}}
    with pytest.raises(UsageError, match="tool protocol changed from native to text"):
        ipw.resume(folder, tools=tools)
    server.pages.clear()
    assert ipw.resume(folder, tools=tools).summary["correct"] == 2


def test_a_weak_password_is_hidden_in_text_and_damages_no_field_or_number(run, server, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "expected")
    monkeypatch.setenv("OTHER_PASSWORD", "12345678")
    server.script = [say('It is "12345678": yes', usage=(12345678, 1))]
    folder = run(max_queries=1).path
    (end,) = [line for line in read_jsonl(folder / "journal.jsonl") if line["type"] == "end"]
    assert (end["reply"], end["input_tokens"]) == ('It is "[hidden]": yes', 12345678) and end["expected"]


def test_a_finished_run_needs_no_server(run, server):
    before = run(max_queries=1)
    server.close()
    assert ipw.resume(before.path).summary == before.summary


def test_a_run_that_stops_raises_with_the_way_to_go_on(run, server):
    server.script = lambda request: server.close() or fail(500, "gone")
    with pytest.raises(IpwError) as raised:
        run(max_retries=0)
    assert "ipw resume results/" in raised.value.__notes__[0]
