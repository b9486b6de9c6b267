"""A server that has a bad night. It draws a simulated GPU's power while it works, and never notices a hang-up."""

import threading
import time

from tests.support.server import WARM_UP, ScriptedServer, fail, question_of, say

IDLE_WATTS, BUSY_WATTS = 60, 200


def questions(path, count):
    """`night` answers these rightly, but for every fifth."""
    path.write_text("question,answer\n" + "".join(f"Say {n},{n + (n % 5 == 4)}\n" for n in range(count)))
    return str(path)


class Night(ScriptedServer):
    """Question n takes `long.get(n, seconds)`, and gets `fails[n]`. `on[n]` is called once, as it is first asked."""

    def __init__(self, gpu=None, seconds=0.0, slots=1, port=0):
        super().__init__(self._serve, port)
        self.warm_up, self.seconds, self.long, self.fails, self.on, self.asked = None, seconds, {}, {}, {}, []
        self._gpu, self._slots, self._lock, self._busy = gpu, threading.Semaphore(slots), threading.Lock(), 0
        self._down, self._down_until = None, 0
        self._draw(0)

    def go_down(self, status, seconds=1e9, message="Bad night"):
        self._down, self._down_until = fail(status, message), time.monotonic() + seconds

    def come_back(self):
        self._down_until = 0

    def publish_gauge(self):
        self.pages["/metrics"] = f'vllm:num_requests_running{{model="m"}} {self._busy}.0\n'

    def _serve(self, request):
        number = None if question_of(request) == WARM_UP else int(question_of(request).split()[1])
        self.on.pop(number, lambda: None)()
        if time.monotonic() < self._down_until:
            return self._down
        self.asked += [] if number is None else [number]
        if number in self.fails:
            return fail(self.fails[number], "Not this one")
        with self._slots:
            self._draw(1)
            time.sleep(self.long.get(number, self.seconds))
            self._draw(-1)
        return say(f"FINAL ANSWER: {number}")

    def _draw(self, change):
        with self._lock:
            self._busy += change
            if self._gpu:
                self._gpu.set_watts(BUSY_WATTS if self._busy else IDLE_WATTS)
            if "/metrics" in self.pages:
                self.publish_gauge()
