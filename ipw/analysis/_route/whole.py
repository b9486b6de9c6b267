"""`ipw route`, from two runs or tables to every policy's figures."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ipw._records.routing import CategoryChoice, Policy, RouteSource, RoutingRecord
from ipw._records.summary import Metric
from ipw.analysis._electricity import check_price, electricity_in_words
from ipw.analysis._likeness import KINDS, energy_group
from ipw.analysis._results import Results, load
from ipw.analysis._route.categories import choices, folds_of, sent_by_category
from ipw.analysis._route.matching import matched
from ipw.analysis._route.policies import policy_of, rules_of, share_of
from ipw.analysis._route.source import Source, source_of_run
from ipw.analysis._route.table import source_of_table
from ipw.errors import UsageError


@dataclass(frozen=True, eq=False)
class Routing:
    """Each field is the key of that name in the JSON. Figures are over the `questions` that both have a verdict for."""

    local: RouteSource = field(repr=False)
    cloud: RouteSource = field(repr=False)
    questions: int
    electricity_usd_per_kwh: float | None = field(repr=False)
    local_serves: Metric
    local_loses_nothing: Metric = field(repr=False)
    policies: list[Policy] = field(repr=False)
    unavailable: dict[str, str] = field(repr=False)
    categories: list[CategoryChoice] = field(repr=False)
    notes: list[str] = field(repr=False)

    def to_dict(self) -> RoutingRecord:
        """What `ipw route --json` prints."""
        return RoutingRecord(**vars(self))  # type: ignore[typeddict-item]


def route(
    local: Results | str | os.PathLike[str],
    cloud: Results | str | os.PathLike[str],
    *,
    electricity_price: float | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Routing:
    """Say what each policy for sending questions from `local` to `cloud` would give.

    Each is a run, its folder, or a table with `query_id` and `correct`. `electricity_price` is in dollars for each kWh.
    `encoding` and `sheet` are the tables'.
    """
    check_price(electricity_price)
    given = [own if isinstance(own, Results) else _opened(Path(own).expanduser()) for own in (local, cloud)]
    names = [own.name if isinstance(own, Path) else own.summary["model"] for own in given]
    names = names if names[0] != names[1] else [f"{names[0]} (local)", f"{names[1]} (cloud)"]
    sources = [
        source_of_table(own, name, encoding, sheet) if isinstance(own, Path) else source_of_run(own, name)
        for own, name in zip(given, names, strict=True)
    ]
    here, there, left_out = matched(*(source.priced(electricity_price) for source in sources))
    mine, theirs, unavailable = here.means["correct"], there.means["correct"], {}
    named = here.texts.category if here.texts.category.notna().any() else there.texts.category
    category, kinds = pd.factorize(named.fillna("(none)"))
    sent, chosen = None, []
    if 1 < len(kinds) < len(category):
        sent = sent_by_category(category, folds_of(here.texts.query_id), theirs - mine)
        chosen = choices(kinds.tolist(), category, mine, theirs)
    else:
        unavailable["by_category"] = "It needs two categories or more, with several questions in some."
    policies = [policy_of(rule, here, there) for rule in rules_of(here, there, sent)]
    if all(policy["name"] != "on_failure" for policy in policies):
        unavailable["on_failure"] = f"It needs a status column in {names[0]}."
    runs = [own for own in given if isinstance(own, Results)]
    notes = [*left_out, *here.notes, *there.notes, *_on_costs(here, there, policies, electricity_price)]
    notes += _on_likeness(here, there, runs, policies)
    shares = share_of(mine), share_of(1 - (1 - mine) * theirs)
    return Routing(here.facts, there.facts, len(mine), electricity_price, *shares, policies, unavailable, chosen, notes)


def _opened(path: Path) -> Results | Path:
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give a run's folder, or a table with query_id and correct.")
    return load(path) if path.is_dir() else path


def _on_costs(local: Source, cloud: Source, policies: list[Policy], price: float | None) -> Iterator[str]:
    for facts in (local.facts, cloud.facts):
        if "estimated" in (facts["basis"] or ""):
            yield f"The joules of {facts['label']} are estimated, wholly or in part."
        if price is not None and facts["dollars"] == "electricity alone":
            yield electricity_in_words(facts["label"], price, str(facts["basis"]))
        elif price is not None and not (facts["basis"] or facts["dollars"]):
            yield f"--electricity-price is not used for {facts['label']}, since no joules were metered for its model."
    metrics = [policy[key] for key in ("usd_per_query", "joules_per_query") for policy in policies]
    yield from dict.fromkeys(metric["reason"] for metric in metrics if "reason" in metric)
    if any(policy["estimated_provider_joules_per_query"] for policy in policies):
        yield "A provider's joules are EcoLogits' estimate, not measured, and are never added to those metered."


def _on_likeness(local: Source, cloud: Source, runs: list[Results], policies: list[Policy]) -> Iterator[str]:
    bases = local.facts["basis"], cloud.facts["basis"]
    if all(bases) and (bases[0] != bases[1] or len({energy_group(run, KINDS) for run in runs}) > 1):
        yield (
            f"The joules were metered differently, or estimated on different machines ({bases[0]}; {bases[1]}). "
            "They are added as they are, so they may rank the policies wrongly."
        )
    if len({run.summary["scorer"] for run in runs}) > 1:
        yield "The scorers differ, which alone can change accuracy. Use ipw report --scorer or --verdicts."
    if Path(local.facts["path"]).resolve() == Path(cloud.facts["path"]).resolve():
        yield "LOCAL and CLOUD are the same."
    elif (policies[0]["gain_over_cloud"]["low"] or 0) > 0 or (bases[1] and not bases[0]):
        yield f"{local.facts['label']} is taken as the local model. If it is the other one, swap the two."
