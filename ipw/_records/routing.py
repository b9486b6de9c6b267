"""What each way of sharing questions between a local model and another would give."""

from typing import Literal, TypedDict

from ipw._records.note import Warned
from ipw._records.summary import Metric

Needs = Literal["categories", "a verifier", "the future"]


class ProviderJoules(TypedDict):
    """The range of an estimate, which is no interval."""

    low: float
    high: float


class Policy(TypedDict):
    """`sent` is the share of the questions that goes to the cloud. Differences of accuracy are shares too."""

    name: str
    sent: float
    needs: Needs | None
    deployable: bool
    accuracy: Metric
    usd_per_query: Metric
    joules_per_query: Metric
    # A hosted model's, which `joules_per_query` never includes.
    estimated_provider_joules_per_query: ProviderJoules | None
    # Its accuracy less that of sending the same share at random, and less that of sending everything.
    gain_over_random: Metric
    gain_over_cloud: Metric


class CategoryChoice(TypedDict):
    """Where a category goes, chosen on all the questions."""

    category: str
    questions: int
    local_accuracy: float
    cloud_accuracy: float
    goes_to: Literal["local", "cloud"]


class RouteSource(Warned):
    """One of the two runs or tables. `basis` and `dollars` say what its costs are, and are None if it has none."""

    label: str
    path: str
    questions: int
    basis: str | None
    dollars: Literal["list price", "as in the table", "electricity alone"] | None


class RoutingRecord(TypedDict):
    """What `ipw route --json` prints, but for the path of its page."""

    local: RouteSource
    cloud: RouteSource
    questions: int
    electricity_usd_per_kwh: float | None
    # The share that the local model gets right, and the share that it gets right or the cloud gets wrong too.
    local_serves: Metric
    local_loses_nothing: Metric
    policies: list[Policy]
    # Why each policy that `policies` lacks cannot be judged.
    unavailable: dict[str, str]
    categories: list[CategoryChoice]
    notes: list[str]
