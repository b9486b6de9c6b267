"""What a reader of a comparison must know: what is not ranked, and what may mislead."""

import itertools
from collections import Counter
from collections.abc import Iterator

from ipw._records.comparison import Pair
from ipw.analysis._attempts import replaced_in_words
from ipw.analysis._benchmarks import Grid
from ipw.analysis._figures import listed
from ipw.analysis._likeness import (
    EXTENT,
    common_basis,
    sees_model,
)
from ipw.analysis._pairs import Side
from ipw.analysis._results import Results
from ipw.analysis._work import has_work_moved

# These say that a run's figures are not those of the model as it was meant to run, so its rank means little.
_GRAVE = ("concurrency_not_reached", "machine_under_devices", "model_not_metered", "wrong_gpu")


def across_benchmarks(runs: list[Results], grid: Grid, pairs: Counter[str | None]) -> Iterator[str]:
    """The caveats that hold for each benchmark by itself. `pairs` counts those of each."""
    names = list(dict.fromkeys(grid.benchmarks))
    if names[1:]:
        yield f"The runs asked different questions, so each benchmark is ranked apart: {listed(names)}."
    for name in names:
        on = f" on {name}" * bool(names[1:])
        if len({run.summary["scorer"] for run, own in zip(runs, grid.benchmarks, strict=True) if own == name}) > 1:
            remedy = "Score the runs alike with ipw report --scorer or --verdicts."
            yield f"The scorers differ{on}, which alone can change accuracy. {remedy}"
    if counts := [f"{pairs[name]} pairs" + f" on {name}" * bool(names[1:]) for name in names if pairs[name] > 1]:
        together = "hold together at 95%" + ", for each benchmark by itself" * bool(names[1:])
        yield f"Each pair's intervals are widened so that all {listed(counts)} {together} (Bonferroni)."


def refusals(runs: list[Results], sides: list[Side], by: str, kinds: list[str]) -> Iterator[str]:
    """Why costs are not ranked, and the way round."""
    for reason in dict.fromkeys(side.reason for side in sides if side.reason):
        yield f"Not ranked by {by}: {listed([side.label for side in sides if side.reason == reason])}. {reason}"
    if by != "joules":
        return
    if any(side.reason for side in sides) and all(run.summary["totals"]["cost_usd"] is not None for run in runs):
        yield "Every run has a price: --by dollars ranks them by dollars per correct answer."
    ranked = [(run, side) for run, side in zip(runs, sides, strict=True) if side.group is not None]
    groups = {side.group: [other.label for _, other in ranked if other.group == side.group] for _, side in ranked}
    if len(groups) > 1:
        if len({group[0] for group in groups if group}) == 1:
            cause = f"estimates from different machines or watts ({'; '.join(map(listed, groups.values()))})"
        else:
            bases = (f"{listed(labels)}: {group[0]}" for group, labels in groups.items() if group)
            cause = f"unlike bases, nor estimates across machines ({'; '.join(bases)})"
        common = common_basis([run for run, _ in ranked])
        offer = f"They have a common basis: add --basis {','.join(common)}." if common else "They have no common basis."
        yield f"Joules are not ranked across {cause}. {offer}"
    if kinds and (blind := [side.label for run, side in ranked if not sees_model(run, kinds)]):
        yield f"This basis leaves out the device that runs the model of {listed(blind)}."


def caveats(
    runs: list[Results], sides: list[Side], pairs: list[Pair], settings: dict[str, list[object]], by: str
) -> Iterator[str]:
    """Each names the runs that it is about."""
    asked = {side.label: len(side.questions) for side in sides}
    if any(0 < found["questions"] < max(asked[found["a"]], asked[found["b"]]) for found in pairs):
        yield "The runs' questions differ. Each pair is compared on those it shares; the table shows whole runs."
    if unfinished := [side.label for run, side in zip(runs, sides, strict=True) if not run.summary["finished"]]:
        yield f"Unfinished: {listed(unfinished)}. ipw resume completes a run; a recording must be made again."
    for run, side in zip(runs, sides, strict=True):
        if failed := run.summary["queries"] - run.summary["statuses"]["ok"]:
            # Another harness's verdict stands whatever the status.
            counted = ", and count as wrong" * (run.record["agent_facts"].get("kind") != "record")
            yield f"{failed} of the {run.summary['queries']} queries of {side.label} failed{counted}."
        if replaced := run.summary["replaced"]:
            yield f"In {side.label}, {replaced_in_words(replaced)}"
        grave = {note["code"]: note["cause"] for note in run.summary["warning_records"] if note["code"] in _GRAVE}
        yield from (f"{side.label}: {cause}" for cause in grave.values())
    if bounded := [side.label for side in sides if side.lower_bound]:
        yield f"The {by} of {listed(bounded)} are a lower bound: some calls' cost is unknown. So ranks may be wrong."
    if by == "tokens" and "model" in settings:
        yield "The models differ, so a token is neither the same text nor the same work in each."
    if len({run.summary["run_id"] for run in runs}) < len(runs):
        yield "One run is here more than once."
    twins = [
        found
        for (a, b), found in zip(itertools.combinations(range(len(runs)), 2), pairs, strict=True)
        if found["cost_per_query"]
        and found["cost_per_query"]["differs"]
        and all(own[a] == own[b] for name, own in settings.items() if name not in EXTENT)
    ]
    if twins:
        cause = "from elsewhere, such as other work on the machine. Trust no gap here that is not larger"
        if has_work_moved(twins[0]):
            cause = "from what is not recorded, such as a prompt's file, a variable or a library: their work differs"
        named = f"{twins[0]['a']} and {twins[0]['b']}{', among others,' * (len(twins) > 1)}"
        yield f"{named} have the same recorded settings, so their gap comes {cause}."
    if guessed := [side.label for side in sides if side.group and "estimated" in side.group[0]]:
        whose = "all these runs" if len(guessed) == len(sides) > 2 else listed(guessed)
        yield f"The joules of {whose} are estimated, wholly or in part, and hold only for ranking runs on one machine."
    if by == "joules" and (
        allowed := [found["drift_allowed"] for found in pairs if found["drift_allowed"] is not None]
    ):
        single = all(side.drift.passes == 1 for side in sides)
        if max(allowed):
            yield (
                f"The ratios allow for drift between runs of up to {1 + max(allowed):.2f}x: an assumed floor, or what "
                f"the runs show if that is more.{' Repeats would show it better.' * single}"
            )
