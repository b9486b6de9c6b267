"""Dollars for a run on one's own hardware: its joules at a price for each kWh, and nothing else."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ipw._records.comparison import RunFigures
from ipw._records.summary import Metric, Summary
from ipw.analysis._figures import listed
from ipw.analysis._metrics import CLIENT_ONLY, JOULES_PER_KWH, scaled
from ipw.analysis._pairs import Side
from ipw.analysis._results import Results
from ipw.errors import UsageError


def check_price(usd_per_kwh: float | None) -> None:
    """Refuse what is no price."""
    if usd_per_kwh is not None and not 0 <= usd_per_kwh < math.inf:
        raise UsageError("--electricity-price is dollars for each kWh. Give a number of 0 or more, such as 0.15.")


def with_electricity(results: Results, usd_per_kwh: float | None) -> Results:
    """`results` with its joules as dollars in its summary, if a price is given. A hosted run keeps its list price."""
    check_price(usd_per_kwh)
    old = results.summary
    if usd_per_kwh is None or (old["totals"]["cost_usd"] is not None and "electricity_usd_per_kwh" not in old):
        return results
    if old["energy_scope"] == "client":
        logging.getLogger("ipw").warning("Note: --electricity-price is not used for %s. %s", results.path, CLIENT_ONLY)
        return results
    joules, first = old["totals"]["joules"], old["replaced"]
    summary: Summary = {
        **old,
        "electricity_usd_per_kwh": usd_per_kwh,
        "usd_per_query": as_dollars(old["joules_per_query"], usd_per_kwh),
        "usd_per_correct": as_dollars(old["joules_per_correct"], usd_per_kwh),
        "totals": {**old["totals"], "cost_usd": joules and joules * usd_per_kwh / JOULES_PER_KWH},
    }
    if first:
        summary["replaced"] = {**first, "usd_per_correct": as_dollars(first["joules_per_correct"], usd_per_kwh)}
    return replace(results, summary=summary)


def in_dollars(side: Side, row: RunFigures, usd_per_kwh: float) -> tuple[Side, RunFigures]:
    """A run that was set up to be compared by joules. Unlike a bill, its dollars keep the joules' drift and overlap."""
    questions = side.questions.assign(cost=side.questions.cost * usd_per_kwh / JOULES_PER_KWH)
    return replace(side, questions=questions, group=side.group and ()), {
        **row,
        "cost_per_query": as_dollars(row["cost_per_query"], usd_per_kwh),
        "cost_per_correct": as_dollars(row["cost_per_correct"], usd_per_kwh),
    }


def electricity_in_words(whose: str, usd_per_kwh: float, basis: str) -> str:
    """A sentence, for wherever such dollars are shown."""
    return (
        f"The dollars of {whose} are electricity alone, at ${usd_per_kwh:g} a kWh ({basis}). "
        "They leave out hardware, cooling, idle hours and whatever was not metered."
    )


def electricity_notes(runs: Sequence[Results], rows: Sequence[RunFigures]) -> Iterator[str]:
    """For a comparison or a table that shows dollars."""
    priced: dict[tuple[float, str], list[str]] = {}
    unpriced = []
    for run, row in zip(runs, rows, strict=True):
        if (price := run.summary.get("electricity_usd_per_kwh")) is not None:
            priced.setdefault((price, row["basis"]), []).append(row["label"])
        elif run.summary["energy_scope"] != "client" and run.summary["totals"]["cost_usd"] is None:
            unpriced.append(row["label"])
    for key, labels in priced.items():
        yield electricity_in_words("all these runs" if len(labels) == len(runs) > 2 else listed(labels), *key)
    if len({basis for _, basis in priced}) > 1:
        yield "That electricity is of unlike devices, so the ranks among those runs may be wrong. See --basis."
    if unpriced:
        yield f"--electricity-price USD_PER_KWH gives dollars to {listed(unpriced)}."


def as_dollars(joules: Metric, usd_per_kwh: float) -> Metric:
    """Joules as the dollars of their electricity."""
    return {**scaled(joules, usd_per_kwh / JOULES_PER_KWH), "electricity_only": True}
