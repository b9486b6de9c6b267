import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import ipw
import tests.support
from ipw.agents._outside.command_line import read_command
from ipw.analysis._start_up import start_up_warnings
from ipw.errors import IpwError, UsageError
from tests.support.files import write_jsonl
from tests.support.outside import Counting, products, tokens_of, trace_of
from tests.support.server import calls, fail

SUPPORT = Path(tests.support.__file__).parent
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
# A child, a child in a session of its own, and an orphaned daemon. All ignore SIGTERM.
TREE = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for kind in ("child", "session", "daemon"):
    if os.fork() == 0:
        if kind != "child": os.setsid()
        if kind == "daemon" and os.fork(): os._exit(0)
        break
with open("pids", "a") as file: print(os.getpid(), file=file)
time.sleep(100)
"""
CALL = """
import json, os, urllib.request
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
body = json.dumps({"messages": [{"role": "user", "content": "Hi"}]}).encode()
try:
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
except OSError as error:
    print(error.read().decode())
"""


def python(code):
    Path("agent.py").write_text(code)
    return f"{shlex.quote(sys.executable)} -S agent.py"


def tree():
    return [int(pid) for pid in Path("pids").read_text().split()] if Path("pids").exists() else []


def alive_after(seconds):
    pids = set(tree())
    # Unlike a look-up by id, this passes over a process that ends meanwhile.
    found = [process for process in psutil.process_iter() if process.pid in pids]
    alive = psutil.wait_procs(found, timeout=seconds)[1]
    for process in alive:
        process.kill()
    return alive


@pytest.mark.slow
@needs_node
def test_a_node_script_is_metered_at_concurrency_4(run, server, tmp_path):
    server.script = script = Counting()
    results = run(agent_command=f"node {SUPPORT / 'agent.js'}", dataset=products(tmp_path, 8), concurrency=4)
    assert results.queries.correct.all() and tokens_of(results) == script.tokens
    assert set(results.queries.lm_calls) == {2} and set(results.spans.name) == {"scripted", "calculator"}
    assert {request["model"] for request in server.requests} == {"scripted"}
    step = trace_of(results)[0]
    assert step["action"] == "calculator" and int(step["observation"]) % 7 == 0


def test_smolagents_is_metered_at_concurrency_4(run, server, tmp_path):
    """IPW_TEST_SMOLAGENTS names a Python that has smolagents[openai]."""
    if not (interpreter := os.environ.get("IPW_TEST_SMOLAGENTS")):
        pytest.skip("needs IPW_TEST_SMOLAGENTS")
    server.script = script = Counting(lambda result, usage: calls(("final_answer", {"answer": result}), usage=usage))
    command = f"HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 {interpreter} {SUPPORT / 'smolagent.py'}"
    results = run(agent_command=command, dataset=products(tmp_path, 8), concurrency=4)
    assert results.queries.correct.all() and tokens_of(results) == script.tokens
    assert set(results.queries.lm_calls) == {2}


@pytest.mark.slow
@needs_node
def test_a_node_script_runs_on_the_embedded_model(tmp_path):
    settings = {"max_tokens": 8, "threads": 1, "idle_seconds": 0, "sensors": "estimate", "context_tokens": 512}
    results = ipw.run(agent_command=f"node {SUPPORT / 'agent.js'}", dataset=products(tmp_path, 1), **settings)
    row = results.queries.iloc[0]
    assert (row.status, row.lm_calls, row.energy_scope) == ("ok", 2, "full") and row.lm_joules > 0
    assert row.input_tokens > 20 and 2 <= row.output_tokens <= 16


@pytest.mark.slow
def test_the_question_and_its_attachment_arrive_as_they_are(run, tmp_path):
    question = "$(touch pwned); `touch pwned` 'é' \"日本\"\n" + "x" * 200_000
    row = {"task_id": "t", "Question": question, "Level": 1, "Final answer": "42", "file_name": "a.txt"}
    write_jsonl(tmp_path / "gaia/2023/validation/metadata.jsonl", [row])
    (tmp_path / "gaia/2023/validation/a.txt").write_text("42")
    results = run(agent_command="""sh -c 'cat > asked; cat "$IPW_ATTACHMENT"'""", dataset="gaia", data_path="gaia")
    assert question in Path("asked").read_text() and not Path("pwned").exists()
    assert results.queries.correct.all() and "no_model_call" in results.queries["flags"][0]
    assert results.queries.input_tokens.isna().all()


@pytest.mark.slow
def test_a_program_that_is_slow_to_start_is_warned_of_unless_its_calls_cost_far_more(run):
    results = run(agent_command=python(f"import time; time.sleep(0.3){CALL}"), max_queries=1)
    queries = results.queries.assign(joules=10.0, overhead_joules=9.0)
    assert "--agent module:function" in next(start_up_warnings(results.record, queries, results.spans)).remedy
    assert not list(start_up_warnings(results.record, queries.assign(joules=100.0), results.spans))


@pytest.mark.slow
def test_no_model_key_reaches_the_program(run, server, monkeypatch):
    real = "real-key-0123456789"
    given = {"IPW_API_KEY": real, "COPY": f"Bearer {real}", "ANTHROPIC_API_KEY": "other-key-0123456789"}
    for name, value in (given | {"TAVILY_API_KEY": "tool-key-0123456789"}).items():
        monkeypatch.setenv(name, value)
    server.script = [fail(400, f"Bad request from {real}")]
    code = f"{CALL}    open('seen', 'w').write(json.dumps(dict(os.environ)))\nprint(os.environ['TAVILY_API_KEY'])"
    results = run(agent_command="MODE='a b' " + python(code), max_queries=1)
    seen = json.loads(Path("seen").read_text())
    assert seen.pop("ANTHROPIC_API_KEY") == seen["OPENAI_API_KEY"]
    assert not seen.keys() & given.keys() and seen["TAVILY_API_KEY"] == "tool-key-0123456789"
    assert seen["MODE"] == "a b" and server.keys == {real}
    assert "Bad request from [hidden]" in trace_of(results)[-1]["answer"]
    assert not [path for path in results.path.iterdir() if b"key-0123456789" in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("sh -c 'seq 100000 >&2; echo it broke >&2; echo 42; exit 3'", r"status 3: (?s:.{1,2000})it broke$"),
        ("sh -c 'kill -9 $$'", "killed by signal 9"),
        ("yes", "more than 10 MB"),
    ],
)
def test_a_program_that_fails_gives_an_error_row(run, command, error):
    queries = run(agent_command=command, max_queries=1).queries
    assert queries.status[0] == "error" and queries.error.str.contains(error)[0] and not queries.correct[0]


@pytest.mark.skipif(sys.platform != "linux", reason="daemons are followed on Linux")
class TestTheWholeTreeEnds:
    @pytest.mark.slow
    def test_at_a_timeout(self, run):
        queries = run(agent_command=python(TREE), max_queries=1, query_timeout=2).queries
        assert queries.status[0] == "timeout" and len(tree()) == 4 and not alive_after(2)

    @pytest.mark.slow
    def test_when_the_program_exits(self, run):
        queries = run(agent_command="sh -c 'setsid sleep 100 & echo $! > pids; echo 42'", max_queries=1).queries
        assert queries.answer[0] == "42" and tree() and not alive_after(0)

    @pytest.mark.slow
    def test_when_ipw_is_killed(self, server):
        flags = ["--model", "m", "--base-url", server.url, "--idle-seconds", "0", "--sensors", "estimate"]
        line = [sys.executable, "-m", "ipw", "run", "--agent-command", python(TREE), "--concurrency", "2", *flags]
        with subprocess.Popen(line, start_new_session=True) as process:
            deadline = time.monotonic() + 120
            while len(tree()) < 8 and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            os.killpg(process.pid, signal.SIGKILL)
        assert len(tree()) == 8 and not alive_after(2)


@pytest.mark.slow
def test_a_server_that_dies_stops_the_run_even_if_the_program_hides_it(run, server):
    server.script = lambda request: server.close()
    with pytest.raises(IpwError, match="no longer serves"):
        run(agent_command=python(CALL), max_queries=20)


def test_a_wrong_key_shows_before_the_program_runs(run, server):
    server.warm_up = fail(401, "Wrong key")
    with pytest.raises(UsageError, match="Wrong key"):
        run(agent_command="touch ran")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent_command": "no-such-program x"}, "Cannot find the program 'no-such-program'"),
        ({"agent_command": "agent.py"}, "Name its interpreter"),
        ({"agent_command": " "}, "names no program"),
        ({"agent_command": "cat 'x"}, "quotes"),
        ({"agent_command": "cat | wc"}, "sh -c"),
        ({"agent_command": "cat", "agent": "simple"}, "Give one of them"),
        ({"agent_command": "cat", "tools": "calculator"}, "--tool is for the built-in agents"),
    ],
)
def test_a_mistake_is_refused_before_any_call(run, server, settings, message):
    Path("agent.py").touch()
    with pytest.raises(UsageError, match=message):
        run(**settings)
    assert not server.warm_ups


@pytest.mark.parametrize(
    "typed",
    [
        "cat --api-key abcdef0123456789",
        "cat --token=abcdef0123456789",
        "SEARCH_API_KEY='abcdef0123456789' cat",
        "cat sk-proj-abcdef0123456789abcdef",
        "cat -H 'Authorization: Bearer abcdef0123456789'",
        "cat http://me:abcdef0123456789@localhost/",
        "cat exported-value",
    ],
)
def test_a_key_in_the_command_is_refused_and_not_repeated(typed, monkeypatch):
    monkeypatch.setenv("IPW_API_KEY", "exported-value")
    with pytest.raises(UsageError, match="may hold no key") as refused:
        read_command(typed)
    assert "abcdef" not in str(refused.value)


@pytest.mark.parametrize(
    "typed",
    [
        "cat --api-key not-needed --max-tokens 100000000000000",
        "cat --key secrets/key_2024_file.pem hf_agent_with_a_long_name_v2.py",
        """sh -c 'cat --api-key "$OPENAI_API_KEY" | wc'""",
    ],
)
def test_what_only_looks_like_a_key_is_run(typed):
    assert read_command(typed).arguments == shlex.split(typed)
