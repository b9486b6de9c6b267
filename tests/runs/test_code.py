import json
import subprocess
import sys
from pathlib import Path

import pytest

import ipw
from ipw._settings import RunConfig
from ipw.errors import UsageError
from ipw.runs._code import code_of
from tests.support.server import question_of, say

AGENT = """import json, os, sys, urllib.request
from settings import CALLS

body = json.dumps({"model": "any", "messages": [{"role": "user", "content": sys.stdin.read()}]}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
for _ in range(CALLS):
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    reply = json.load(urllib.request.urlopen(request))
print(reply["choices"][0]["message"]["content"])
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def git(*arguments):
    line = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout.strip()


def commit(*files):
    git("init"), git("add", *files), git("commit", "-m", "Work")
    return git("rev-parse", "HEAD")


@pytest.mark.slow
def test_an_engineer_guards_an_agent_from_start_to_end(main, server):
    server.script = lambda request: say(question_of(request).split()[1])
    questions = "question,answer\n" + "".join(f"Say {n},{n}\n" for n in range(12))
    write({"secret_agent.py": AGENT, "settings.py": "CALLS = 1", "data/questions.csv": questions})
    first = commit(".")

    def gate_after_a_run(folder, *flags):
        agent = ["--agent-command", f"{sys.executable} -BS secret_agent.py", "--dataset", "data/questions.csv"]
        model = ["--model", "m", "--base-url", server.url, "--idle-seconds", 0, "--sensors", "estimate"]
        assert main("run", *agent, *model, "--output-dir", folder).returncode == 0
        (new,) = Path(folder).iterdir()
        if not Path("ci/base").exists():
            assert main("export", new, "--format", "share", "--output", "ci/base").returncode == 0
        return main("compare", "ci/base", new, "--by", "tokens", "--fail-above", 1.5, *flags)

    same = gate_after_a_run("before")
    assert same.returncode == 0 and "The gate holds" in same.stdout and "No recorded setting differs" in same.stdout
    shared = Path("ci/base/run.json").read_text()
    assert json.loads(shared)["code"]["commit"] == first and "secret_agent" not in shared

    write({"settings.py": "CALLS = 2"})
    second = commit("settings.py", "ci")
    worse = gate_after_a_run("after", "--fail-accuracy-drop", 0.05, "--markdown")
    assert worse.returncode == 3 and "Fails: new takes 2.00x the tokens per correct answer of base" in worse.stdout
    assert "What moved: model calls 2.00x" in worse.stdout and "same recorded settings" not in worse.stdout
    assert f"| code.commit | {first[:12]} | {second[:12]} |" in worse.stdout and "| code.source |" in worse.stdout
    assert not git("status", "--porcelain", "ci")


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("X=1 python lone.py --log out.txt", {"lone.py", "pkg/__init__.py", "pkg/late.py"}),
        ("sh -c 'python lone.py|tee out.txt'", {"lone.py", "pkg/__init__.py", "pkg/late.py"}),
        (".venv/bin/python -m pkg", {"pkg/__init__.py", "pkg/__main__.py", "pkg/late.py"}),
        ("node a.js", {"a.js", "lib/b.js"}),
        ("./built", {"built"}),
        (f"cat {'long ' * 100}{'x' * 300}.py", set()),
        ("inspect eval other.py@capitals", {"other.py"}),
    ],
    ids=range(7),
)
def test_a_commands_files_and_what_they_import_are_found(command, found):
    write({"lone.py": "import json\ndef f():\n    import pkg.late", "other.py": "", "out.txt": "", "built": "\0"})
    write({"pkg/__init__.py": "", "pkg/__main__.py": "from . import late", "pkg/late.py": "not Python at all"})
    write({"a.js": "const b = require('./lib/b')", "lib/b.js": "", ".venv/bin/python": "", ".venv/pyvenv.cfg": ""})
    assert set(code_of(RunConfig(agent_command=command))["files"]) == found


def test_the_source_is_the_same_in_any_checkout_and_the_tree_is_clean_until_code_changes():
    def code(folder="."):
        return code_of(RunConfig(agent_command=f"python {folder}/a.py"))

    write({"a.py": "import b\n", "copy/a.py": "import b\r\n", "notes.txt": ""})
    assert code()["source"] == code("copy")["source"] and code()["commit"] is None and "git" in code()["reason"]
    commit("a.py", "notes.txt")
    assert code()["clean"]
    write({"b.py": ""})
    assert code()["clean"] is False
    commit("b.py")
    write({"notes.txt": "A prompt."})
    assert code()["clean"] is False


@pytest.mark.slow
def test_resume_refuses_other_source_but_not_another_commit(run):
    write(
        {
            "guarded.py": "def answer(question):\n    from guarded_part import IT\n    return IT",
            "guarded_part.py": "IT='1'",
        }
    )
    path = run(agent="guarded:answer", max_queries=2).path
    journal = (path / "journal.jsonl").read_text().splitlines(keepends=True)
    (path / "journal.jsonl").write_text("".join(journal[:3]))
    write({"guarded_part.py": "IT='2'"})
    with pytest.raises(UsageError, match=r"guarded_part\.py changed"):
        ipw.resume(path)
    write({"guarded_part.py": "IT='1'"})
    commit("guarded.py")
    assert ipw.resume(path).summary["finished"]
