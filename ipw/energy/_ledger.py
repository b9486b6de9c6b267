"""The ledger: every joule that the meter saw, in exactly one place, with bounds."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ipw.energy._curve import Curve
from ipw.energy._device import Device, model_devices
from ipw.energy._policy import Policy, Shares
from ipw.energy._response import Response
from ipw.energy._service import Service
from ipw.energy._split import Split, split
from ipw.energy._unexplained import Excess, excesses
from ipw.energy._work import Work

# Only a span of two steps is sure to hold a whole one.
RESOLVING_STEPS = 2
# Unexplained power is reported from this part of what all the devices draw.
_NOTABLE = 0.05


@dataclass(frozen=True, slots=True)
class Rows:
    """One device's part in each query, or in each span. NaN is unknown."""

    joules: np.ndarray
    low: np.ndarray
    high: np.ndarray
    # The device's time, shared out as its joules are.
    seconds: np.ndarray
    # Whether some of the joules are bridged or extrapolated.
    guessed: np.ndarray


@dataclass(frozen=True, slots=True)
class Account:
    """One device's joules."""

    queries: Rows
    spans: Rows
    overhead_joules: np.ndarray
    # Parts of each span's joules, if the device runs the model.
    prefill_joules: np.ndarray
    decode_joules: np.ndarray
    runs_model: bool
    # What it drew beyond its rest while calls were open and none was served: a sign that the phases are misplaced.
    stray_joules: float
    between_joules: float
    seen_joules: float
    response: Response | None


@dataclass(frozen=True, slots=True)
class Ledger:
    """An account for each device, and for each span `resolved`, `interpolated` or `shared`."""

    accounts: dict[Device, Account]
    attribution: np.ndarray
    # The model calls, and the span of each.
    service: Service
    call_span: np.ndarray
    # Power that the work does not explain, with the devices that drew it.
    unexplained: dict[Excess, list[Device]]


def attribute(curves: Mapping[Device, Curve], work: Work) -> Ledger:
    """Share out what each device drew from the start of the first query to the end of the last."""
    policy = Policy(work, work.query_start.min(), work.query_end.max())
    models = model_devices(curves)
    early = policy.service.phases.late_seconds

    def cut(device: Device) -> Split:
        return split(
            curves[device], policy.borders, policy.states, device.clock_error_seconds, early * (device in models)
        )

    # Two at a time, since each takes much memory in a long run.
    with ThreadPoolExecutor(2) as pool:
        splits = dict(zip(curves, pool.map(cut, curves), strict=True))
    if models:
        policy.weigh(policy.service.fit(np.sum([splits[device].joules for device in models], axis=0)))
    accounts = {device: _account(policy, slices, device in models) for device, slices in splits.items()}
    mean_watts = sum(np.nansum(own.joules) for own in splits.values()) / max(np.ptp(policy.borders), 1e-9)
    unexplained = {
        excess: devices
        for devices in (models, [device for device in curves if device not in models])
        if devices and len(policy.call_span)
        for excess in _unexplained(policy, {device: splits[device] for device in devices})
        if excess.joules > _NOTABLE * mean_watts * (excess.end_unix - excess.start_unix)
    }
    # Beside a GPU, the CPU estimate is read seldom: its watts are rougher than its timing.
    timed = [own for device, own in splits.items() if device.sensor != "estimate" or device in models]
    resolution = max((slices.resolution_seconds for slices in timed or splits.values()), default=0)
    attribution = np.where(work.span_end - work.span_start >= RESOLVING_STEPS * resolution, "resolved", "interpolated")
    shared = policy.overlapped() | any(device.shared for device in curves)
    return Ledger(accounts, np.where(shared, "shared", attribution), policy.service, policy.call_span, unexplained)


def _unexplained(policy: Policy, splits: dict[Device, Split]) -> list[Excess]:
    """The work is the seconds in each state, the calls' seconds of service, and their tokens."""
    service, seconds, states = policy.service, np.diff(policy.borders), policy.states
    joules = np.sum([own.joules for own in splits.values()], axis=0)
    if any(device.kind != "gpu" for device in splits):
        # A tool or an agent may keep the CPU busy at one time, and wait at another.
        joules[policy.outside_calls] = np.nan
    joules[policy.beside_unseen] = np.nan
    # Calls that wait, while none is served, explain no more than a device at rest.
    resting = (states == 1) & (service.open_calls > 0)
    joules -= resting * seconds * sum(own.least_watts for own in splits.values())
    work = [seconds * (states == state) * ~resting for state in np.unique(states[~resting])]
    work += [seconds * service.served, *service.tokens()]
    return excesses(policy.borders, joules, work, service.busy_seconds / len(policy.call_span))


def _account(policy: Policy, slices: Split, runs_model: bool) -> Account:
    def share(amounts: np.ndarray) -> Shares:
        return policy.share(amounts, runs_model=runs_model)

    best, guessed, seconds = share(slices.joules), share(slices.guessed_joules), share(np.diff(policy.borders))
    possible = [best, *map(share, slices.others)]

    def rows(of: str, spread: np.ndarray, doubt: np.ndarray) -> Rows:
        joules, guess, time = getattr(best, of), getattr(guessed, of), getattr(seconds, of)
        others = [getattr(other, of) for other in possible]
        # The errors of the sensor and of the phases are independent.
        low = np.min(others, axis=0) - np.hypot(spread, doubt[0]) - guess
        high = np.max(others, axis=0) + np.hypot(spread, doubt[1]) + guess
        high = np.minimum(high, slices.most_watts * time + doubt[1])
        return Rows(joules, low.clip(0), np.maximum(high, joules), time, guess > 1e-9)

    query, span = policy.spread(slices.border_errors, runs_model=runs_model)
    query_doubt, span_doubt = policy.doubt(slices.joules) if runs_model else np.zeros((2, 2))
    above_rest = np.nan_to_num(slices.joules - slices.least_watts * np.diff(policy.borders))
    waiting = (policy.service.open_calls > 0) & (policy.states > 0) & ~policy.beside_unseen
    return Account(
        queries=rows("query", query, query_doubt),
        spans=rows("span", span, span_doubt),
        overhead_joules=best.overhead,
        prefill_joules=best.prefill,
        decode_joules=best.decode,
        runs_model=runs_model,
        stray_joules=max(float(above_rest[waiting].sum()), 0) * runs_model,
        between_joules=float(best.between),
        seen_joules=float(slices.joules.sum()),
        response=slices.response,
    )
