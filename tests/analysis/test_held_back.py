"""A run says when ipw itself kept the server from being full, and only then."""

import contextlib
import ctypes
import re
import subprocess
import sys
import threading
import time

import httpx
import pytest

import ipw
from ipw.agents import Episode
from ipw.agents.react import React
from scripts.speed import slow_server
from tests.support.server import call, observations, say


def cause(results):
    notes = results.summary["warning_records"]
    return next((note["cause"] for note in notes if note["code"] == "concurrency_not_reached"), None)


@contextlib.contextmanager
def answering_after(seconds):
    """In a process of its own, so that it does not share this one's GIL."""
    with subprocess.Popen([sys.executable, slow_server.__file__, str(seconds)], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_server_that_is_faster_than_the_harness_is_said_to_be_held_back(run):
    with answering_after(0.02) as address:
        results = run(agent="simple", base_url=f"{address}/v1", concurrency=128, max_queries=500)
        held = httpx.get(f"{address}/held", trust_env=False).json()
    asked, reached = map(float, re.findall(r"\d[\d.]*", cause(results))[:2])
    assert asked == 128 and held / 2 < reached < min(held * 3, 64)
    assert cause(ipw.load(results.path)) == cause(results)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells when a reply came in")
def test_a_wait_for_the_gil_is_no_part_of_the_round_trip():
    with answering_after(1) as address:
        agent, episode = React("m", base_url=address), Episode()
        asking = threading.Thread(target=agent._run, args=[episode, "Hi", None, {}])
        asking.start()
        while httpx.get(f"{address}/calls", trust_env=False, verify=False).json() == 0:
            time.sleep(0.01)
        # This call keeps the GIL.
        ctypes.PyDLL(None).sleep(3)
        asking.join()
    start, end = episode.recorder.get_events()
    assert 0.95 < end.metadata["round_trip_seconds"] < end.timestamp - start.timestamp - 0.5


@pytest.mark.slow
def test_ramps_tails_and_empty_slots_are_not_the_harness(run, server):
    server.script = lambda request: [time.sleep(0.2), say("7")][1]
    assert not cause(run(agent="simple", concurrency=64, max_queries=20, repeats=5))


@pytest.mark.slow
def test_slow_tools_are_not_the_harness(run, server):
    def wait() -> str:
        """Take a while."""
        time.sleep(0.8)
        return "done"

    server.script = lambda request: say("7") if observations(request) else call("wait")
    assert not cause(run(agent=React("scripted", [wait], base_url=server.url), concurrency=12, max_queries=48))


@pytest.mark.slow
def test_a_server_that_queues_is_not_the_harness(run, server):
    one_at_a_time = threading.Lock()

    def script(request):
        with one_at_a_time:
            time.sleep(0.06)
        return say("7")

    server.script = script
    assert not cause(run(agent="simple", concurrency=16, max_queries=50))
