"""Scoring while a run is recorded."""

import json
import signal
import sqlite3
import sys
from pathlib import Path

import pytest

from ipw.scoring import _math
from tests.support.processes import Background, wait_until
from tests.support.server import say


@pytest.mark.slow
def test_a_scorer_may_use_what_belongs_to_the_calling_thread(run):
    database = sqlite3.connect(":memory:")

    def same(answer, expected):
        return database.execute("select ? = ?", (answer, expected)).fetchone()[0]

    assert run(max_queries=4, concurrency=2, scorer=same).summary["correct"] == 4
    database.close()


def test_a_scorer_that_exits_leaves_its_queries_unscored_and_is_blamed(run):
    summary = run(max_queries=2, scorer=lambda answer, expected: sys.exit(0)).summary
    assert summary["flags"] == {"scorer_error": 2} and "scorer failed" in summary["accuracy"]["reason"]


@pytest.mark.slow
def test_a_comparison_that_ran_out_of_time_is_counted(run, server, monkeypatch):
    pytest.importorskip("math_verify")
    monkeypatch.setattr(_math, "_LIMIT_SECONDS", 0.5)
    server.script = [say(r"\boxed{9^{9^{9^{9}}}}")]
    summary = run(max_queries=1, scorer="math").summary
    assert (summary["scored"], summary["correct"], summary["flags"]) == (1, 0, {"scorer_timeout": 1})
    assert any("too long to compare" in warning for warning in summary["warnings"])


@pytest.mark.slow
def test_sigterm_does_not_wait_for_the_scorer_and_no_query_starts_after_it(server):
    Path("stuck.py").write_text("import time\ndef score(a, b):\n    open('scoring', 'w').close()\n    time.sleep(999)")
    flags = ["--model=m", f"--base-url={server.url}", "--idle-seconds=0", "--concurrency=4", "--scorer=stuck:score"]
    with Background("run", *flags) as run:
        wait_until(Path("scoring").exists)
        run.process.send_signal(signal.SIGTERM)
        assert run.finish().returncode == 130
    (journal,) = Path("results").glob("*/journal.jsonl")
    kinds = [json.loads(line)["type"] for line in journal.read_text().splitlines()]
    assert kinds == ["recording", *["start"] * 4, "stop"]
