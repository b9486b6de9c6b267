"""The four checks, as functions of what was recorded."""

from dataclasses import dataclass

import numpy as np

from ipw._records.verification import Check
from ipw.analysis import figure
from ipw.energy import MOST_MISMATCH, Curve, Device, Readings, between
from ipw.runs._verify.blocks import Blocks
from ipw.runs._verify.calls import Call, Kind
from ipw.runs._verify.trial import Trial

LIMITS = {"sensor": 0.03, "calls": 0.1, "concurrency": 0.2, "steady": 0.1}
_REMEDIES = {
    "sensor": "See ipw doctor, and stop other programs that poll the sensor.",
    "calls": "If steady fails too, mend that first. Else check that --gpus names the server's GPUs, and that the "
    "machine's speed is even, as a shared one's is not. Until it holds, trust a run's totals only.",
    "concurrency": "If another check fails too, mend that first. Else have the server report its timings, or run with "
    "--concurrency 1.",
    "steady": "Stop other work on this machine and this server, or let it warm up first.",
}
# How far the mean tokens of like calls may differ between two blocks.
_MOST_UNLIKE = 0.03


@dataclass(frozen=True, slots=True)
class _Gap:
    error: float
    limit: float
    words: str


def not_made(name: str, reason: str, remedy: str) -> Check:
    """A check that could not be made."""
    return Check(name=name, holds=None, error=None, limit=LIMITS[name], reason=reason, remedy=remedy)


def sensor(trial: Trial, curves: dict[Device, Curve], raw: dict[str, Readings]) -> Check:
    """Each measured device's recorded total, against plain reads of its counter and against its integrated power."""
    calls = [call for block in trial.blocks.values() for call in block]
    margin = trial.rest_seconds / 2
    whole = np.array([min(c.start_unix for c in calls) - margin, max(c.end_unix for c in calls) + margin])
    measured = {device: curve for device, curve in curves.items() if device.source != "estimate"}
    gaps = []
    for device, curve in measured.items():
        if np.isnan(recorded := curve.between(whole)[0]):
            reason = f"{device.id} has no usable readings for part of the time."
            return {**not_made("sensor", reason, _REMEDIES["sensor"]), "holds": False}
        rows = raw[device.id]
        # Another machine's counter can be read only through its meter.
        read = (rows.unix > whole[0]) & (rows.unix < whole[1]) & ~np.isnan(rows.joules) & bool(device.meter)
        unix, joules = np.reshape(trial.reads.get(device.id) or np.c_[rows.unix, rows.joules][read], (-1, 2)).T
        if len(unix) > 1:
            gains = np.diff(joules)
            gained = gains.sum() + (gains < 0).sum() * (device.wrap_joules or 0)
            limit = MOST_MISMATCH if curve.source == "power" else LIMITS["sensor"]
            seen = curve.between(unix[[0, -1]].clip(curve.unix[0], curve.unix[-1]))[0]
            gaps.append(_gap(f"{device.id} as recorded", seen, "by plain reads of its counter", gained, limit))
        unix, watts = rows.unix[rows.watts > 0], rows.watts[rows.watts > 0]
        integrated = between(unix, np.diff(unix) * (watts[1:] + watts[:-1]) / 2, whole)[0]
        if curve.source == "counter" and integrated > 0:
            gaps.append(_gap(f"{device.id} as recorded", recorded, "by its power", integrated, MOST_MISMATCH))
    if not measured:
        return not_made("sensor", "Energy is estimated here, so there is no meter to compare with.", "See ipw doctor.")
    if not gaps:
        return not_made("sensor", "The sensor gives power alone, so there is no second figure.", "See ipw doctor.")
    return _worst("sensor", gaps)


def mixed(name: str, blocks: Blocks) -> Check:
    """`calls` or `concurrency`: each kind as the ledger has it in a mix, against that kind's own block."""
    suffix = " together" * (name == "concurrency")
    if (mix := f"mix{suffix}") not in blocks.trial.blocks:
        return not_made(name, "Calls were made one at a time only.", "Give --concurrency above 1.")
    own: dict[Kind, str] = {"prompt": f"prompts{suffix}", "answer": f"answers{suffix}"}
    if unfit := next(filter(None, (_unfit(blocks, kind, own[kind], mix) for kind in own)), None):
        return not_made(name, *unfit)
    given = blocks.attributed(mix)
    gaps = [
        _gap(f"A long {kind} in the mix", given[kind], "in its own block", blocks.joules_each(block), LIMITS[name])
        for kind, block in own.items()
    ]
    return _worst(name, gaps)


def steady(blocks: Blocks) -> Check:
    """The first block against its twin at the end; and the range of the idle watts, as a part of the watts at work."""
    first, last, limit = "prompts", "prompts again", LIMITS["steady"]
    idle = np.array([blocks.idle_watts(name) for name in blocks.trial.blocks])
    working = np.min([blocks.watts(first), blocks.watts("answers")])
    words = f"Idle power was {figure(idle.min())} to {figure(idle.max())} W, beside {figure(working)} W at work."
    gaps = [_Gap(float(np.ptp(idle) / np.maximum(working, 1e-9)), limit, words)]
    if not (unfit := _unfit(blocks, "prompt", first, last)):
        twins = blocks.joules_each(last), blocks.joules_each(first)
        gaps.append(_gap("A long prompt at the end", twins[0], "at the start", twins[1], limit))
    # Half the check is enough to fail it, but not to pass it.
    check = _worst("steady", gaps)
    return not_made("steady", *unfit) if unfit and check["holds"] else check


def _gap(what: str, joules: float, against: str, truth: float, limit: float) -> _Gap:
    error = abs(joules - truth) / np.maximum(abs(truth), 1e-9)
    return _Gap(float(error), limit, f"{what} took {figure(joules)} J, and {figure(truth)} J {against}.")


def _worst(name: str, gaps: list[_Gap]) -> Check:
    if any(np.isnan(gap.error) for gap in gaps):
        return not_made(name, "Readings are missing for part of the time.", "See ipw doctor.")
    gaps.sort(key=lambda gap: -gap.error / gap.limit)
    holds, reason = gaps[0].error <= gaps[0].limit, " ".join(gap.words for gap in gaps[:2])
    error, remedy = round(gaps[0].error, 4), None if holds else _REMEDIES[name]
    return Check(name=name, holds=holds, error=error, limit=gaps[0].limit, reason=reason, remedy=remedy)


def _unfit(blocks: Blocks, kind: Kind, *names: str) -> tuple[str, str] | None:
    """Why the calls of this kind cannot be compared between two blocks, and the remedy."""
    groups = [blocks.calls(name, kind) for name in names]
    one, other = (float(np.mean([_tokens(call) for call in group])) for group in groups)
    if np.isnan(one + other):
        return "The server reports no token counts, so the calls may not be alike.", "Use a server that reports usage."
    if min(one, other) < groups[0][0].size / 2 or abs(one - other) > _MOST_UNLIKE * one:
        found = f"{one:.0f} tokens in one block and {other:.0f} in another"
        if kind == "prompt":
            return f"The server read {found}, of {groups[0][0].size} words.", "Raise its context, or --seconds."
        return f"Long answers stopped early, after {found}.", "Lower --max-tokens, or use a model that writes on."
    return None


def _tokens(call: Call) -> float:
    """The tokens that make the call a long one, by the server's count."""
    if call.kind == "answer":
        return call.usage.get("output_tokens", np.nan)
    return call.usage.get("input_tokens", np.nan) - call.usage.get("cached_tokens", 0)
