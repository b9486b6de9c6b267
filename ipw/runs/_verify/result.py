"""A trial's checks as one result, with a sentence that a paper can quote."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from ipw._records.note import warned
from ipw._records.verification import Check, VerifyResult
from ipw._text import inert
from ipw.analysis import Sensed, listed, percent
from ipw.energy import Curve, Device, Readings
from ipw.runs._verify.blocks import Blocks
from ipw.runs._verify.checks import LIMITS, mixed, not_made, sensor, steady
from ipw.runs._verify.trial import Trial
from ipw.telemetry import ReadingsFile

# A server is taken to batch if it serves more than this many long answers at once, on average.
_LEAST_BATCH = 1.15
# A device that runs the model draws at least this many times its idle watts in some block.
_LEAST_RISE = 1.1


def judge(trial: Trial, path: Path) -> VerifyResult:
    """The result of a trial whose readings are in `path`, with the warnings that a run would give of its sensors."""
    sensed, file = Sensed(path, trial.sensors), ReadingsFile(path)
    raw = {own.id: file.of(own, file.timeline(own) if own.meter else None)[0] for own in sensed.curves}
    return {**result_of(trial, sensed.curves, raw), **warned(sensed.warnings)}


def result_of(trial: Trial, curves: dict[Device, Curve], raw: dict[str, Readings]) -> VerifyResult:
    """The checks, and their sentence."""
    blocks = Blocks(trial, curves)
    if all(_stood_by(Blocks(trial, {device: curve})) for device, curve in blocks.curves.items()):
        reason = f"No {_kind(blocks)} that is read drew more during the calls, so none runs the model."
        return unchecked(reason, "Name the server's devices with --gpus or --sensors.")
    checks = [sensor(trial, curves, raw), mixed("calls", blocks), mixed("concurrency", blocks), steady(blocks)]
    return _result(checks, "; ".join(_clauses(checks, blocks, list(curves))))


def _kind(blocks: Blocks) -> str:
    return blocks.kind if blocks.kind == "machine" else blocks.kind.upper()


def _stood_by(blocks: Blocks) -> bool:
    """Whether one measured device stayed at its idle watts. It would pass every check, and prove nothing."""
    measured = all(device.source != "estimate" for device in blocks.curves)
    return measured and all(
        blocks.watts(own) < _LEAST_RISE * min(blocks.idle_watts(own)) for own in blocks.trial.blocks
    )


def _batches(blocks: Blocks) -> bool:
    """An answer's seconds of service are the server's own, or else those that it takes alone."""
    alone, calls = blocks.seconds_each("answers"), blocks.trial.blocks["answers together"]
    served = sum(call.usage.get("decode_seconds", alone) for call in calls) / len(calls)
    return served > _LEAST_BATCH * blocks.seconds_each("answers together")


def _clauses(checks: list[Check], blocks: Blocks, devices: list[Device]) -> Iterator[str]:
    errors = {check["name"]: percent(check["error"]) for check in checks if check["error"] is not None}
    estimated = any(device.source == "estimate" for device in blocks.curves)
    if "sensor" in errors:
        yield f"the recorded total differed from the sensor's own readings by {errors['sensor']}"
    gaps = [f"{errors['calls']} one at a time"] if "calls" in errors else []
    if "concurrency" in errors:
        caveat = " (the server batches, so that is agreement and not truth)" if _batches(blocks) else ""
        gaps.append(f"{errors['concurrency']} at concurrency {blocks.trial.concurrency}{caveat}")
    if gaps:
        energy = f"{'estimated' if estimated else 'measured'} {_kind(blocks)} energy"
        yield f"the mean {energy} attributed to mixed calls differed from that of like calls alone by {listed(gaps)}"
    if "steady" in errors:
        yield f"the machine varied by {errors['steady']}"
    if missing := [check["name"] for check in checks if check["holds"] is None]:
        yield f"the {_named(missing)} could not be made"
    if estimated:
        yield "an estimate can be checked for how it is shared out, but not for how large it is"
    elif any(device.source == "estimate" for device in devices):
        yield "the energy that is estimated for other devices was not checked"


def _named(checks: list[str]) -> str:
    return f"{listed(checks)} check{'s' * (len(checks) > 1)}"


def unchecked(reason: str, remedy: str) -> VerifyResult:
    """The result where no check can be made."""
    checks = [not_made(name, reason, remedy) for name in LIMITS]
    return _result(checks, reason[0].lower() + reason[1:-1])


def as_text(result: VerifyResult) -> str:
    """Each check with its reason and remedy, then the warnings, and last the sentence."""
    lines = []
    for check in result["checks"]:
        verdict = {True: "holds", False: "does not hold", None: "could not be checked"}[check["holds"]]
        size = "" if check["error"] is None else f" (error {percent(check['error'])}, limit {check['limit']:.0%})"
        lines += [
            f"{check['name']}: {verdict}{size}",
            *(f"  {check[key]}" for key in ("reason", "remedy") if check[key]),
        ]
    return inert("\n".join([*lines, *(f"Note: {warning}" for warning in result["warnings"]), "", result["sentence"]]))


def _result(checks: list[Check], found: str) -> VerifyResult:
    made = [check["holds"] for check in checks if check["holds"] is not None]
    verdict = {0: "checked nothing", len(checks): "passed"}.get(len(made), "passed the checks that it could make")
    if failed := [check["name"] for check in checks if check["holds"] is False]:
        verdict = f"failed its {_named(failed)}"
    return {
        "holds": all(made) if made else None,
        "checks": checks,
        "date": datetime.now(UTC).date().isoformat(),
        "sentence": f"On this hardware, server and model, ipw verify {verdict}: {found}.",
        **warned([]),
    }
