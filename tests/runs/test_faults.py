"""What the server, the machine or the meter did wrong is never charged to the model."""

import contextlib
import json
import os
import signal
import sys
import threading
import time

import pytest

import ipw
from ipw.errors import IpwError, UsageError
from ipw.report._methods import methods_of
from ipw.runs import _drain
from tests.models.test_refusals import through_the_proxy
from tests.support.meter import Meter
from tests.support.night import BUSY_WATTS, Night, questions
from tests.support.processes import Background, wait_until
from tests.support.server import Raw, say


@pytest.fixture
def night():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(contextlib.closing(Night(*arguments, **options)))


@pytest.fixture
def settings(tmp_path):
    def of(server, count=10, **more):
        own = {"model": "m", "base_url": server.url, "agent": "simple", "max_retries": 0, "idle_seconds": 0}
        return own | {"sensors": "estimate", "dataset": questions(tmp_path / "q.csv", count)} | more

    return of


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def codes(results):
    return {warning["code"] for warning in results.summary["warning_records"]}


def only_run(tmp_path):
    (folder,) = (tmp_path / "results").iterdir()
    return folder


def apologising(question, base_url, api_key):
    with contextlib.suppress(KeyError):
        return through_the_proxy(question, base_url, api_key)
    return "Sorry."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "first", "more"),
    [
        *[(status, 3, {}) for status in (502, 401, 404, 429, 500, 400)],
        (502, 9, {}),
        (502, 3, {"concurrency": 4}),
        (502, 3, {"agent": through_the_proxy}),
        (404, 3, {"agent": apologising}),
    ],
)
def test_an_outage_stops_the_run_and_a_plain_resume_asks_those_again(night, settings, tmp_path, status, first, more):
    server = night()
    server.on[first] = lambda: server.go_down(status)
    with pytest.raises(IpwError, match=f"no longer serves.*{status}") as raised:
        ipw.run(**settings(server, **more))
    stopped = ipw.load(folder := only_run(tmp_path))
    assert not isinstance(raised.value, UsageError) and raised.value.__notes__[0].endswith(folder.name)
    assert set(stopped.queries.status) <= {"ok"} and not stopped.summary["finished"]

    server.come_back()
    results = ipw.resume(folder)
    assert (results.summary["correct"], results.summary["queries"], results.summary["replaced"]) == (8, 10, None)
    assert sorted(server.asked) == list(range(10)) and "server_interrupted" in codes(results)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["simple", through_the_proxy])
def test_a_login_page_in_place_of_the_server_stops_the_run(night, settings, agent):
    server = night()
    server.on[1] = lambda: setattr(server, "script", [Raw("<html>Sign in</html>")])
    with pytest.raises(IpwError, match="not JSON"):
        ipw.run(**settings(server, agent=agent))


@pytest.mark.slow
@pytest.mark.parametrize(
    "reply",
    [say("", finish="abort"), say("", finish="error"), Raw({}), Raw({"error": {"message": "No worker"}})],
    ids=["abort", "error", "empty", "error body"],
)
def test_an_outage_behind_status_200_stops_the_run(night, settings, tmp_path, reply):
    server = night()
    server.on[1] = lambda: setattr(server, "script", [reply])
    with pytest.raises(IpwError, match="no longer serves"):
        ipw.run(**settings(server))
    assert ipw.load(only_run(tmp_path)).queries.status.tolist() == ["ok", "ok"]


