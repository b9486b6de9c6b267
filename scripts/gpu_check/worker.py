"""The one process that uses the GPU. Being apart, it never holds up the one that reads the sensor."""

import os
import time
import traceback
from collections.abc import Callable

from gpu_check.engine import Engine
from gpu_check.transformer import CONTEXT_TOKENS, SLOTS, Transformer, on_gpu
from ipw._child import Parent

# Enough to keep any GPU's arithmetic busy.
_LOAD = list(range(1024))
# A load lasts minutes, and must not outlive the process that asked for it.
_PARENT = os.getppid()


def serve(build: Callable[[], Transformer]) -> None:
    """Answer the parent: first with the facts, then each request for a `load` or for a number of `slots`."""
    parent = Parent()
    parent.request()
    try:
        model = build()
        _warm_up(model)
        engine = Engine(model)
        parent.reply(model.facts | {"url": engine.url, "slots": SLOTS, "context_tokens": CONTEXT_TOKENS})
        while request := parent.request():
            engine.slots = request.get("slots", engine.slots)
            parent.reply({"loaded": [_load(model, *seconds) for seconds in request.get("load", ())]})
    except Exception:
        parent.reply({"refusal": traceback.format_exc(limit=-3)})


def _warm_up(model: Transformer) -> None:
    """CUDA loads a kernel, and takes memory from the driver, when a shape first needs it."""
    for length in (CONTEXT_TOKENS * 3 // 4, len(_LOAD), 256, 32):
        model.prefill(0, list(range(length)))
    for count in range(1, SLOTS + 1):
        model.decode([0] * count, [32] * count)


def _load(model: Transformer, rest_seconds: float, seconds: float) -> tuple[float, float]:
    """Rest, and then keep the device busy. Gives when it really was, by the clock that all processes share."""
    time.sleep(rest_seconds)
    start = time.perf_counter()
    while time.perf_counter() - start < seconds and os.getppid() == _PARENT:
        model.prefill(0, _LOAD)
    return start, time.perf_counter()


if __name__ == "__main__":
    serve(on_gpu)
