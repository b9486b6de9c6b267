"""No key is stored, and hiding one changes no result."""

import json

import pytest

import ipw
from ipw._secrets import masked, scrub
from ipw.errors import UsageError
from ipw.runs._provenance import stored
from ipw.store import RunFolder, write_shareable
from tests.support.files import write_jsonl
from tests.support.server import call, fail, say

KEY = "k3y-for-a-test"


def is_stored(text, folder):
    return any(text.encode() in path.read_bytes() for path in folder.iterdir())


def postgres_version() -> str:
    return f"17, says {KEY}"


def test_a_password_that_is_a_word_changes_no_result_and_no_name(run, server, main, monkeypatch, tmp_path):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("MY_TOKEN", KEY)
    row = {"id": "postgres-1", "question": "Which?", "answer": "postgres", "category": "postgres"}
    write_jsonl(tmp_path / "postgres.jsonl", [row, row | {"id": "postgres-2", "answer": "17"}])
    server.script = [say("postgres"), call("postgres_version"), call(KEY, **{KEY: 1}), say("FINAL ANSWER: 17")]
    path = run(dataset="postgres.jsonl", model="postgres-7b", tools=[postgres_version], scorer="exact").path
    assert main("report", path, "--scorer", "gaia").returncode == 0
    results = ipw.resume(path)
    queries = results.queries
    assert (results.summary["accuracy"]["value"], results.summary["scorer"]) == (1, "gaia")
    assert set(queries.loc[0, ["answer", "expected", "category"]]) == {"postgres"}
    assert (queries.query_id[0], queries.model[0]) == ("postgres-1", "postgres-7b")
    assert set(results.spans.name) == {"postgres-7b", "postgres_version", "[hidden]"} and not is_stored(KEY, path)


def test_scoring_again_keeps_a_verdict_whose_answer_was_hidden(run, server, main, monkeypatch, tmp_path):
    monkeypatch.setenv("DB_PASSWORD", "12345678")
    rows = [{"question": "How many?", "answer": "12,345,678"}, {"question": "And now?", "answer": "18"}]
    write_jsonl(tmp_path / "q.jsonl", rows)
    server.script = [say("FINAL ANSWER: 12345678"), say("Not 12345678.\nFINAL ANSWER: 18.0")]
    first = run(dataset="q.jsonl", agent="simple", scorer="number")
    assert first.queries.correct.tolist() == [True, True]
    assert "key hidden" in main("report", first.path, "--scorer", "exact").stdout
    for path in (first.path, write_shareable(RunFolder(first.path), tmp_path / "copy", "machine").path):
        queries = ipw.load(path).queries
        assert queries.correct.tolist() == [True, False] and set(queries["flags"]) == {"key_hidden"}


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://h/s?lang=en&apiKey=abc#top", "https://h/s?lang=en&apiKey=[hidden]#top"),
        ("at http://h/?tokens=abc: refused", "at http://h/?tokens=[hidden]: refused"),
        ("http://h/?k=a1b2c3d4e5f6g7", "http://h/?k=[hidden]"),
        ("http://abc@h:1/", "http://[hidden]@h:1/"),
        ("http://abc:@h/", "http://[hidden]@h/"),
        ("postgresql://me:p@ss@h/db", "postgresql://[hidden]@h/db"),
        ("ssh://git@h/a", None),
        ("http://h:1/@me?api-version=2024-10-01-preview&keyword=a&key=$KEY", None),
    ],
)
def test_every_key_in_an_address_is_hidden(given, kept):
    assert masked(given) == (kept or given)


def test_a_key_inside_another_leaves_nothing_of_it():
    assert scrub("postgres-s3cret", ["postgres", "postgres-s3cret"]) == "[hidden]"


def test_a_setting_keeps_a_word_unless_it_stands_as_a_password(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("MY_TOKEN", KEY)
    given = {"instructions": f"Use postgres and {KEY}", "params": {"dsn": "user=postgres password=postgres"}}
    kept = {"instructions": "Use postgres and [hidden]", "params": {"dsn": "user=postgres password=[hidden]"}}
    assert stored(given) == kept


def test_a_key_in_an_address_is_not_stored_and_is_asked_for_again(run, server, tmp_path):
    settings = {"searxng_url": f"http://{KEY}-user@127.0.0.1:{server.server_port}/?token={KEY}"}
    server.script = [call("web_search", query=KEY), fail(400, f"Bad key {KEY}"), say("1")]
    path = run(tools=["web_search"], max_queries=1, **settings).path
    assert not is_stored(KEY, path)
    with pytest.raises(UsageError, match="searxng_url held a key"):
        ipw.resume(path, retry_errors=True)
    (tmp_path / "c.yaml").write_text(json.dumps(settings))
    assert ipw.resume(path, retry_errors=True, config="c.yaml").summary["statuses"]["ok"] == 1
