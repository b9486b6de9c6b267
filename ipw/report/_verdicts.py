"""A comparison's result in sentences: which run is the cheapest, and what its pairs and its gate show."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ipw._records.comparison import Pair, RankedRun
from ipw.analysis import Comparison, dollars, figure, listed, with_interval
from ipw.report._ranking import by_benchmark, in_order

_Cost = Literal["cost_per_correct", "cost_per_query"]
_GATES = {True: "The gate holds.", False: "The gate fails.", None: "The gate cannot tell, and does not fail."}
# With more runs than this, only the pairs that hold a group's cheapest run are put into words.
_ALL_PAIRS_UP_TO = 3
_MOST_LISTED = 3


class Sentence(NamedTuple):
    """`shown` is whether it states a result that the data bears out. Only those are set in bold."""

    text: str
    shown: bool = False


def gate_sentences(comparison: Comparison) -> list[Sentence]:
    """The verdict, and then each check's. Empty without a gate."""
    if not (gate := comparison.gate):
        return []
    checks = (Sentence(check["sentence"], check["holds"] is False) for check in gate["checks"])
    return [Sentence(_GATES[gate["holds"]], gate["holds"] is not None), *checks]


def headlines(comparison: Comparison) -> list[list[Sentence]]:
    """For each benchmark: the cheapest of each group of runs, and then the runs that are ranked against no other."""
    parts = by_benchmark(comparison)
    return [[*_headline(part, f"On {part.rows[0]['benchmark']}: " * (len(parts) > 1))] for part in parts]


def _headline(part: Comparison, on: str) -> Iterator[Sentence]:
    scored = any(pair["accuracy"] for pair in part.pairs)
    cost: _Cost = "cost_per_correct" if scored else "cost_per_query"
    costed = [pair for pair in part.pairs if pair["cost_per_query"] and (pair["accuracy"] or not scored)]
    paired = {label for pair in costed for label in (pair["a"], pair["b"])}
    groups: dict[int | None, list[RankedRun]] = {}
    for row in in_order(part):
        groups.setdefault(row["group"] if row["label"] in paired else None, []).append(row)
    alone = [row["system"] for row in groups.pop(None, [])]
    for rows in sorted(groups.values(), key=len, reverse=True):
        basis = f" ({rows[0]['basis']})" * (part.by == "joules")
        among = f" of {len(rows)} runs{basis}" * (len(rows) < len(part.rows))
        text, shown = _cheapest(part, rows, cost, among)
        yield Sentence(on + text, shown)
    if not groups and len(alone) > 1:
        yield Sentence(f"{on}No run can be called the cheapest, since their {part.by} cannot be ranked.")
    elif not groups:
        yield Sentence(f"{on}{alone[0]} is the only run, so it is not ranked.")
    elif alone:
        yield Sentence(f"Not ranked against the others: {_some(alone)}.")


def _cheapest(part: Comparison, rows: list[RankedRun], cost: _Cost, among: str) -> Sentence:
    """The first of `rows` is called the cheapest only if its pair with each of the others shows that."""
    best, *others = rows
    if best[cost]["value"] is None:
        why = "none has a correct answer" if best["accuracy"]["value"] == 0 else "their costs are unknown"
        return Sentence(f"No run can be called the cheapest{among}, since {why}.")
    unit = {"joules": " J", "tokens": " tokens"}.get(part.by, "")
    amount, bracket, rest = with_interval(best[cost], unit, figure if unit else dollars).partition(" (")
    guess = ", by an estimate" * (part.by == "joules" and "estimated" in best["basis"] and not among)
    per = "correct answer" if cost == "cost_per_correct" else "query"
    at = f"the cheapest{among}, at {amount} per {per}{bracket}{rest}{guess}"
    dearer = {_dearer(pair, cost) for pair in part.pairs if best["label"] in (pair["a"], pair["b"])}
    if rivals := [row["system"] for row in others if row["label"] not in dearer]:
        return Sentence(f"{best['system']} looks {at}, but cannot be told apart from {_some(rivals)}.")
    if best[cost].get("lower_bound"):
        return Sentence(f"{best['system']} looks {at}, but its true cost may be higher than another's.")
    return Sentence(f"{best['system']} is {at}.", shown=True)


def _dearer(pair: Pair, cost: _Cost) -> str | None:
    ratio = pair[cost]
    return (pair["b"] if (ratio["low"] or 0) > 1 else pair["a"]) if ratio and ratio["differs"] else None


def _some(labels: list[str]) -> str:
    return listed(labels) if len(labels) <= _MOST_LISTED else f"{labels[0]} and {len(labels) - 1} more"


def first_pairs(comparison: Comparison) -> list[Pair]:
    """The pairs that a reader wants first. Those across benchmarks count only if there is no other."""
    within = [pair for part in by_benchmark(comparison) for pair in _first_pairs(part)]
    return within or comparison.pairs * (len(comparison.rows) <= _ALL_PAIRS_UP_TO)


def _first_pairs(comparison: Comparison) -> list[Pair]:
    if len(comparison.rows) <= _ALL_PAIRS_UP_TO:
        return comparison.pairs
    leaders = {row["group"]: row["label"] for row in reversed(in_order(comparison))}
    wanted = [{row["label"], leaders[row["group"]]} for row in comparison.rows]
    wanted += [{label, in_order(comparison)[0]["label"]} for label in leaders.values()]
    return [pair for pair in comparison.pairs if {pair["a"], pair["b"]} in wanted]


def sentences_of(pair: Pair) -> list[Sentence]:
    """The cost comes first, and the accuracy just before the causes."""
    cost, gain = pair["cost_per_correct"], pair["accuracy"]
    cost = cost or (None if gain else pair["cost_per_query"])
    # A pair that is not scored first says so.
    gaps = {int(not pair["cost_per_correct"]): cost}
    gaps |= {len(pair["sentences"]) - len(pair["causes"]) - 1: gain} if gain else {}
    shown = {place for place, gap in gaps.items() if gap and gap["differs"]}
    return [Sentence(text, place in shown) for place, text in enumerate(pair["sentences"])]


def verdicts_of(comparison: Comparison) -> list[list[Sentence]]:
    """The headlines, and then the first pairs."""
    return [*headlines(comparison), *map(sentences_of, first_pairs(comparison))]
