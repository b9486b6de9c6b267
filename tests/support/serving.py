"""The simulated inference server on loopback, in real time. It sets the watts of a simulated GPU as it works."""

import json
import queue
import threading
import time

import numpy as np

from ipw.telemetry._clock import now
from tests.support.engine import Call, Engine
from tests.support.server import Raw, ScriptedServer, chunk, say

_COUNTERS = {
    "llama.cpp": ("llamacpp:prompt_tokens_total", "llamacpp:tokens_predicted_total"),
    "vllm": ("vllm:prompt_tokens_total", "vllm:generation_tokens_total"),
    "sglang": ("sglang:prompt_tokens_total", "sglang:generation_tokens_total"),
}


def by_words(request):
    """A script for which a word is a token, and which writes until the cap."""
    words = sum(len(str(message.get("content")).split()) for message in request["messages"])
    cap = request.get("max_tokens") or request.get("max_completion_tokens") or 16
    return say("word " * cap, usage=(words, cap), finish="length")


class SimulatedServer(ScriptedServer):
    """The usage in each reply of `script` says how much work the call is.

    `software` is llama.cpp, vllm or sglang, whose timings and /metrics it then gives, or None for neither.
    `served` holds each request with its `Call`, in the order of their arrival.
    """

    def __init__(self, machine, gpu, script=by_words, software="llama.cpp", rough=False, seed=0):
        super().__init__(script)
        self.engine, self.served, self.software = Engine(machine), [], software
        self._gpu, self._rough, self._rng = gpu, rough, np.random.default_rng(seed)
        self._changed, self._tokens, self._closed = threading.Condition(), {}, False
        self._watts, self._other_watts, self._read, self._written = machine.idle_watts, 0, 0, 0
        self.pages["/v1/models"] = {"data": [{"id": "scripted", "object": "model", "owned_by": software}]}
        if software == "llama.cpp":
            self.pages["/props"] = {"build_info": "simulated", "model_path": "scripted", "total_slots": machine.slots}
        self._publish()
        self.add_watts(0)
        threading.Thread(target=self._work, daemon=True).start()

    def add_watts(self, watts):
        """Another program on the same GPU draws this much from now on."""
        with self._changed:
            self._other_watts = watts
            self._gpu.set_watts(self._watts + watts)

    def reply_to(self, request, path, headers):
        body = super().reply_to(request, path, headers)
        if isinstance(body, Raw):
            return body
        usage = body["usage"]
        cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
        with self._changed:
            appetite = self._rng.uniform(0.8, 1.2) if self._rough else 1
            call = Call(usage["prompt_tokens"], usage["completion_tokens"], cached, appetite, now())
            self._tokens[call] = queue.SimpleQueue()
            self.served.append((request, call))
            self.engine.waiting.append(call)
            self._changed.notify()
        if request.get("stream"):
            return Raw(chunks=self._stream(call, body))
        self._tokens[call].get()
        while np.isnan(call.last):
            self._tokens[call].get()
        return Raw(self._timed(body, call, request.get("return_meta_info")))

    def _stream(self, call, body):
        message = body["choices"][0]["message"]
        try:
            for _ in range(call.output - 1):
                self._tokens[call].get()
                yield chunk({"reasoning_content": "word "})
            self._tokens[call].get()
        finally:
            # A client that hangs up cancels its call.
            call.output = min(call.output, call.written + 1)
        made = [{"index": i, **own} for i, own in enumerate(message.get("tool_calls") or [])]
        yield chunk({"content": message.get("content")} | ({"tool_calls": made} if made else {}))
        yield chunk({}, body["choices"][0]["finish_reason"])
        yield self._timed(chunk({}) | {"choices": [], "usage": body["usage"]}, call, asked=False)

    def _timed(self, body, call, asked):
        body, (waited, prefill, decode) = (
            json.loads(json.dumps(body)),
            np.diff([call.arrived, call.started, call.first, call.last]).tolist(),
        )
        if self.software == "llama.cpp":
            counts = {"cache_n": call.cached, "prompt_n": call.read, "predicted_n": call.written}
            body["timings"] = counts | {"prompt_ms": 1000 * prefill, "predicted_ms": 1000 * decode}
        elif self.software == "vllm":
            names = ("queue_time_ms", "time_to_first_token_ms", "generation_time_ms")
            body["metrics"] = {name: 1000 * own for name, own in zip(names, (waited, prefill, decode), strict=True)}
        elif self.software == "sglang" and asked:
            latencies = {"prefill": prefill, "first_token": waited + prefill, "e2e": waited + prefill + decode}
            body["choices"][0]["meta_info"] = {f"{name}_latency": own for name, own in latencies.items()}
        return body

    def _work(self):
        step, start = None, now()
        while not self._closed:
            with self._changed:
                if step:
                    self._finish(step, start := now())
                while not (step := self.engine.plan(start)) and not self._closed:
                    self._draw(self.engine.machine.idle_watts)
                    self._changed.wait()
                    start = now()
                if step:
                    self._draw(step.watts)
            time.sleep(max(step.start + step.seconds - now(), 0) if step else 0)

    def _finish(self, step, end):
        wrote = self.engine.finish(step, end)
        # llama.cpp leaves cached tokens out of its count, and the others do not.
        cached = sum(call.cached for call in wrote if call.written == 1 and self.software != "llama.cpp")
        self._read, self._written = self._read + sum(step.reads.values()) + cached, self._written + len(wrote)
        self._publish()
        for call in wrote:
            self._tokens[call].put(None)

    def _draw(self, watts):
        if abs(watts / self._watts - 1) > 0.002:
            self._watts = watts
            self._gpu.set_watts(watts + self._other_watts)

    def _publish(self):
        if self.software:
            counters = zip(_COUNTERS[self.software], (self._read, self._written), strict=True)
            self.pages["/metrics"] = "".join(f"# TYPE {name} counter\n{name} {count}\n" for name, count in counters)

    def close(self):
        with self._changed:
            self._closed = True
            self._changed.notify()
        super().close()
