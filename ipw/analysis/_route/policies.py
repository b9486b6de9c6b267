"""What a policy gives. Arrays have an entry for each question; with repeats, the mean over every pair of attempts."""

import math
from dataclasses import dataclass

import numpy as np

from ipw._records.routing import Needs, Policy, ProviderJoules
from ipw._records.summary import Metric
from ipw.analysis._intervals import critical, rate, wilson
from ipw.analysis._metrics import unknown
from ipw.analysis._paired import accuracy_difference
from ipw.analysis._route.categories import CHOICE_VARIANCE
from ipw.analysis._route.source import COSTS, Source


@dataclass(frozen=True, slots=True)
class Rule:
    """The chance that each question is tried locally, that it is sent, and that it ends up right."""

    name: str
    needs: Needs | None
    tried: np.ndarray
    sent: np.ndarray
    correct: np.ndarray
    # Whether, of those in `sent`, only the ones that the cloud gets right do go.
    foresees: bool = False


def rules_of(local: Source, cloud: Source, by_category: np.ndarray | None) -> list[Rule]:
    """Every rule that the data can judge."""
    here, there, failed = local.means["correct"], cloud.means["correct"], local.means["failed"]
    always, never, wrong = np.ones(len(here)), np.zeros(len(here)), 1 - here
    either = here + wrong * there
    rules = [Rule("local", None, always, never, here), Rule("cloud", None, never, always, there)]
    if by_category is not None:
        rules.append(
            Rule("by_category", "categories", 1 - by_category, by_category, np.where(by_category, there, here))
        )
    if not np.isnan(failed).any():
        rules.append(Rule("on_failure", None, always, failed, local.means["correct_and_ok"] + failed * there))
    return [
        *rules,
        Rule("on_wrong", "a verifier", always, wrong, either),
        Rule("both", "a verifier", always, always, either),
        Rule("oracle", "the future", always, wrong, either, foresees=True),
    ]


def policy_of(rule: Rule, local: Source, cloud: Source) -> Policy:
    """The rule's figures."""
    here, there = local.means["correct"], cloud.means["correct"]
    sent = rule.sent * there if rule.foresees else rule.sent
    used = [(local, rule.tried, ""), (cloud, rule.sent, "_if_correct" * rule.foresees)]
    used = [part for part, share in zip(used, (rule.tried, sent), strict=True) if share.any()]

    def paid(name: str, wanted: str | None = None) -> list[tuple[Source, np.ndarray]]:
        """A cost that is unknown does not matter where it is not paid."""
        return [
            (source, np.where(share > 0, share * source.means[name + part], 0))
            for source, share, part in used
            if wanted in (None, "metered" if source.facts["basis"] else "hosted")
        ]

    inflation = CHOICE_VARIANCE if rule.name == "by_category" else 1.0
    uncounted = any((share * source.means["uncounted"]).any() for source, share, _ in used)
    return {
        "name": rule.name,
        "sent": float(sent.mean()),
        "needs": rule.needs,
        "deployable": rule.needs in (None, "categories"),
        "accuracy": share_of(rule.correct, inflation),
        "usd_per_query": _dollars(paid("dollars"), uncounted),
        "joules_per_query": _joules(paid("joules", "metered"), [source for source, *_ in used]),
        "estimated_provider_joules_per_query": _provider(*(paid(name, "hosted") for name in COSTS[2:])),
        "gain_over_random": gain_over_random(rule.correct, sent, here, there, inflation),
        "gain_over_cloud": _against(there, rule.correct, inflation) if rule.name != "cloud" else _metric(0, 0, 0),
    }


def share_of(hits: np.ndarray, inflation: float = 1.0) -> Metric:
    """The mean of shares, with Wilson's interval for that many questions. `inflation` multiplies the variance."""
    value = min(float(hits.mean()), 1.0)
    return _metric(value, *wilson(value, len(hits) / inflation))


def gain_over_random(
    correct: np.ndarray, sent: np.ndarray, here: np.ndarray, there: np.ndarray, inflation: float
) -> Metric:
    """mean(correct - here) - mean(sent) * mean(there - here), with Student's t on each question's pull on that."""
    lead, share = there - here, float(sent.mean())
    gains = correct - here - share * lead
    value, pull = float(gains.mean()), gains - sent * lead.mean()
    # As if two more questions had gone against the rule, or one that has not erred yet would seem certain.
    variance = pull.var(ddof=1) + 4 * share * (1 - share) / len(pull)
    reach = critical(len(pull) - 1) * math.sqrt(variance / len(pull) * inflation)
    return _metric(*(round(end, 12) for end in (value, max(value - reach, -1), min(value + reach, 1))))


def _against(there: np.ndarray, correct: np.ndarray, inflation: float) -> Metric:
    found = accuracy_difference((there, correct))
    low, high = (found.value + (end - found.value) * math.sqrt(inflation) for end in (found.low, found.high))
    return _metric(found.value, max(low, -1), min(high, 1))


def _dollars(parts: list[tuple[Source, np.ndarray]], uncounted: bool) -> Metric:
    for source, _ in parts:
        if not source.facts["dollars"]:
            remedy = " Give --electricity-price." * bool(source.facts["basis"])
            return unknown(f"No price is known for {source.facts['label']}.{remedy}")
    electric = [source.facts["dollars"] == "electricity alone" for source, _ in parts]
    found = _mean(parts, electric)
    if all(electric):
        found["electricity_only"] = True
    if uncounted and found["value"] is not None:
        return {**found, "high": None, "reason": "A lower bound: some calls' cost is unknown.", "lower_bound": True}
    return found


def _joules(parts: list[tuple[Source, np.ndarray]], used: list[Source]) -> Metric:
    unmetered = " or ".join(source.facts["label"] for source in used if not source.facts["basis"])
    if not parts or not used[0].facts["basis"]:
        return unknown(f"No joules were metered for {unmetered}.")
    found = _mean(parts, [True] * len(parts))
    return {**found, "local_only": True} if unmetered else found


def _mean(parts: list[tuple[Source, np.ndarray]], metered: list[bool]) -> Metric:
    """Of the parts' sum. Each metered part widens the interval by its own run's overlap, in proportion to its size."""
    for source, own in parts:
        if missing := np.isnan(own).sum():
            return unknown(f"The joules of {missing:,} questions of {source.facts['label']} are unknown.")
    total = np.sum([own for _, own in parts], axis=0)
    found = rate(total, np.ones(len(total)))
    reach = math.hypot(*(source.reach * own.sum() * on for (source, own), on in zip(parts, metered, strict=True)))
    found = found.widened(reach / total.sum()) if reach else found
    return _metric(found.value, found.low, found.high)


def _provider(*ends: list[tuple[Source, np.ndarray]]) -> ProviderJoules | None:
    low, high = (float(sum(own.mean() for _, own in parts)) for parts in ends)
    return {"low": low, "high": high} if high > 0 and low >= 0 else None


def _metric(value: float, low: float, high: float) -> Metric:
    return {"value": float(value), "low": float(low), "high": float(high)}
