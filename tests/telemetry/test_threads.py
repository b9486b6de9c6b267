"""Devices that share a thread."""

import threading
import time

import pytest

from ipw.telemetry._threads import PollingThread
from tests.support.processes import wait_until


class Member:
    def __init__(self, read):
        self.earliest = self.due = 0
        self.done, self.threads, self._read = False, [], read

    def poll(self):
        self.threads.append(threading.current_thread())
        self._read()
        self.earliest = self.due = time.perf_counter() + 0.005


@pytest.mark.parametrize("seconds", [0.01, 1000])
def test_a_device_that_is_slow_or_hangs_loses_its_place_in_the_thread(seconds):
    over, errors = threading.Event(), []
    members = slow, quick = Member(lambda: over.wait(seconds)), Member(lambda: None)
    threads = [PollingThread(members, errors.append)]

    def apart():
        threads.append(threads[-1].relieved())
        return quick.threads and quick.threads[-1] is not slow.threads[-1]

    wait_until(apart)
    wait_until(lambda: len(quick.threads) > 20)
    slow.done = quick.done = True
    over.set()
    assert not errors
