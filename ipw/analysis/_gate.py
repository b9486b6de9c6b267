"""Whether a new run is shown to be worse than a base by more than a limit."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ipw._records.comparison import ContrastRecord, Gate, GateCheck, Pair
from ipw._records.run import is_open_ended
from ipw.analysis._figures import figure, listed
from ipw.analysis._intervals import ALPHA
from ipw.analysis._likeness import shared_names
from ipw.analysis._pairs import Side, pair
from ipw.analysis._results import Results
from ipw.analysis._summary import plain
from ipw.errors import UsageError

_VERDICTS = {True: "Holds", False: "Fails", None: "Cannot tell"}


def is_gated(runs: int, above: float | None, drop: float | None) -> bool:
    """Whether a gate was asked for. It raises for one that makes no sense."""
    if above is not None and not 1 <= above < math.inf:
        raise UsageError("--fail-above is a ratio of 1 or more. To allow 10% more, give 1.1.")
    if drop is not None and not 0 <= drop < 1:
        raise UsageError("--fail-accuracy-drop is a share from 0 to below 1. To allow 5 points, give 0.05.")
    if (asked := (above, drop) != (None, None)) and runs != 2:
        raise UsageError(f"A gate takes two runs, and was given {runs}. Name the base, and then the new run.")
    return asked


def gate(
    runs: Sequence[Results],
    sides: Sequence[Side],
    benchmarks: Sequence[str],
    by: str,
    above: float | None,
    drop: float | None,
    refusals: Sequence[str],
) -> Gate:
    """The checks, on the pair's own intervals. `refusals` say why the costs are not ranked, if they are not."""
    base, new = sides
    found = plain(pair(base, new, by, ALPHA, ratio_limit=above or 1, gain_limit=-(drop or 0)))
    if obstacle := next(_obstacles(runs, sides, benchmarks, found, drop), None):
        raise UsageError(f"Cannot gate {new.label} on {base.label}. {obstacle}")
    checks = []
    if above is not None:
        scored = any(run.summary["scored"] for run in runs)
        if not (ratio := found["cost_per_correct" if scored else "cost_per_query"]) or ratio["value"] == 0:
            raise UsageError(f"Cannot gate {new.label} on {base.label}. {_no_cost(runs, base, found, by, refusals)}")
        checks.append(_cost(base, new, by, "correct answer" if scored else "query", ratio, above))
    if drop is not None and found["accuracy"]:
        checks.append(_accuracy(base.label, new.label, found["accuracy"], drop))
    verdicts = [check["holds"] for check in checks]
    return {"holds": False if False in verdicts else None if None in verdicts else True, "checks": checks}


def gate_notes(settings: Mapping[str, object], by: str) -> list[str]:
    """What may move a gate, and is no part of the change that it guards."""
    if by != "joules" or not settings.keys() & {"machine", "devices"}:
        return []
    return ["The machines differ, and the ratio holds their gap too. To gate on the agent alone, add --by tokens."]


def _obstacles(
    runs: Sequence[Results], sides: Sequence[Side], benchmarks: Sequence[str], found: Pair, drop: float | None
) -> Iterator[str]:
    """What would let a broken run pass."""
    for run, side in zip(runs, sides, strict=True):
        summary = run.summary
        if not summary["finished"] and is_open_ended(run.record):
            yield f"The recording of {side.label} was cut short. Record it again."
        elif not summary["finished"]:
            yield f"{side.label} has {summary['queries']} of its {summary['planned']} queries. Finish with ipw resume."
        if not summary["statuses"]["ok"]:
            yield f"Every query of {side.label} failed. See why with ipw report."
    fewest, apart = min(len(side.questions) for side in sides), benchmarks[0] != benchmarks[1]
    if apart or found["questions"] < max(2, fewest / 2):
        yield (
            f"They share {found['questions']} of {fewest} questions, which is too few. "
            + f"They are on different benchmarks: {listed([*benchmarks])}. " * apart
            + "Ask both the same questions; ipw run does with the same --dataset and --seed. Or record the base again."
        )
    if len({shared_names(run)["scorer"] for run in runs}) > 1:
        yield "Their scorers differ. Score them alike with ipw report --scorer or --verdicts, or record the base again."
    if not found["accuracy"] and (drop is not None or any(run.summary["scored"] for run in runs)):
        yield "Fewer than two questions are scored in both. Give both runs expected answers and a scorer that works."


def _no_cost(runs: Sequence[Results], base: Side, found: Pair, by: str, refusals: Sequence[str]) -> str:
    if found["cost_per_query"]:
        return f"{base.label} has no correct answer among the questions that they share. Record a base that has some."
    counted = by != "tokens" and all(run.summary["totals"]["output_tokens"] for run in runs)
    return " ".join([*(refusals or found["sentences"][:1]), *["--by tokens gates on any machine."] * counted])


def _cost(base: Side, new: Side, by: str, per: str, ratio: ContrastRecord, limit: float) -> GateCheck:
    value, low, high = (math.inf if (end := ratio[key]) is None else end for key in ("value", "low", "high"))
    holds = high < limit if ratio["differs"] else None
    # An end must not round to the limit.
    digits = next((n for n in (3, 4) if all(float(f"{end:.{n}g}") != limit for end in (low, high))), 5)
    took = f"{figure(value, digits)}x the {by} per {per} of {base.label}"
    said = f"{new.label} takes {took} ({figure(low, digits)} to {figure(high, digits)})"
    if value == math.inf:
        said = (
            f"{new.label} has no correct answer, and takes at least {figure(low)}x the {by} per {per} of {base.label}"
        )
    needed, why = ratio["questions_needed"], "The figure is too near the limit for any number of questions to tell."
    if by == "joules":
        why = "Drift could hide a gap this small at any number of questions; --by tokens has none."
    # More cost in the base could undo a failure, and more in the new run a pass.
    if holds is not None and (unsure := new if holds else base).lower_bound:
        holds, needed, why = None, None, f"The {by} of {unsure.label} are a lower bound, so the ratio may differ."
    return _check("cost", holds, limit, ratio, needed, f"{said}; the limit is {limit:g}x.", why)


def _accuracy(base: str, new: str, gain: ContrastRecord, drop: float) -> GateCheck:
    value, low, high = (100 * (gain[key] or 0) for key in ("value", "low", "high"))
    said = f"The accuracy of {new} is {value:+.1f} points from that of {base} ({low:+.1f} to {high:+.1f})"
    holds = low > -100 * drop if gain["differs"] else None
    why = "The figure is too near the limit for any number of questions to tell."
    limited = f"{said}; the limit is a drop of {100 * drop:g}."
    return _check("accuracy", holds, drop, gain, gain["questions_needed"], limited, why)


def _check(
    name: str, holds: bool | None, limit: float, found: ContrastRecord, needed: int | None, said: str, why: str
) -> GateCheck:
    """`why` is said where no number of questions would tell."""
    if holds is None:
        said += f" About {needed:,} questions would tell." if needed else f" {why}"
    return {
        "name": name,
        "holds": holds,
        "limit": limit,
        "value": found["value"],
        "low": found["low"],
        "high": found["high"],
        "questions_needed": needed,
        "sentence": f"{_VERDICTS[holds]}: {said}",
    }
