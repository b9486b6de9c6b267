"""Tell `ipw record` of Inspect AI's samples. Outside it, no hook is registered.

A copy of this file runs in Inspect's own environment, so it imports nothing of ipw. Its times are `perf_counter`'s.
"""

import contextvars
import importlib.util
import json
import math
import os
import time
import uuid
from pathlib import Path
from typing import Any

from inspect_ai.hooks import Hooks, hooks
from inspect_ai.scorer import value_to_float

_FILE, _COPY = os.environ.get("IPW_RECORD_SAMPLES"), "ipw_inspect_hook"
_KEPT_CHARACTERS = 20_000


class _Sample:
    def __init__(self) -> None:
        self.key = f"sample-{uuid.uuid4().hex}"
        self.scoring_since: float | None = None


_current: contextvars.ContextVar[_Sample | None] = contextvars.ContextVar("ipw_sample", default=None)


class Recording(Hooks):  # type: ignore[misc]
    """Marks each sample's model calls with a header, until its scoring begins."""

    def __init__(self) -> None:
        self._tasks: dict[str, str] = {}
        self._samples: dict[str, _Sample] = {}

    async def on_task_start(self, data: Any) -> None:
        self._tasks[data.eval_id] = data.spec.task

    async def on_sample_start(self, data: Any) -> None:
        self._samples[data.sample_id] = sample = _Sample()
        _current.set(sample)
        place = {
            "task": self._tasks.get(data.eval_id, ""),
            "id": str(data.summary.id),
            "repeat": data.summary.epoch - 1,
        }
        _tell({"type": "sample", "key": sample.key, "unix": time.perf_counter(), **place})

    async def on_sample_attempt_start(self, data: Any) -> None:
        if sample := self._samples.get(data.sample_id):
            sample.scoring_since = None
            _current.set(sample)

    async def on_before_model_generate(self, data: Any) -> None:
        # Inspect makes a new config for each call.
        if (sample := _current.get()) and sample.scoring_since is None:
            data.config.extra_headers = {**(data.config.extra_headers or {}), "X-IPW-Query": sample.key}

    async def on_sample_scoring(self, data: Any) -> None:
        if sample := self._samples.get(data.sample_id):
            sample.scoring_since = time.perf_counter()

    async def on_sample_end(self, data: Any) -> None:
        if own := self._samples.pop(data.sample_id, None):
            _tell(_result(own.key, own.scoring_since or time.perf_counter(), data.sample))


def _result(key: str, end: float, sample: Any) -> dict[str, object]:
    ahead, as_number = time.time() - time.perf_counter(), value_to_float()
    scores, answers = {}, {}
    for scorer, score in (sample.scores or {}).items():
        values = score.value if isinstance(score.value, dict) else {None: score.value}
        for part, value in values.items():
            if isinstance(value, str | int | float) and math.isfinite(number := as_number(value)):
                name = scorer if part is None else f"{scorer}.{part}"
                scores[name], answers[name] = number, score.answer
    tools = [
        {
            "name": event.function,
            "start_unix": event.timestamp.timestamp() - ahead,
            "end_unix": event.completed.timestamp() - ahead,
            "input": event.arguments,
            "observation": str(event.result)[:_KEPT_CHARACTERS],
            "error": event.error and event.error.message,
        }
        for event in sample.events
        if event.event == "tool" and event.completed and event.timestamp.timestamp() - ahead < end
    ]
    asked = [sample.input] if isinstance(sample.input, str) else [m.text for m in sample.input if m.role == "user"]
    error = sample.error and sample.error.message
    return {
        "type": "result",
        "key": key,
        "unix": end,
        "question": "\n".join(asked),
        "expected": (sample.target if isinstance(sample.target, str) else " | ".join(sample.target)) or None,
        "reply": sample.output.completion,
        "error": error,
        "limit": sample.limit and sample.limit.type,
        "cancelled": bool(error) and error.startswith(("CancelledError", "Cancelled")),
        "scores": scores,
        "answers": answers,
        "tools": tools,
    }


def _tell(line: dict[str, object]) -> None:
    with Path(str(_FILE)).open("ab", buffering=0) as file:
        file.write(json.dumps(line, default=str).encode() + b"\n")


# Where ipw is installed beside Inspect, both this file and its copy are loaded.
if _FILE and (__name__ == _COPY or not importlib.util.find_spec(_COPY)):
    hooks(name="ipw", description="Tells ipw record of each sample.")(Recording)
