"""Two runs side by side on the questions that they share, in numbers and in sentences."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipw._records.comparison import ContrastRecord, Pair
from ipw.analysis._figures import figure, listed
from ipw.analysis._intervals import Crowd
from ipw.analysis._paired import Contrast, Drift, accuracy_difference, cost_ratio, drift_reach, unsteady_reach
from ipw.analysis._rows import Rows
from ipw.analysis._work import in_words, like_work_gap, moved, served_alike, work_columns

# A ratio whose ends lie further apart than this factor says nothing.
_WIDEST = 10_000


@dataclass(frozen=True, slots=True)
class Side:
    """One run. `questions` is indexed by id and hash, and comes from `questions_of`."""

    label: str
    questions: pd.DataFrame
    drift: Drift
    crowd: Crowd | None
    # Costs are compared inside a group only. None, with a reason, where they are compared with nothing.
    group: tuple[str, ...] | None
    reason: str | None
    lower_bound: bool = False
    # From `serving_of`, where its model calls may serve as evidence of drift.
    serving: dict[str, object] | None = None


def questions_of(queries: pd.DataFrame, rows: Rows, unit: str, *, by_text: bool = False) -> pd.DataFrame:
    """Each question's mean `cost` and `correct` and work, and its `place` in the arrays of `rows.crowd`.

    With `by_text`, a question's id gives way to its number among those with the same hash.
    """
    hashes = queries.question_hash.fillna("")
    ids = queries.query_id
    if by_text:
        ids = pd.Series(rows.question, queries.index, name="query_id").groupby(hashes).rank(method="dense")
    columns = pd.DataFrame(
        {"cost": getattr(rows, unit), "correct": rows.correct, "place": rows.question} | work_columns(queries, rows),
        queries.index,
    )
    return columns.groupby([ids, hashes], sort=False).mean()


def pair(a: Side, b: Side, unit: str, alpha: float, *, ratio_limit: float = 1.0, gain_limit: float = 0.0) -> Pair:
    """`b` against `a`. A contrast that cannot be made is None, and `sentences` says why.

    `differs` and `questions_needed` are against the limits. The sentences take those to be 1 and 0.
    """
    shared = a.questions.add_suffix("_a").join(b.questions.add_suffix("_b"), how="inner")
    scored = shared.dropna(subset=["correct_a", "correct_b"])
    found: dict[str, Contrast] = {}
    sentences, drift, shift = [], drift_reach(a.drift, b.drift, alpha), 0.0

    def ratio(asked: pd.DataFrame, correct: tuple[np.ndarray, np.ndarray] | None) -> Contrast:
        first, second = (place.astype(int) for place in _both(asked, "place"))
        crowds = a.crowd and a.crowd.among(first), b.crowd and b.crowd.among(second)
        return cost_ratio(_both(asked, "cost"), correct, drift, alpha, crowds, shift=shift, limit=ratio_limit)

    if len(shared) < 2:
        count = "only one question" if len(shared) else "no questions"
        remedy = "Ask both the same questions; ipw run does with the same --dataset and --seed."
        sentences.append(f"{a.label} and {b.label} share {count}. {remedy}")
    elif a.group is None or a.group != b.group:
        sentences.append(f"The {unit} of {a.label} and {b.label} cannot be ranked against each other.")
    elif not all(costs.any() for costs in _both(scored if len(scored) > 1 else shared, "cost")):
        sentences.append(f"{a.label} or {b.label} took no {unit} on the questions that they share.")
    else:
        drift = max(drift, unsteady_reach(a.drift, b.drift, _both(shared, "cost"), alpha))
        if served_alike(a.serving, b.serving) and a.drift.passes == b.drift.passes == 1:
            shift = like_work_gap(shared)
        found["cost_per_query"] = ratio(shared, None)
        any_correct = [len(scored) > 1 and correct.any() for correct in _both(scored, "correct")]
        if any(any_correct):
            found["cost_per_correct"] = ratio(scored, _both(scored, "correct"))
            sentences.append(_cost(a.label, b.label, f"{unit} per correct answer", found["cost_per_correct"]))
        else:
            sentences.append(f"{a.label} and {b.label} share no question that is scored in both and right in either.")
        if not all(any_correct):
            sentences.append(_cost(a.label, b.label, f"{unit} per query", found["cost_per_query"]))
        if bounded := [side.label for side in (a, b) if side.lower_bound]:
            sentences.append(f"The {unit} of {listed(bounded)} are a lower bound, so the true ratio may differ.")
    if len(scored) > 1:
        found["accuracy"] = accuracy_difference(_both(scored, "correct"), alpha, gain_limit)
        sentences.append(_accuracy(a.label, b.label, found["accuracy"]))
    work = moved(shared, drift if unit == "joules" and "cost_per_query" in found else None, alpha)
    causes = in_words(work)
    if abs(shift) > drift:
        causes.append(
            f"Like model calls took {figure(math.exp(shift))}x the joules in {b.label}, with the same model, server "
            "and machine. The interval allows for that as drift. If you changed how the model is served, give "
            "--drift-floor 0.03."
        )
    return {
        "a": a.label,
        "b": b.label,
        "questions": len(shared),
        "cost_per_correct": _record(found.get("cost_per_correct")),
        "cost_per_query": _record(found.get("cost_per_query")),
        "accuracy": _record(found.get("accuracy")),
        "drift_allowed": math.expm1(min(drift + abs(shift), 700)) if "cost_per_query" in found else None,
        "moved": {name: record for name, own in work.items() if (record := _record(own))},
        "sentences": sentences + causes,
        "causes": causes,
    }


def _record(found: Contrast | None) -> ContrastRecord | None:
    if found is None:
        return None
    return {
        "value": found.value,
        "low": found.low,
        "high": found.high,
        "differs": found.differs,
        "questions_needed": found.questions_needed,
    }


def _both(shared: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
    return shared[f"{name}_a"].to_numpy(), shared[f"{name}_b"].to_numpy()


def _cost(a: str, b: str, what: str, ratio: Contrast) -> str:
    if ratio.value == 0:
        return _cost(b, a, what, Contrast(math.inf, 1 / ratio.high, math.inf, ratio.differs, ratio.questions_needed))
    if not ratio.differs and (ratio.value == math.inf or ratio.high > _WIDEST * ratio.low):
        why = f"{b} has no correct answer, and there" if ratio.value == math.inf else "there"
        return (
            f"Cannot tell: {why} are too few questions to compare the {what} of {a} and {b}. {_needed(ratio)}".strip()
        )
    # An end must not round to 1 if that would contradict the verdict.
    ends = (ratio.value, ratio.low, ratio.high)
    digits = next((n for n in (2, 3) if all(end == 1 or float(f"{end:.{n}g}") != 1 for end in ends[1:])), 4)
    value, low, high = (figure(end, digits) for end in ends)
    if ratio.value == math.inf:
        said = f"{b} has no correct answer, and takes at least {low}x the {what} of {a}."
    else:
        said = f"{b} takes {value}x the {what} of {a} ({low} to {high})."
    if ratio.differs:
        return said
    otherwise = "Drift could hide a gap this small at any number of questions." * ("joules" in what)
    return f"Cannot tell: {said} {_needed(ratio) or otherwise}".strip()


def _accuracy(a: str, b: str, gain: Contrast) -> str:
    sign = -1 if gain.value < 0 else 1
    digits = 0 if min(abs(gain.low), abs(gain.high)) >= 0.05 and not 0 < abs(gain.value) < 0.01 else 1
    low, high = (f"{100 * end:.{digits}f}" for end in sorted((sign * gain.low, sign * gain.high)))
    said = f"{b} is {100 * abs(gain.value):.{digits}f} points {'less' if sign < 0 else 'more'} accurate than {a}"
    if gain.differs:
        return f"{said} ({low} to {high})."
    if abs(gain.value) < 1e-9:
        return f"Cannot tell: {b} scores the same as {a} ({low} to {high} points)."
    return f"Cannot tell: {said} ({low} to {high}). {_needed(gain)}".strip()


def _needed(contrast: Contrast) -> str:
    return f"About {contrast.questions_needed:,} questions would tell." if contrast.questions_needed else ""
