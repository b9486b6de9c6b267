"""How a simulated inference server spends its time and its joules: a queue, slots, prefill and decode."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

# Slots, whether prefill runs in chunks beside decoding, and whether a long context makes a step dearer.
KINDS = {
    "queue": (1, False, False),
    "batching": (6, False, False),
    "chunked": (6, True, False),
    "context": (6, True, True),
}


@dataclass(frozen=True)
class Machine:
    slots: int
    # The most prompt tokens in a step that also decodes; 0 if each prefill runs alone, while the rest stall.
    chunk_tokens: int
    prefill_tokens_per_second: float
    step_seconds: float
    # What each call after the first adds to a step's seconds and to its watts, as a part of them.
    growth: float
    # What each token of a decoding call's context adds to the step. That call pays for it.
    context_seconds: float
    idle_watts: float
    prefill_watts: float
    decode_watts: float

    @classmethod
    def drawn(cls, rng, kind="queue"):
        slots, chunked, context = KINDS[kind]
        step, decode = rng.uniform(0.006, 0.014), rng.uniform(180, 330)
        return cls(
            slots=slots,
            chunk_tokens=chunked * int(rng.choice([256, 512, 1024])),
            prefill_tokens_per_second=rng.uniform(5000, 12_000),
            step_seconds=step,
            growth=rng.uniform(0.02, 0.08),
            context_seconds=context * step * rng.uniform(0.3, 0.8) / 4000,
            idle_watts=rng.uniform(50, 110),
            prefill_watts=decode * rng.uniform(1.5, 2.5),
            decode_watts=decode,
        )


@dataclass(eq=False)
class Call:
    """One request. The times are of its first step, and of its first and last tokens."""

    prompt: int
    output: int
    cached: int = 0
    # The watts of its steps, as a part of the machine's.
    appetite: float = 1.0
    arrived: float = np.nan
    started: float = np.nan
    first: float = np.nan
    last: float = np.nan
    read: int = 0
    written: int = 0
    # Filled by `settle`.
    prefill_joules: float = 0.0
    decode_joules: float = 0.0

    @property
    def unread(self):
        return self.prompt - self.cached - self.read


@dataclass
class Step:
    """`reads` is the prompt tokens of each call, and `costs` its joules by the plan."""

    start: float
    seconds: float = 0.0
    reads: dict = field(default_factory=dict)
    costs: dict = field(default_factory=dict)

    @property
    def watts(self):
        return sum(self.costs.values()) / self.seconds


class Engine:
    """Has no clock: its caller says when each step begins and ends."""

    def __init__(self, machine):
        self.machine, self.waiting, self.running, self.steps = machine, deque(), [], []

    def plan(self, now):
        """The next step, or None with nothing to do."""
        machine, step = self.machine, Step(now)
        while self.waiting and len(self.running) < machine.slots:
            self.running.append(self.waiting.popleft())
        reading = [call for call in self.running if not call.written]
        room = machine.chunk_tokens or np.inf
        for call in reading if machine.chunk_tokens else reading[:1]:
            if room:
                step.reads[call] = tokens = min(call.unread, room)
                call.started, room = np.fmin(call.started, now), room - tokens
                seconds = 0.002 + tokens / machine.prefill_tokens_per_second
                step.costs[call] = seconds * machine.prefill_watts
                step.seconds += seconds
        writing = [call for call in self.running if call.written] if machine.chunk_tokens or not reading else []
        for call in writing:
            crowd = 1 + machine.growth * (len(writing) - 1)
            seconds = machine.step_seconds * crowd / len(writing) + machine.context_seconds * (
                call.prompt + call.written
            )
            step.costs[call] = seconds * machine.decode_watts * crowd
            step.seconds += seconds
        appetite = np.mean([call.appetite for call in step.costs] or 1)
        step.costs = {call: cost * appetite for call, cost in step.costs.items()}
        return step if step.costs else None

    def finish(self, step, now):
        """End `step`, and give the calls that wrote a token in it."""
        step.seconds = now - step.start
        self.steps.append(step)
        for call, tokens in step.reads.items():
            call.read += tokens
        wrote = [call for call in step.costs if not call.unread]
        for call in wrote:
            call.written, call.first = call.written + 1, np.fmin(call.first, now)
            if call.written >= call.output:
                call.last = now
                self.running.remove(call)
        return wrote

    def settle(self, joules_in):
        """Give each step's true joules, which `joules_in(starts, seconds)` tells, to the calls that caused them."""
        drawn = joules_in(*np.array([(step.start, step.seconds) for step in self.steps]).T)
        for call in {call for step in self.steps for call in step.costs}:
            call.prefill_joules = call.decode_joules = 0.0
        for step, joules in zip(self.steps, drawn.tolist(), strict=True):
            scale = joules / sum(step.costs.values())
            for call, cost in step.costs.items():
                call.prefill_joules += cost * scale * (call in step.reads)
                call.decode_joules += cost * scale * (call not in step.reads)


def sizes(rng):
    """Prompt and output tokens of the calls of one query: a long prompt, a long answer, or a short loop with tools."""
    kind, (given, written) = rng.integers(3), rng.lognormal(0, 0.4, 2)
    if kind < 2:
        return [(int([3500, 150][kind] * given), 1 + int([8, 90][kind] * written))]
    return [(int(400 * given) + 200 * turn, 1 + int(16 * written)) for turn in range(rng.integers(2, 4))]


def true_query_joules(engine, calls, work, joules_in):
    """Each query's own calls, and its part of the time in which the server did nothing.

    That time goes equally to the open model calls, else to the open queries. `calls` match the model spans of `work`.
    """
    engine.settle(joules_in)
    start, end = np.array([(step.start, step.start + step.seconds) for step in engine.steps]).T
    lm_start, lm_end, query = (own[work.span_is_lm] for own in (work.span_start, work.span_end, work.span_query))
    borders = np.unique(np.r_[start, end, lm_start, lm_end, work.query_start, work.query_end])
    middle = borders[:-1] + np.diff(borders) / 2
    idle = np.searchsorted(start, middle) == np.searchsorted(end, middle)
    truth = np.bincount(query, [call.prefill_joules + call.decode_joules for call in calls], len(work.query_start))
    for unix, joules in zip(middle[idle], joules_in(borders[:-1][idle], np.diff(borders)[idle]), strict=True):
        payers = query[(lm_start < unix) & (unix < lm_end)]
        payers = payers if len(payers) else np.flatnonzero((work.query_start < unix) & (unix < work.query_end))
        np.add.at(truth, payers, joules / max(len(payers), 1))
    return truth
