"""What `ipw plan` gives."""

from typing import Literal, TypedDict

from ipw._records.summary import Metric


class Costs(TypedDict):
    """Of all the queries, the pilot's among them, with 90% ranges. `setup_seconds` come on top of `seconds`."""

    queries: int
    seconds: Metric
    setup_seconds: float
    kwh: Metric
    usd: Metric
    # Whether some of the energy is estimated and not measured, and whether the dollars are electricity alone.
    kwh_is_estimate: bool
    usd_is_electricity: bool


class Needed(TypedDict):
    """What gives `metric` an interval of the width that was asked for. `reason` explains a null."""

    metric: Literal["joules_per_correct", "usd_per_correct", "joules_per_query", "usd_per_query", "accuracy"]
    questions: int | None
    passes: int | None
    reason: str | None


class RunForecast(Costs):
    """One run, or one cell of a study. `label` is a cell's."""

    label: str | None
    path: str
    questions: int
    passes: int
    pilot_queries: int
    needed: Needed
    notes: list[str]


class Forecast(Costs):
    """`command` does the rest, and asks nothing of the pilot again. `failures` has each cell without a forecast."""

    within: float
    command: str
    runs: list[RunForecast]
    failures: dict[str, str]
