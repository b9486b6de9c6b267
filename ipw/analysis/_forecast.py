"""From a pilot's queries to the whole run: what it will cost, and how large it must be."""

import math

import numpy as np
import pandas as pd

from ipw._records.forecast import Needed
from ipw._records.summary import Metric
from ipw.analysis._intervals import critical
from ipw.analysis._metrics import unknown, why_no_dollars, why_no_joules
from ipw.analysis._rows import Rows

_ALPHA = 0.1
# An assumption: how far a machine's speed and power may drift after the pilot.
_DRIFT = 0.05


def total_of(amounts: np.ndarray, asked: int, questions: int, passes: int) -> tuple[float, float, float]:
    """What the queries that are left will cost, and a 90% range. `amounts` are sums over `asked` passes.

    With n of N questions asked, s the spread of their mean costs and L queries left, the standard error is
    s * sqrt(passes^2 * N * (N - n) / n) if a question costs the same in each pass, and
    s * sqrt(L^2 / n + L * asked) if that is chance alone. The larger is taken, on the logarithm, with the skew's
    term of `_intervals.rate`.
    """
    count, mean = len(amounts), float(amounts.mean()) / asked
    left = questions * passes - count * asked
    if not (left and mean):
        return 0.0, 0.0, 0.0
    if count < 2:
        return left * mean, 0.0, math.inf
    own = amounts / amounts.mean() - 1
    spread, t = float(own.std(ddof=1)), critical(count - 1, _ALPHA)
    scale = math.sqrt(max(passes**2 * questions * (questions - count) / count, left**2 / count + left * asked)) / left
    skew = max(float((own**3).sum()) / max(float(own @ own), 1e-30) ** 1.5, min(3 * spread / math.sqrt(count), 1))
    # A small pilot often misses the few questions that cost most, and then looks even. This too is an assumption.
    at_least = min(0.4 + 2 * spread, 1.7)
    down, up = t * spread, max((t + skew * (2 * min(t, 2.1) ** 2 + 1) / 6) * spread, t * at_least)
    return left * mean, left * mean * math.exp(-down * scale), left * mean * math.exp(min(up * scale, 700))


def totals(queries: pd.DataFrame, scope: str, questions: int, passes: int, concurrency: int) -> tuple[Metric, ...]:
    """The seconds, joules and dollars of a run, from whole passes over a fair sample of its questions."""
    rows = Rows.of(queries)
    count = len(rows.by_question())
    # Slots stand empty as a pass ends, which weighs more in a short one. Filling them costs nothing on a server that
    # batches perfectly, and gains nothing on one that is saturated.
    slots = min(concurrency, questions)
    fuller = rows.in_flight / slots * (1 + max(slots / rows.in_flight - 1, 0) * count / questions)

    def whole(amounts: np.ndarray, reason: str | None, *, on_machine: bool) -> Metric:
        if reason:
            return unknown(reason)
        value, low, high = total_of(rows.by_question(amounts), len(rows) // count, questions, passes)
        if on_machine and value:
            down, up = (math.hypot(math.log(max(end, 1e-300) / value), _DRIFT) for end in (low, high))
            value, low, high = value * math.sqrt(fuller), value * math.exp(-down) * fuller, value * math.exp(up)
        value, low, high = (float(amounts.sum() + end) for end in (value, low, high))
        if high == math.inf:
            return {"value": value, "low": low, "high": None, "reason": "One question gives no range."}
        return {"value": value, "low": low, "high": high}

    usd = whole(rows.dollars, why_no_dollars(rows), on_machine=False)
    if usd["value"] is not None and rows.uncounted.any():
        usd |= {"high": None, "lower_bound": True, "reason": "A lower bound: some calls' cost is unknown."}
    seconds = whole(rows.shared()[0], None, on_machine=True)
    return seconds, whole(rows.joules, why_no_joules(rows, scope), on_machine=True), usd


def needed(queries: pd.DataFrame, scope: str, within: float, available: float) -> Needed:
    """The questions and passes with which the headline's 95% interval reaches `within` of its value."""
    rows = Rows.of(queries)
    has_verdicts = len(rows.scored()) > 0
    rows = rows.scored() if has_verdicts else rows
    found: Needed = {"metric": "accuracy", "questions": None, "passes": None, "reason": None}
    costs = np.ones(len(rows))
    if not why_no_joules(rows, scope):
        costs, found["metric"] = rows.joules, "joules_per_correct" if has_verdicts else "joules_per_query"
    elif not why_no_dollars(rows) and rows.dollars.any():
        costs, found["metric"] = rows.dollars, "usd_per_correct" if has_verdicts else "usd_per_query"
    elif not has_verdicts:
        return found | {"reason": "The pilot has no verdicts, joules or dollars."}
    if len(rows.by_question()) < 2 or (has_verdicts and not rows.correct.any()):
        return found | {"reason": "The pilot has too few correct answers to tell. Raise --pilot."}
    questions, passes, reason = size_for(
        costs, rows.correct if has_verdicts else None, rows.question, within, available
    )
    return found | {"questions": questions, "passes": passes, "reason": reason}


def size_for(
    costs: np.ndarray, correct: np.ndarray | None, question: np.ndarray, within: float, available: float
) -> tuple[int | None, int | None, str | None]:
    """Questions and passes. Where there are too few questions, also why the passes are unknown.

    With pull = cost / mean - correct / accuracy, z^2 * (between + inside / passes) / questions = ln(1 + within)^2.

    `between` and `inside` are the pull's variances among questions, and among one question's passes. A new question
    lowers both, so passes are added only once there are no questions left.
    """
    pull, unseen = costs / costs.mean(), 0.0
    tries = np.bincount(question)
    count = np.count_nonzero(tries)
    if correct is not None:
        # A pilot without a wrong answer does not show that there are none.
        pull, unseen = pull - correct / correct.mean(), float(correct.all()) / count
    variance, allowed = float(pull.var()) * count / (count - 1) + unseen, (math.log1p(within) / critical()) ** 2
    # Skew stretches the upper end by about 2.5 / questions.
    more = 5 / math.log1p(within)
    questions = math.ceil(variance / allowed + more)
    if questions <= available:
        return questions, 1, None
    lack = f"It takes about {questions:,} questions, and there are {available:,.0f}."
    if len(pull) == count:
        advice = "Passes help only as far as a question's answers vary, which a plan with --repeats 2 measures."
        return questions, None, f"{lack} {advice}"
    means = np.bincount(question, pull) / tries.clip(1)
    inside = float(((pull - means[question]) ** 2).sum()) / (len(pull) - count)
    if (room := allowed * (available - more) - max(variance - inside, 0)) <= 0:
        return questions, None, f"{lack} No number of passes makes up for that. Raise --within, or add questions."
    return int(available), max(math.ceil(inside / room), 2), None
