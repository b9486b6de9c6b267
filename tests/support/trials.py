"""A trial of `ipw verify` on a server with one slot, made up without waiting."""

import numpy as np

from ipw.energy._curve import curve_of
from ipw.runs._verify.calls import Call
from ipw.runs._verify.result import result_of
from ipw.runs._verify.trial import BLOCKS, Trial
from tests.support.readings import EPOCH, GPU, Drawn

IDLE, REST = 80, 1.5
_SIZES = {"prompt": 1000, "answer": 100}


def made_up(seed=0, *, unit=0.2, rounds=3, concurrency=2, extra=None, usage=None, rough=False, **sensor):
    """The trial, and gpu0's readings.

    `extra` has the watts that something else draws, by a block's name or by "after NAME" for a rest.
    `usage(block, kind)` gives what the server says of a call, if not the truth.
    """
    rng, extra, borders, levels, blocks = np.random.default_rng(seed), extra or {}, [1], [], {}

    def draw(seconds, watts):
        borders.append(borders[-1] + seconds)
        levels.append(watts)
        return borders[-1]

    def serve(name, kind, sent):
        tokens = (_SIZES[kind], 1) if kind == "prompt" else (30, _SIZES[kind])
        prefill, decode = np.multiply((1, 0) if kind == "prompt" else (0.03, 4), unit * rng.uniform(0.98, 1.02))
        draw(max(sent - borders[-1], 0) + 0.001, IDLE + extra.get(name, 0))
        for seconds, watts in [(prefill, 600), (decode, 250)][: 1 + (kind == "answer")]:
            draw(seconds, watts * rng.uniform(1 - 0.1 * rough, 1 + 0.1 * rough) + extra.get(name, 0))
        said = dict(zip(("input_tokens", "output_tokens"), tokens, strict=True))
        said |= {"prefill_seconds": prefill, "decode_seconds": decode} | (usage(name, kind) if usage else {})
        said = {key: value for key, value in said.items() if value is not None}
        blocks.setdefault(name, []).append(Call(kind, _SIZES[kind], EPOCH + sent, EPOCH + borders[-1] + 0.001, said))
        return borders[-1] + 0.002

    rested = [draw(REST, IDLE)]
    for name, (kinds, together) in BLOCKS.items():
        workers = concurrency if together else 1
        for _ in range(rounds * (concurrency > 1 or not together)):
            ready = [borders[-1] + 0.002] * workers
            for turn in range(len(kinds)):
                for worker in np.argsort(ready):
                    pause = unit * rng.uniform(0.05, 0.4) * (len(kinds) > 1)
                    ready[worker] = serve(name, kinds[(turn + worker) % len(kinds)], ready[worker]) + pause
            draw(max(ready) - borders[-1], IDLE + extra.get(name, 0))
        if name in blocks:
            rested.append(draw(REST, IDLE + extra.get(f"after {name}", 0)))
    drawn = Drawn(rng, np.array(borders), levels, IDLE, ramp=0.03 * rough, rough=rough)
    reads = [(EPOCH + at, 1e6 + drawn.joules_at(at)) for at in np.subtract(rested, 0.4 * REST)]
    return Trial(concurrency, REST, blocks, {GPU.id: reads}, {}), drawn.read(**sensor)


def judged(trial, readings, device=GPU):
    """The result, and its checks by name."""
    result = result_of(trial, {device: curve_of(device, readings)}, {device.id: readings})
    return result, {check["name"]: check for check in result["checks"]}
