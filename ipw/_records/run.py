"""run.json, and its parts."""

from typing import Any, Literal, NotRequired, TypedDict

from ipw._records.calls import AgentFacts
from ipw._records.questions import DatasetFacts
from ipw._records.sensors import SensorFacts
from ipw._records.shared import SharedAgent, SharedSensors
from ipw._records.verification import Verification

# Whether the sensors see the model's work, or the client's alone.
Scope = Literal["full", "client"]


class EngineFacts(TypedDict, total=False):
    """What the embedded engine runs on. Empty for any other server."""

    gpu: bool
    threads: int


class ServerFacts(EngineFacts):
    """What the model's server tells of itself; None for what it does not. A shareable copy has no `model`."""

    software: str | None
    version: str | None
    model: NotRequired[str | None]
    quantization: str | None
    context_tokens: int | None


class RequestFacts(TypedDict):
    """How the model is asked. `api` is None for a provider's own or a program's choice; `refused` are not sent."""

    api: Literal["chat", "responses"] | None
    refused: list[str]


class PriceFacts(TypedDict):
    """A hosted model's entry in the price list. `usd` has the rates in the list's own form."""

    source: str
    provider: str
    model: str
    usd: dict[str, object]
    provider_energy_source: NotRequired[str]


class Hardware(TypedDict):
    """The machine that ran ipw. A shareable copy has the hash `machine` in place of `host`."""

    host: NotRequired[str]
    system: str
    cpu: str
    logical_cpus: int | None
    memory_bytes: int
    machine: NotRequired[str]


class CodeFacts(TypedDict):
    """The user's code. `source` is None where no file of it is found. A shareable copy has the first three alone."""

    commit: str | None
    clean: bool | None
    source: str | None
    files: NotRequired[dict[str, str]]
    # Why there is no commit.
    reason: NotRequired[str]


class MachineFacts(TypedDict):
    """What serves the model, and what meters it."""

    model: str
    energy_scope: Scope
    server: ServerFacts
    sensors: SensorFacts | SharedSensors
    hardware: Hardware


class RunFacts(MachineFacts):
    """All that is known of a run before it has a folder."""

    created: str
    agent: str
    dataset: DatasetFacts
    scorer: str
    # The user's settings, by the names of `RunConfig`.
    config: dict[str, Any]
    # Relative paths in the settings start here. A shareable copy lacks it.
    working_directory: NotRequired[str]
    agent_facts: AgentFacts | SharedAgent
    requests: NotRequired[RequestFacts]
    code: NotRequired[CodeFacts]
    price: PriceFacts | None
    verification: NotRequired[Verification | None]
    # Of `ipw`, of `python`, and of packages by name.
    versions: dict[str, str]


class Stamp(TypedDict):
    """What the store adds."""

    format_version: int
    run_id: str
    shareable: NotRequired[bool]


class RunRecord(Stamp, RunFacts):
    """run.json."""


def is_open_ended(record: RunFacts) -> bool:
    """Whether someone else chose the queries, so that their number is not known beforehand."""
    return record["dataset"]["count"] is None


def count_of(record: RunFacts) -> int:
    """How many questions ipw itself chose: none, in an open-ended run."""
    return record["dataset"]["count"] or 0
