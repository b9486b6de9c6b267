"""A run against the simulated inference server with its true joules, made without waiting."""

import heapq
import itertools
from dataclasses import replace

import numpy as np

from tests.support.engine import Call, Engine, Machine, sizes, true_query_joules
from tests.support.readings import EPOCH, Drawn, work


class Served(Drawn):
    """`known` is what the client learns of each call beside its tokens: `server`, `stream` or `fitted` for nothing.

    `metadata` is that of each span. `other_watts(share)` is what another program draws, that far through the run.
    Every reply is `late` by so many seconds more.
    """

    def __init__(self, seed, kind="queue", known="server", concurrency=8, queries=150, rough=True, **options):
        rng = np.random.default_rng(seed)
        self._late = options.pop("late", 0)
        other_watts, plan = options.pop("other_watts", None), options.pop("sizes", sizes)
        self.machine = machine = replace(Machine.drawn(rng, kind), **options)
        self.engine, self._rough, self._known = Engine(machine), rough, known
        self.calls, self.metadata, self._spans, self._queries = [], [], [], []
        questions = iter([plan(rng) for _ in range(queries)])
        self._serve([self._client(rng, questions, 1 + 0.002 * place) for place in range(concurrency)])

        steps = self.engine.steps
        borders = np.array([(step.start, step.start + step.seconds) for step in steps]).ravel()
        borders = np.r_[np.maximum.accumulate(borders), max(end for _, end in self._queries)]
        levels = np.c_[[step.watts for step in steps], np.full(len(steps), machine.idle_watts)].ravel()
        levels += other_watts(borders[:-1] / borders[-1]) if other_watts else 0
        super().__init__(rng, borders, levels, machine.idle_watts, rough * rng.uniform(0.01, 0.04), rough)

        def joules_in(start, seconds):
            return self.joules_at(start + seconds) - self.joules_at(start)

        spans = np.array(self._spans, float)
        self.query_truth = true_query_joules(self.engine, self.calls, work(self._queries, spans), joules_in)
        self.span_truth = joules_in(spans[:, 1], spans[:, 2] - spans[:, 1])
        self.work = self.work_with(self.metadata)

    def work_with(self, metadata):
        """The run as it would be recorded with other `metadata`."""
        return work(np.add(self._queries, EPOCH), np.add(self._spans, [0, EPOCH, EPOCH, 0, 0]), metadata)

    def readings(self):
        """Through a counter of 100 ms, which if rough is also late."""
        return self.read(0.1, self._rough * self.rng.uniform(0.02, 0.1))

    def _client(self, rng, questions, now):
        """Yields each call that it makes, and goes on when that has ended."""
        for question in questions:
            query, times = len(self._queries), [now, now]
            self._queries.append(times)
            for turn, (prompt, output, *cached) in enumerate(question):
                if turn:
                    self._span(query, now + 0.0005, now := now + 0.0005 + 0.02 * rng.lognormal(0, 0.5), {})
                there, back, first_back = 0.001 + rng.exponential(0.002, 3) + [0, self._late, self._late]
                appetite, start = rng.uniform(0.8, 1.2) if self._rough else 1, now + 0.001
                yield (call := Call(prompt, output, sum(cached), appetite, start + there))
                facts = {"input_tokens": prompt, "output_tokens": output} | (
                    {"cached_tokens": cached[0]} if cached else {}
                )
                if self._known == "server":
                    facts |= {"prefill_seconds": call.first - call.started, "decode_seconds": call.last - call.first}
                elif self._known == "stream":
                    facts["first_token_seconds"] = min(call.first + first_back, call.last + back) - start
                self._span(query, start, now := call.last + back + 0.0005, facts)
                self.calls.append(call)
            times[1] = now = now + 0.001

    def _span(self, query, start, end, metadata):
        self._spans.append((query, start, end, bool(metadata), -1))
        self.metadata.append(metadata)

    def _serve(self, clients):
        engine, coming, owner, order, now = self.engine, [], {}, itertools.count(), 0.0

        def ask(client):
            if call := next(client, None):
                owner[call] = client
                heapq.heappush(coming, (call.arrived, next(order), call))

        for client in clients:
            ask(client)
        while owner:
            while coming and coming[0][0] <= now:
                engine.waiting.append(heapq.heappop(coming)[2])
            if not (step := engine.plan(now)):
                now = coming[0][0]
                continue
            for call in engine.finish(step, now := now + step.seconds):
                if call.last == now:
                    ask(owner.pop(call))
