"""Start the real command in the background, and find every process that it started."""

import contextlib
import os
import subprocess
import sys
import time
import uuid

import psutil


class Background:
    """`ipw ARGUMENTS`. Its descendants are known by a mark in their environment, which outlives their parent."""

    def __init__(self, *arguments, env=None, **options):
        self._mark = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [sys.executable, "-m", "ipw", *map(str, arguments)],
            env=os.environ | (env or {}) | {"IPW_TEST_MARK": self._mark},
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options},
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.family():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.communicate()

    def family(self):
        marked = psutil.process_iter(["environ", "cmdline"])
        return [process for process in marked if (process.info["environ"] or {}).get("IPW_TEST_MARK") == self._mark]

    def helper(self, words):
        """The descendant with `words` in its command line."""
        return next(process for process in self.family() if words in " ".join(process.info["cmdline"]))

    def finish(self):
        output, errors = self.process.communicate(timeout=120)
        return subprocess.CompletedProcess([], self.process.returncode, output, errors)

    def kill(self):
        """SIGKILL it alone, and return the seconds until all its descendants have gone too."""
        self.process.kill()
        self.process.wait()
        start = time.monotonic()
        wait_until(lambda: not self.family(), 20)
        return time.monotonic() - start


def wait_until(condition, seconds=90):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
