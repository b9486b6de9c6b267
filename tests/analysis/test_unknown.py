"""What could not be counted or seen is null, with a reason."""

import json
import time

import httpx
import pytest

import ipw
from ipw._records.calls import is_cut_off
from ipw.errors import IpwError
from ipw.report._facts import figures_of
from ipw.report._ranking import ranking_table
from ipw.store import RunFolder, write_shareable
from tests.support.files import read_jsonl, write_jsonl
from tests.support.recorded import recorded
from tests.support.server import Raw, call, chunk, fail, say

# gpt-4o's dollars for a million tokens: 2.50 in, 10 out.
USD = (10 * 2.5 + 5 * 10) / 1e6


def codes(results):
    return {own["code"] for own in results.summary["warning_records"]}


def late_at(number, replies, server):
    def script(request):
        place = len(server.requests)
        time.sleep(1 if place == number else 0)
        return replies[min(place, len(replies)) - 1]

    return script


@pytest.mark.slow
def test_a_timed_out_call_has_no_tokens_and_the_ratio_leaves_its_query_out(run, server, tmp_path):
    replies = [say("1"), call("calculator", expression="1"), say("late"), say("1", usage=None), fail(400, "no")]
    server.script = late_at(3, [*replies, say("1", usage=(10, 7))], server)
    results = run(max_queries=5, query_timeout=0.5)
    # As an older version wrote it: with the finished call's counts.
    journal = read_jsonl(results.path / "journal.jsonl")
    (timed_out,) = [line for line in journal if line.get("status") == "timeout"]
    assert timed_out["output_tokens"] is None
    timed_out |= {"input_tokens": 10, "output_tokens": 5}
    write_jsonl(results.path / "journal.jsonl", journal)
    copy = write_shareable(RunFolder(results.path), tmp_path / "copy", "machine")
    for own in (results, ipw.load(results.path), ipw.load(copy.path)):
        queries, ratio = own.queries, own.summary["joules_per_output_token"]
        assert queries.output_tokens.fillna(-1).tolist() == [5, -1, -1, -1, 7]
        assert queries.token_note.notna().tolist() == [False, True, True, False, False]
        assert (ratio["value"], ratio["left_out"]) == (pytest.approx(queries.joules[[0, 4]].sum() / 12), 3)
        assert own.summary["totals"]["output_tokens"] is None and {"call_cut_off", "usage_missing"} <= codes(own)
    assert "leaves out 3 of the queries" in figures_of(results.summary)["Joules per output token"]


@pytest.mark.parametrize(
    ("first", "tokens"), [(fail(503, "busy", retry_after=0), 5), (Raw(chunks=[chunk({"content": "Half"})]), None)]
)
def test_a_retry_mends_a_refusal_but_not_a_broken_stream(run, server, first, tokens):
    server.script = [first, say("1")]
    summary = run(agent="simple", max_queries=1, stream=True, energy_scope="client").summary
    assert (summary["statuses"]["ok"], summary["totals"]["output_tokens"]) == (1, tokens)


@pytest.mark.parametrize(
    ("error", "cut_off"),
    [
        ("Cannot reach the model server at http://h/v1/: [Errno 111] Connection refused", False),
        ("Cannot reach the model server: Cannot connect to host h:1 ssl:default", False),
        ("Cannot reach the model server at http://h/v1/: Server disconnected without sending a response.", True),
        ("Cannot reach the model server at http://h/v1/: [Errno 104] Connection reset by peer", True),
        ("The model server answered 200: overloaded", True),
        ("The agent hung up before the reply ended.", True),
    ],
)
def test_only_a_call_that_the_server_took_is_cut_off(error, cut_off):
    assert is_cut_off({"error": error}) == cut_off


@pytest.mark.slow
def test_finished_calls_are_paid_for_and_the_dollars_are_a_lower_bound(run, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-a-test")
    server.script = late_at(2, [call("calculator", expression="1"), say("late"), say("67376")], server)
    with pytest.raises(IpwError, match="has cost at least"):
        run(model="gpt-4o", base_url=None, max_queries=2, query_timeout=0.5, max_cost=USD / 2)
    (folder,) = (tmp_path / "results").iterdir()
    with pytest.raises(IpwError, match="has cost at least"):
        ipw.resume(folder)
    results = ipw.resume(folder, max_cost=1)
    summary = results.summary
    assert (summary["totals"]["cost_usd"], summary["cost_is_lower_bound"]) == (pytest.approx(2 * USD), True)
    assert summary["totals"]["provider_joules_low"] is None and "cost_lower_bound" in codes(results)
    assert (summary["usd_per_query"]["value"], summary["usd_per_query"]["high"]) == (pytest.approx(USD), None)
    assert figures_of(summary)["Dollars per query"] == "at least $0.0000750 (a lower bound); at least $0.000150 in all"
    assert "Dollars (at least)" in (folder / "report.html").read_text()
    compared = ipw.compare([results, results], by="dollars")
    for shown in (ranking_table(compared).rows, compared.notes, compared.pairs[0]["sentences"]):
        assert "lower bound" in json.dumps(shown)


def test_a_query_whose_only_call_was_cut_off_did_not_cost_nothing():
    events = [("lm_inference_start", 0, {"span_id": 0}), ("lm_inference_end", 1, {"span_id": 0, "error": "stopped"})]
    ends = [{"cost_usd": 0.5}, {"status": "timeout", "cost_usd": 0.0, "events": events}]
    results = ipw.load(recorded([100, 100], [True, False], end=ends.__getitem__))
    assert results.queries.cost_usd.isna().tolist() == [False, True]
    assert (results.summary["usd_per_correct"]["value"], results.summary["usd_per_correct"]["lower_bound"]) == (
        0.5,
        True,
    )


def blind(question):
    return "1"


def proxied(question, base_url, api_key):
    body = {"messages": [{"role": "user", "content": question}]}
    httpx.post(f"{base_url}/chat/completions", json=body, headers={"Authorization": f"Bearer {api_key}"})
    return "1"


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "unknown"), [(blind, ["lm_joules", "tool_joules"]), (proxied, ["tool_joules"])])
def test_calls_that_cannot_be_seen_have_unknown_joules(run, agent, unknown, tmp_path):
    path = run(agent=agent, max_queries=2).path
    for results in map(ipw.load, (path, write_shareable(RunFolder(path), tmp_path / "copy", "machine").path)):
        queries, summary = results.queries, results.summary
        parts = queries[["lm_joules", "tool_joules", "overhead_joules"]]
        assert parts.columns[parts.isna().all()].tolist() == unknown and queries.energy_note.notna().all()
        assert parts.sum(axis=1).tolist() == pytest.approx(queries.joules.tolist())
        assert all(summary["totals"][name] is None and summary["energy_reasons"][name] for name in unknown)
    assert "tools 0%" not in (path / "report.html").read_text().lower().replace(":", "")


def test_a_meter_that_saw_no_call_gives_no_joules_for_calls():
    with ipw.Meter(sensors="estimate") as meter:
        pass
    assert meter.summary["lm_joules"] is meter.summary["tool_joules"] is None
    assert meter.summary["energy_reasons"]["lm_joules"]
