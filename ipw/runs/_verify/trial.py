"""Record blocks of calls with rests between them, through the sampler that a run uses."""

import logging
import queue
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ipw._records.sensors import SensorFacts
from ipw._settings.energy import EnergySettings
from ipw.energy import counted, is_slow
from ipw.errors import IpwError
from ipw.runs._recorder import Recorder
from ipw.runs._verify.calls import ANSWER_OVER_PROMPT, Call, Kind, Server
from ipw.telemetry import KINDS, Sampler, find_readers, now, offered_by

# In order: each block's kinds of call, and whether several go at a time. A mix lasts twice as long as the others.
BLOCKS: dict[str, tuple[tuple[Kind, ...], bool]] = {
    "prompts": (("prompt",), False),
    "mix": (("prompt", "answer"), False),
    "answers": (("answer",), False),
    "prompts together": (("prompt",), True),
    "mix together": (("prompt", "answer"), True),
    "answers together": (("answer",), True),
    "prompts again": (("prompt",), False),
}
_SHORTEST_PROMPT_SECONDS, _LONGEST_PROMPT_SECONDS = 0.1, 0.5
# Of each kind in a block, however slow the model.
_LEAST_CALLS = 3
# A block or a rest must outlast several ticks of a late counter, or a power reading's average.
_LEAST_SECONDS, _LEAST_TICKS, _POWER_SECONDS = 0.6, 6, 3.0

_log = logging.getLogger("ipw")


@dataclass(frozen=True, slots=True)
class Trial:
    """What was done. A rest of `rest_seconds` comes before and after every block."""

    concurrency: int
    rest_seconds: float
    blocks: dict[str, list[Call]]
    # By device's id: the time and the counter's joules, read once in each rest and not by the sampler.
    reads: dict[str, list[tuple[float, float]]]
    sensors: SensorFacts


def record(
    server: Server, sampler: Sampler, settings: EnergySettings, path: Path, *, concurrency: int, seconds: float
) -> Trial:
    """Call the server for about `seconds`, while `sampler` appends to `path`. A rest lasts `idle_seconds` at least."""
    floors = [
        _POWER_SECONDS if d.source == "power" and not is_slow(d) else _LEAST_TICKS * (d.tick_seconds or 0)
        for d in counted(sampler.devices)
    ]
    least = max([_LEAST_SECONDS, *floors])
    trial = Trial(concurrency, max(settings.idle_seconds, least), {}, {}, sampler.facts)
    measured = {d.id for d in sampler.devices if d.source != "estimate" and not d.meter and d.sensor not in KINDS}
    found = find_readers(settings.sensors, offered_by(settings))[0] if measured else []
    channels = [own for own in found if own.device.id in measured]

    def rest() -> None:
        time.sleep(0.6 * trial.rest_seconds)
        for channel in channels:
            if (joules := channel.read("joules")) is not None:
                trial.reads.setdefault(channel.device.id, []).append((now(), joules))
        time.sleep(0.4 * trial.rest_seconds)
        if failure := sampler.failure():
            raise IpwError(failure)

    planned = {name: own for name, own in BLOCKS.items() if concurrency > 1 or not own[1]}
    # The calls that find the sizes take about one more part.
    parts = 1 + sum(len(kinds) for kinds, _ in planned.values())
    part = max((seconds - (len(planned) + 1) * trial.rest_seconds) / parts, least)
    # Even in a queue, a round of long answers is to last little more than a part.
    unit = part / ANSWER_OVER_PROMPT / max(0.75 * concurrency, _LEAST_CALLS)
    unit = min(max(unit, _SHORTEST_PROMPT_SECONDS), _LONGEST_PROMPT_SECONDS)

    def turn(kinds: tuple[Kind, ...], workers: int, worker: int) -> list[Call]:
        if len(kinds) == 1:
            return [server.call(kinds[0], sizes[kinds[0]])]
        # A device takes a while to reach its watts, so prompts that had to be short come several in a row. Beside
        # other calls, more of them, or long pauses, would make the answers' batch smaller than in their own block.
        in_a_row = (unit if workers > 1 else _LONGEST_PROMPT_SECONDS) / (tried.end_unix - tried.start_unix)
        calls = []
        for kind in kinds[:: -1 if worker % 2 else 1]:
            calls += [server.call(kind, sizes[kind]) for _ in range(max(int(in_a_row), 1) if kind == "prompt" else 1)]
            time.sleep(unit * random.uniform(0.05, 0.4) / workers)
        return calls

    with Recorder(sampler, path):
        sizes = {kind: server.sized(kind, unit) for kind in BLOCKS["mix"][0]}
        tried = server.call("prompt", sizes["prompt"])
        _log.info("Long prompts have %d words, and long answers %d tokens.", sizes["prompt"], sizes["answer"])
        if concurrency > 1:
            # A slot's first call costs more, since it has not cached the chat template.
            _block(lambda _: [server.call("prompt", 1)], concurrency, 0)
        rest()
        for number, (name, (kinds, together)) in enumerate(planned.items(), 1):
            _log.info("Block %d of %d: %s", number, len(planned), name)
            workers = concurrency if together else 1
            trial.blocks[name] = _block(partial(turn, kinds, workers), workers, part * len(kinds))
            rest()
    return trial


def _block(turn: Callable[[int], list[Call]], workers: int, seconds: float) -> list[Call]:
    """Rounds in which each worker takes one turn, so that every block's batches fill and drain alike."""
    ended: queue.SimpleQueue[list[Call] | Exception] = queue.SimpleQueue()

    def work(worker: int) -> None:
        try:
            ended.put(turn(worker))
        except Exception as error:
            ended.put(error)

    calls: list[Call] = []
    start, rounds = now(), 0
    while rounds * workers < _LEAST_CALLS or (now() - start) * (1 + 0.5 / rounds) < seconds:
        for worker in range(workers):
            # Unlike a pool's threads, these do not hold up Ctrl-C.
            threading.Thread(target=work, args=[worker], name="ipw-verify", daemon=True).start()
        for _ in range(workers):
            if isinstance(made := ended.get(), Exception):
                raise made
            calls += made
        rounds += 1
    return sorted(calls, key=lambda call: call.start_unix)