def test_a_server_that_answers_a_ping_and_fails_every_query_stops_the_run(night, settings, main):
    server = night()
    server.fails = dict.fromkeys(range(2, 30), 502)
    ended = main("run", *flags(settings(server, 30)), "--json")
    assert ended.returncode == 1 and "fails every query" in ended.stderr and json.loads(ended.stdout)["queries"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(("status", "tries"), [(400, 1), (500, 1), (504, 3)])
@pytest.mark.parametrize("place", [1, 3])
def test_a_question_that_a_sound_server_always_fails_is_wrong(night, settings, status, tries, place):
    server = night()
    server.fails[place] = status
    results = ipw.run(**settings(server, 4))
    assert results.queries.correct.tolist() == [n != place for n in range(4)] and server.asked.count(place) == tries
    assert ("server_failed" in codes(results)) == (status == 504)
    server.fails.clear()
    assert ipw.resume(results.path).summary["correct"] == 3 + (status == 504)


def test_many_prompts_that_are_too_long_stop_nothing(night, settings):
    server = night()
    server.fails = dict.fromkeys(range(1, 14), 400)
    assert ipw.run(**settings(server, 15)).summary["statuses"]["error"] == 13 and server.asked == list(range(15))


@pytest.mark.parametrize("retries", [0, 2])
def test_a_short_outage_costs_no_answer_and_no_row_pays_for_the_wait(night, settings, retries):
    server = night()
    server.on[2], server.on[3] = lambda: server.go_down(502, 0.4), server.come_back
    results = ipw.run(**settings(server, 5, max_retries=retries))
    assert results.summary["correct"] == 4 and set(results.queries.lm_calls) == {1}


@pytest.mark.slow
def test_a_restart_is_waited_out_between_two_recordings(night, settings, caplog):
    server = night()
    server.on[2] = lambda: server.go_down(502, 1.5)
    results = ipw.run(**settings(server, wait_for_server=60))
    assert results.summary["correct"] == 8 and "Waiting for the server" in caplog.text
    assert [own["recording"] for own in results.summary["sensors"]] == [0, 1]


@pytest.mark.slow
def test_a_server_that_comes_back_with_another_model_is_refused(night, settings):
    def restart():
        server.go_down(502, 0.5)
        server.pages["/v1/models"] = {"data": [{"id": "m", "root": "another"}]}

    (server := night()).on[2] = restart
    with pytest.raises(UsageError, match="the model changed"):
        ipw.run(**settings(server, wait_for_server=60))


@pytest.mark.slow
def test_a_model_that_is_loading_is_waited_for(night, settings, caplog):
    (server := night()).go_down(503, 1.5, "Loading model")
    results = ipw.run(**settings(server, 5))
    assert results.summary["correct"] == 4 and results.queries.attempt.max() == 4 and "Loading model" in caplog.text


@pytest.mark.parametrize("status", [400, 500])
def test_nothing_is_metered_after_a_warm_up_that_failed(night, settings, main, tmp_path, status):
    (server := night()).go_down(status)
    ended = main("run", *flags(settings(server)))
    assert ended.returncode == 1 and "warm-up call failed" in ended.stderr and not (tmp_path / "results").exists()


@pytest.mark.slow
@pytest.mark.parametrize("shown_by", ["the queue", "the gauge", "the power"])
def test_a_call_that_the_server_goes_on_with_is_drained_and_paid_for(night, settings, simulated_gpu, shown_by):
    server = night(simulated_gpu(), seconds=0.2, slots=1 if shown_by == "the queue" else 4)
    server.long[1] = 4
    if shown_by == "the gauge":
        server.publish_gauge()
    own = settings(server, 4, sensors="nvml", query_timeout=1.5, idle_seconds=(shown_by == "the power" and 1) or 0)
    rows = ipw.run(**own).queries
    assert rows.status.tolist() == ["ok", "timeout", "ok", "ok"]
    assert rows["flags"].fillna("").tolist() == ["", "drained", "", ""]
    assert rows.joules[1] == pytest.approx(4 * BUSY_WATTS, rel=0.07) and rows.lm_joules[1] > 0.9 * rows.joules[1]


@pytest.mark.slow
def test_queries_beside_a_call_that_may_go_on_are_flagged(night, settings):
    server = night(seconds=0.25, slots=4)
    server.long[0] = 2
    rows = ipw.run(**settings(server, 8, concurrency=2, query_timeout=1.1)).queries
    assert rows.status.tolist().count("timeout") == 1 and rows["flags"].str.contains("overlaps_stray_work").any()


@pytest.mark.slow
def test_a_server_that_hangs_is_no_timeout_of_the_model(night, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(_drain, "_MOST_WAIT_SECONDS", 0.3)
    server = night()
    server.long[1] = 3
    with pytest.raises(IpwError, match="does not answer"):
        ipw.run(**settings(server, 3, query_timeout=0.7))
    server.long.clear()
    assert ipw.resume(only_run(tmp_path)).summary["correct"] == 3


def as_vllm(server):
    """It is known to stop at a hang-up, so a batch is not emptied for a timeout."""
    server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": "vllm"}]}
    return server


@pytest.mark.slow
def test_nor_is_one_that_hangs_under_a_batch(night, settings, tmp_path, monkeypatch):
    def hang():
        serve = server.script
        server.script = lambda request: mended.wait() and serve(request)

    monkeypatch.setattr(_drain, "_MOST_WAIT_SECONDS", 0.3)
    server, mended = as_vllm(night(slots=8)), threading.Event()
    server.on[2] = hang
    with pytest.raises(IpwError, match="does not answer"):
        ipw.run(**settings(server, 40, concurrency=6, query_timeout=1))
    mended.set()
    assert set(ipw.load(folder := only_run(tmp_path)).queries.status) <= {"ok"}
    assert len((folder / "journal.jsonl").read_text().splitlines()) < 2 * 40


@pytest.mark.slow
def test_timeouts_in_a_batch_that_is_being_served_are_the_models_and_do_not_empty_it(night, settings):
    server = as_vllm(night(seconds=0.3, slots=99))
    server.long = dict.fromkeys(range(1, 7), 30)
    results = ipw.run(**settings(server, 16, concurrency=7, query_timeout=1.5))
    assert results.queries.status.tolist() == ["ok"] + ["timeout"] * 6 + ["ok"] * 9
    assert sorted(server.asked) == list(range(16)) and "server_interrupted" not in codes(results)


@pytest.mark.slow
def test_a_timeout_whose_drain_is_interrupted_is_asked_again(night, settings, tmp_path):
    def interrupt_the_ping():
        server.on[None] = lambda: os.kill(os.getpid(), signal.SIGINT)

    server = night()
    server.long[1], server.on[1] = 2, interrupt_the_ping
    with pytest.raises(KeyboardInterrupt):
        ipw.run(**settings(server, 3, query_timeout=1))
    assert ipw.load(only_run(tmp_path)).queries.status.tolist() == ["ok"]


@pytest.mark.slow
@pytest.mark.parametrize("limit", [{}, {"query_timeout": 1.2}])
def test_a_query_that_was_suspended_is_asked_again(night, settings, tmp_path, limit):
    def suspend():
        run.process.send_signal(signal.SIGSTOP)
        threading.Timer(1.5, run.process.send_signal, [signal.SIGCONT]).start()

    (server := night()).on[1] = suspend
    with Background("run", *flags(settings(server, 3, **limit))) as run:
        ended = run.finish()
    results = ipw.load(only_run(tmp_path))
    assert ended.returncode == 0 and "stood still" in ended.stderr and "run_suspended" in codes(results)
    assert server.asked == [0, 1, 1, 2] and results.queries.correct.all() and results.queries.seconds.max() < 1.2


@pytest.mark.slow
def test_a_short_part_of_a_run_is_shared_out_by_the_queue_that_the_whole_run_shows(night, settings, simulated_gpu):
    server = night(simulated_gpu(), seconds=0.5)
    first = ipw.run(**settings(server, 14, sensors="nvml", concurrency=3, max_queries=3))
    joules = ipw.resume(first.path, max_queries=14).queries.joules
    # In equal shares the first three would be 33, 83 and 183 J.
    assert joules.tolist() == pytest.approx([BUSY_WATTS * 0.5] * 14, rel=0.2)


@pytest.mark.slow
def test_a_sleep_is_seen_though_only_the_wall_clock_went_on(night, settings, monkeypatch):
    wall, server = time.time, night()
    server.on[1] = lambda: monkeypatch.setattr(time, "time", lambda: wall() + 600)
    assert "run_suspended" in codes(ipw.run(**settings(server, 3, idle_seconds=1))) and server.asked == [0, 1, 1, 2]


@pytest.mark.slow
def test_an_agent_that_holds_the_gil_was_not_suspended(run):
    def greedy(question):
        before = sys.getswitchinterval()
        sys.setswitchinterval(60)
        time.sleep(0.2)
        start = time.monotonic()
        while time.monotonic() - start < 1.2:
            pass
        sys.setswitchinterval(before)
        return "1"

    assert run(agent=greedy, max_queries=1).queries.attempt.tolist() == [0]


@pytest.mark.slow
def test_replaced_attempts_are_told_everywhere_with_the_first_figures(night, settings, main):
    server = night(slots=4)
    server.long[1] = 1
    first = ipw.run(**settings(server, 3, query_timeout=0.6))
    server.long.clear()
    assert "retry-errors" not in " ".join(first.summary["warnings"])
    assert ipw.resume(first.path).summary == first.summary

    shown = main("resume", first.path, "--retry-errors").stdout
    summary = ipw.load(first.path).summary
    assert summary["correct"] == 3 and summary["replaced"]["attempts"] == 1
    for name in ("accuracy", "joules_per_correct"):
        assert summary["replaced"][name] == pytest.approx(first.summary[name])
    main("export", first.path, "--format", "share", "--output", "shared")
    texts = [shown, (first.path / "report.html").read_text(), main("report", "shared").stdout]
    texts += [main("compare", first.path, "shared").stdout, methods_of(ipw.load(first.path))]
    for text in (" ".join(text.split()) for text in texts):
        assert "1 failed attempt was replaced" in text and "On first attempts, accuracy was 67%" in text


@pytest.mark.slow
def test_rows_that_a_restarted_meter_missed_are_asked_again(night, settings, simulated_gpu):
    server = night(simulated_gpu(), seconds=0.3)
    meters = [Meter("--sensors", "nvml", host="far", env=os.environ)]

    def restart():
        meters[0].close()
        meters.append(Meter("--sensors", "nvml", host="far", port=meters[0].port))

    server.on[3] = threading.Thread(target=restart).start
    server.on[8] = lambda: wait_until(lambda: meters[1:])
    try:
        first = ipw.run(**settings(server, 12, meter=meters[0].url, sensors="none"))
        assert first.queries.joules.isna().any() and "ipw resume" in " ".join(first.summary["warnings"])
        results = ipw.resume(first.path)
    finally:
        meters[-1].close()
    assert results.queries.joules.notna().all() and results.summary["joules_per_correct"]["value"]
    assert len(server.asked) == 12 + first.queries.joules.isna().sum() and results.summary["replaced"] is None
