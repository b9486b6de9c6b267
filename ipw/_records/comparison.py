"""A comparison of runs, and its parts. A cost is in joules, dollars or tokens, as `by` says."""

from typing import NotRequired, TypedDict

from ipw._records.note import Warned
from ipw._records.summary import Metric


class RunFigures(Warned):
    """One run's own figures."""

    label: str
    path: str
    run_id: str
    agent: str
    model: str
    dataset: str
    questions: int
    queries: int
    basis: str
    accuracy: Metric
    cost_per_query: Metric
    cost_per_correct: Metric
    not_ranked_because: str | None


class RankedRun(RunFigures):
    """The same, with its place among the runs of its group. None where it is ranked against no other."""

    # The names of its row and its columns in the table of systems. A group never spans two benchmarks.
    system: str
    benchmark: str
    group: int | None
    rank: int | None
    frontier: bool | None


class ContrastRecord(TypedDict):
    """A ratio of costs or a difference in accuracy; None is infinite. If it cannot tell, `questions_needed` would."""

    value: float | None
    low: float | None
    high: float | None
    differs: bool
    questions_needed: int | None


class Pair(TypedDict):
    """`b` against `a`, on the questions that they share. Where a contrast is None, `sentences` says why."""

    a: str
    b: str
    questions: int
    cost_per_correct: ContrastRecord | None
    cost_per_query: ContrastRecord | None
    accuracy: ContrastRecord | None
    drift_allowed: float | None
    # Ratios of the work for each query, and of joules per token, as far as they are known.
    moved: dict[str, ContrastRecord]
    sentences: list[str]
    # Those of the sentences that say where a gap comes from.
    causes: list[str]


class GateCheck(TypedDict):
    """`cost`, a ratio, or `accuracy`, a difference, against its limit. `holds` is None if the data cannot tell."""

    name: str
    holds: bool | None
    limit: float
    value: float | None
    low: float | None
    high: float | None
    questions_needed: int | None
    sentence: str


class Gate(TypedDict):
    """`holds` is False if any check fails, else None if any cannot tell."""

    holds: bool | None
    checks: list[GateCheck]


class Benchmark(TypedDict):
    """Runs that asked the same questions, or a part of them. `questions` is the most that any asked."""

    name: str
    questions: int


class SystemCell(TypedDict):
    """One system on one benchmark. `run` is its label; it is `partial` if unfinished, or if others asked more."""

    run: str
    questions: int
    partial: bool
    metrics: dict[str, Metric]


class SystemRow(TypedDict):
    """`benchmarks` lacks those that it was not run on. With only one benchmark, there is no `overall`."""

    system: str
    benchmarks: dict[str, SystemCell]
    overall: dict[str, Metric] | None


class SystemTable(TypedDict):
    """`metrics` maps each name to its heading, and `method` says how `overall` is made."""

    metrics: dict[str, str]
    benchmarks: list[Benchmark]
    systems: list[SystemRow]
    method: str | None
    notes: list[str]


class ComparisonRecord(TypedDict):
    """What `ipw compare --json` prints, but for the path of its page."""

    by: str
    runs: list[RankedRun]
    pairs: list[Pair]
    gate: NotRequired[Gate]
    table: SystemTable
    # Each run's value of every setting that differs.
    settings: dict[str, list[object]]
    notes: list[str]
