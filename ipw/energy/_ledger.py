"""The ledger: every joule that the meter saw, in exactly one place."""

from collections.abc import Mapping
from dataclasses import dataclass

from ipw.energy._curve import Readings, joules_between
from ipw.energy._device import Device
from ipw.energy._policy import Policy, Shares, Work


@dataclass(frozen=True, slots=True)
class Account:
    """One device's joules."""

    shares: Shares
    seen_joules: float


def attribute(
    readings: Mapping[Device, Readings], work: Work, start_unix: float, end_unix: float
) -> dict[Device, Account]:
    """Share out what each device drew between `start_unix` and `end_unix`."""
    policy = Policy(work, start_unix, end_unix)
    model_kind = "gpu" if any(device.kind == "gpu" for device in readings) else "cpu"
    accounts = {}
    for device, own in readings.items():
        slices = joules_between(device, own, policy.borders)
        accounts[device] = Account(policy.share(slices, runs_model=device.kind == model_kind), float(slices.sum()))
    return accounts
