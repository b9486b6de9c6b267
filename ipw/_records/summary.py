"""summary.json, and its parts. None is unknown; while a summary is being made, so is NaN."""

from typing import Literal, NotRequired, TypedDict

from ipw._records.calls import Tokens
from ipw._records.note import Warned
from ipw._records.run import Scope
from ipw._records.sensors import DeviceFacts, Kind
from ipw._records.verification import Verification

EnergySource = Literal["measured", "estimated", "mixed"]


class Metric(TypedDict):
    """A figure with its 95% interval, and a `reason` wherever one of the three is None."""

    value: float | None
    low: float | None
    high: float | None
    reason: NotRequired[str]
    # The queries, or the calls, that it could not count.
    left_out: NotRequired[int]
    # Only on dollars that lack the cost of some calls. Then `high` is None.
    lower_bound: NotRequired[bool]
    # Only on dollars that are joules at --electricity-price.
    electricity_only: NotRequired[bool]
    # Only on a routing policy's joules, where they lack those of a cloud that was not metered.
    local_only: NotRequired[bool]


class Metrics(TypedDict):
    """The headline figures."""

    accuracy: Metric
    joules_per_query: Metric
    joules_per_correct: Metric
    intelligence_per_joule: Metric
    intelligence_per_watt: Metric
    joules_per_output_token: Metric
    seconds_per_query: Metric
    usd_per_query: Metric
    usd_per_correct: Metric


class Selection(TypedDict):
    """How the questions were chosen."""

    split: str | None
    available: int
    count: int
    method: Literal["all", "first", "sample"]
    seed: int | None


class Statuses(TypedDict):
    """How many queries ended in each way."""

    ok: int
    error: int
    timeout: int


class Phases(TypedDict):
    """How the model calls' phases are known. `calls` counts them by `phase_source`."""

    calls: dict[str, int]
    remedy: str | None
    stray_joules: float
    cached_tokens_known: bool
    mean_batch_reason: str | None


class Serving(TypedDict):
    """How the server spent its time."""

    joules_per_input_token: Metric
    joules_per_decoded_token: Metric
    mean_batch: float | None
    phases: Phases


class DeviceName(TypedDict):
    """Which device."""

    id: str
    kind: Kind
    name: str


class DeviceJoules(DeviceName):
    """One of the devices that the run's joules sum."""

    source: Literal["counter", "power", "estimate"]
    meter: str | None
    host_meter: NotRequired[str | None]
    joules: float | None
    idle_watts: float | None


class Books(TypedDict):
    """The first is the sum of the other three."""

    seen_joules: float | None
    query_joules: float | None
    interrupted_joules: float | None
    between_joules: float | None


class RecordingSensors(TypedDict):
    """What the ledger found of one recording's devices, by id."""

    recording: int
    devices: dict[str, DeviceFacts]


class Stretch(TypedDict):
    """When work that was not the run's went on, and about what it took."""

    start_unix: float
    end_unix: float
    joules: float


class OtherPower(Stretch):
    """Power that the run's calls do not explain."""

    seen_by: Literal["power"]
    devices: list[str]


class OtherTokens(Stretch):
    """Tokens that the server counted beyond the run's."""

    seen_by: Literal["tokens"]
    input_tokens: int
    output_tokens: int


OtherWork = OtherPower | OtherTokens


class EnergyFacts(TypedDict):
    """What the joules are made of. `energy_reasons` says why each of the others that is None is so."""

    energy_source: EnergySource
    energy_basis: list[DeviceJoules]
    machines: list[DeviceJoules]
    measured_joules: float | None
    estimated_joules: float | None
    idle_watts: float | None
    books: Books
    sensors: list[RecordingSensors]
    other_work: list[OtherWork]
    energy_reasons: dict[str, str]


class Totals(Tokens):
    """Sums of the queries' columns; None if any query's part is unknown, unless `cost_is_lower_bound` says so."""

    lm_calls: int | None
    tool_calls: int | None
    joules: float | None
    lm_joules: float | None
    tool_joules: float | None
    overhead_joules: float | None
    prefill_joules: float | None
    decode_joules: float | None
    gpu_joules: float | None
    cpu_joules: float | None
    dram_joules: float | None
    machine_joules: float | None
    joules_above_idle: float | None
    cost_usd: float | None
    provider_joules_low: float | None
    provider_joules_high: float | None


class Part(TypedDict):
    """Some of the queries, and their share of the run's joules."""

    queries: int
    joules: float | None
    share: float | None


class OutcomePart(Part):
    """The queries with one outcome."""

    outcome: str


class Group(Part):
    """Some of the queries, with figures of their own."""

    accuracy: Metric
    joules_per_query: Metric
    joules_per_correct: Metric


class CategoryGroup(Group):
    """The queries of one category."""

    category: str


class PassGroup(Group):
    """The queries of one pass."""

    repeat: int


class ToolPart(TypedDict):
    """The calls of one tool."""

    tool: str
    calls: int
    errors: int
    seconds: float
    joules: float | None
    share: float | None
    inferred: bool


class ModelPart(TypedDict):
    """The calls of one model."""

    model: str
    calls: int
    errors: int
    input_tokens: int | None
    output_tokens: int | None
    seconds: float
    joules: float | None
    share: float | None


class PassSpread(TypedDict):
    """Standard deviations between the whole passes: of accuracy, and of joules as a share of their mean."""

    passes: int
    accuracy: float | None
    joules: float | None


class Latency(TypedDict):
    """Percentiles of the queries' seconds."""

    p50: Metric
    p90: Metric
    p95: Metric
    p99: Metric


class Breakdowns(TypedDict):
    """Where the joules and the seconds went."""

    by_outcome: list[OutcomePart]
    by_category: list[CategoryGroup]
    by_tool: list[ToolPart]
    by_model: list[ModelPart]
    by_pass: list[PassGroup]
    pass_spread: PassSpread | None
    drift_over_run: float | None
    latency_seconds: Latency


class Carbon(TypedDict, total=False):
    """What a summary gains from a carbon intensity."""

    carbon_grams_per_kwh: float
    co2e_grams_per_query: Metric
    co2e_grams_per_correct: Metric


class Electricity(TypedDict, total=False):
    """What a summary gains where its dollars are electricity alone."""

    electricity_usd_per_kwh: float


class Replaced(TypedDict):
    """How many failed attempts were replaced by asking again, and the run's figures on first attempts."""

    attempts: int
    accuracy: Metric
    joules_per_correct: Metric
    joules_per_query: Metric
    usd_per_correct: Metric


class Unclaimed(TypedDict):
    """The model calls of a recording that belong to no query. Their joules are among the books' `between_joules`."""

    calls: int
    joules: float | None


class Summary(Metrics, Serving, EnergyFacts, Breakdowns, Warned, Carbon, Electricity):
    """summary.json."""

    run_id: str
    agent: str
    model: str
    dataset: str
    selection: Selection
    scorer: str
    finished: bool
    planned: int
    queries: int
    questions: int
    scored: int
    correct: int
    statuses: Statuses
    # How many queries carry each flag.
    flags: dict[str, int]
    unread_attachments: int
    replaced: Replaced | None
    outside_queries: Unclaimed | None
    verification: Verification | None
    energy_scope: Scope
    seconds: float
    harness_cpu_seconds: float | None
    machine_cpu_seconds: float | None
    totals: Totals
    cost_is_lower_bound: bool
