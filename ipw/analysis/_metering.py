"""One recording through the ledger: its joules as columns, its books, and what was wrong with its sensors."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ipw.analysis._phase_columns import phase_columns
from ipw.energy._curve import Curve, curve_of, without
from ipw.energy._device import Device
from ipw.energy._ledger import Account, Ledger, Rows, attribute
from ipw.energy._work import Usage, Work
from ipw.telemetry._readings import ReadingsFile
from ipw.telemetry._remote.timeline import Timeline
from ipw.telemetry._spans import Span

_ESTIMATE = (
    "CPU energy is an estimate from busy time. It ranks runs on this machine, and may be off by a factor of two."
)
_BY_SENSOR = {
    "amd": "ipw's AMD sensor has not been run on the hardware. Check its watts against amd-smi.",
    "apple": "Energy on Apple silicon is macOS's own estimate, and ipw's sensor for it has not been run on the "
    "hardware. Check its watts against powermetrics.",
}
# An idle baseline is unsteady if its thirds differ by this part of it, and by more than these watts.
_UNSTEADY, _UNSTEADY_WATTS = 0.15, 2.0
_BUSY_UTILIZATION = 0.1
_NOTABLE_CLOCK_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Metered:
    """A row for each query and for each span; and for each device, by id, its joules in each query and its facts."""

    queries: pd.DataFrame
    spans: pd.DataFrame
    device_joules: dict[Device, np.ndarray]
    seen_joules: float
    between_joules: float
    facts: dict[str, dict[str, Any]]
    ledger: Ledger


class Sensed:
    """What the sensors of one recording saw. `sensors` is the sampler's facts, and `idle` the baseline's two times."""

    def __init__(self, path: Path, sensors: dict[str, Any], idle: tuple[float, float] | None = None) -> None:
        file = ReadingsFile(path)
        self.curves: dict[Device, Curve] = {}
        self.idle_watts: dict[Device, float] = {}
        self.warnings: list[str] = list(sensors.get("warnings", ()))
        self.last_unix = 0.0
        self._clocks: dict[Device, dict[str, float | None]] = {}
        for device in (Device(**device) for device in sensors["devices"]):
            timeline = file.timeline(device) if device.meter else None
            readings, others = file.of(device, timeline)
            curve = curve_of(device, readings)
            if timeline:
                device, curve = self._remote(device, curve, timeline)
            self.curves[device] = curve
            self.last_unix = max(self.last_unix, readings.unix.max(initial=0))
            thirds = _thirds_watts(curve, idle)
            self.idle_watts[device] = float(thirds.mean())
            if curve.faults:
                self.warnings.append(f"{device.id} {', and '.join(curve.faults)}.")
            if np.ptp(thirds) > max(_UNSTEADY * thirds.mean(), _UNSTEADY_WATTS):
                self.warnings.append(
                    f"The idle baseline of {device.id} is unsteady ({thirds.min():.0f} to {thirds.max():.0f} W), "
                    "and so is joules_above_idle. Stop other work, or raise --idle-seconds."
                )
            self.warnings += _disturbances(device, readings.unix, others, idle)
        file.close()
        if file.damaged_rows:
            self.warnings.append(
                f"{path.name} has damaged lines ({file.damaged_rows}), which count as gaps. Restore it from a copy."
            )

    def _remote(self, device: Device, curve: Curve, timeline: Timeline) -> tuple[Device, Curve]:
        device = replace(device, clock_error_seconds=timeline.error_seconds)
        self._clocks[device] = {
            "clock_ahead_seconds": timeline.ahead_seconds,
            "clock_drift_ppm": timeline.drift_ppm,
            "clock_error_seconds": timeline.error_seconds,
        }
        if timeline.error_seconds > _NOTABLE_CLOCK_SECONDS:
            self.warnings.append(
                f"The clock of {device.meter} is known only to {timeline.error_seconds:.2f} s, which widens the "
                "bounds. Run the client nearer to it."
            )
        for gap in timeline.gaps:
            curve = without(curve, *gap)
        return device, curve

    def attribute(self, work: Work) -> Metered:
        """Share out the joules among `work`, which has a query at least."""
        ledger = attribute(self.curves, work)
        accounts = ledger.accounts
        queries = self._columns({device: account.queries for device, account in accounts.items()})
        spans = self._columns({device: account.spans for device, account in accounts.items()})
        spans["attribution"] = pd.Series(ledger.attribution, dtype="str").where(spans.joules.notna())
        for name, chosen in [("lm_joules", work.span_is_lm), ("tool_joules", ~work.span_is_lm)]:
            queries[name] = np.bincount(work.span_query[chosen], spans.joules[chosen], len(queries)).astype(float)
        queries["overhead_joules"] = sum(account.overhead_joules for account in accounts.values())
        phases, calls = phase_columns(ledger, spans.joules.to_numpy()), work.span_is_lm
        spans["energy_note"] = spans.energy_note.fillna(phases.pop("energy_note"))
        spans = spans.join(phases)
        for name in ("queue_seconds", "prefill_joules", "decode_joules"):
            queries[name] = np.bincount(work.span_query[calls], spans[name][calls], len(queries)).astype(float)
        return Metered(
            queries,
            spans,
            {device: account.queries.joules for device, account in accounts.items()},
            sum(account.seen_joules for account in accounts.values()),
            sum(account.between_joules for account in accounts.values()),
            {device.id: self._facts(device, account) for device, account in accounts.items()},
            ledger,
        )

    def _columns(self, rows: dict[Device, Rows]) -> pd.DataFrame:
        columns: dict[str, Any] = {"joules": sum(own.joules for own in rows.values())}
        for kind in dict.fromkeys(device.kind for device in rows):
            columns[f"{kind}_joules"] = sum(own.joules for device, own in rows.items() if device.kind == kind)
        idle = sum(own.seconds * self.idle_watts[device] for device, own in rows.items())
        columns["joules_above_idle"] = np.maximum(columns["joules"] - idle, 0)
        columns["joules_low"] = sum(own.low for own in rows.values())
        columns["joules_high"] = sum(own.high for own in rows.values())
        columns |= {f"{device.id.replace('-', '_')}_joules": own.joules for device, own in rows.items()}
        note = np.full(len(columns["joules"]), None)
        for device, own in rows.items():
            note[own.guessed] = f"part of {device.id} is bridged or extrapolated"
        for device, own in rows.items():
            note[np.isnan(own.joules)] = f"{device.id} has no usable readings for part of this time"
        return pd.DataFrame(columns | {"energy_note": pd.Series(note, dtype="str")})

    def _facts(self, device: Device, account: Account) -> dict[str, Any]:
        curve = self.curves[device]
        return {
            "source": curve.source,
            "idle_watts": self.idle_watts[device],
            "step_seconds": curve.step_seconds,
            "delay_seconds": account.response and account.response.delay_seconds,
            "ramp_seconds": account.response and account.response.ramp_seconds,
            "counter_over_power": curve.counter_over_power,
            "faults": curve.faults,
            **self._clocks.get(device, {}),
        }


def _thirds_watts(curve: Curve, idle: tuple[float, float] | None) -> np.ndarray:
    if idle and len(curve.unix):
        start, end = np.clip(idle, curve.unix[0], curve.unix[-1])
        if end > start:
            return curve.between(np.linspace(start, end, 4)) * 3 / (end - start)
    return np.full(3, np.nan)


def _disturbances(
    device: Device, unix: np.ndarray, columns: dict[str, np.ndarray], idle: tuple[float, float] | None
) -> list[str]:
    processes = np.nan_to_num(columns["processes"]).max(initial=0)
    throttled = columns["throttled"][~np.isnan(columns["throttled"])]
    # Utilization looks back, so the first half of the baseline may still show the warm-up.
    resting = columns["utilization"][(unix > sum(idle) / 2) & (unix < idle[1])] if idle else np.empty(0)
    resting = resting[~np.isnan(resting)]
    found = [_BY_SENSOR[device.sensor]] if device.sensor in _BY_SENSOR else [_ESTIMATE] * (device.source == "estimate")
    if device.shared:
        found.append(f"{device.id} is metered as a whole board, since a slice or die has no meter. Keep the rest idle.")
    if processes > 1:
        found.append(f"{processes:.0f} processes used {device.id}, and all their energy is counted. Stop the others.")
    if len(resting) and resting.mean() > _BUSY_UTILIZATION:
        found.append(
            f"{device.id} was {resting.mean():.0%} busy during the idle baseline. Other processes' energy is counted "
            "too, so stop them."
        )
    if throttled.any():
        found.append(
            f"{device.id} was throttled by its power cap or by heat {throttled.mean():.0%} of the time. "
            "Compare only with runs under the same limits."
        )
    return found


def work_of(starts: np.ndarray, ends: np.ndarray, spans_of_query: list[list[Span]]) -> Work:
    """Queries and their spans, in the ledger's form."""
    spans = [(query, span) for query, own in enumerate(spans_of_query) for span in own]
    index = {(query, span.metadata.get("span_id", 0)): i for i, (query, span) in enumerate(spans)}
    query_of = np.array([query for query, _ in spans], int)
    labels: dict[str, int] = {}
    return Work(
        query_start=starts,
        query_end=ends,
        span_start=np.clip([span.start_unix for _, span in spans], starts[query_of], ends[query_of]),
        span_end=np.clip([span.end_unix for _, span in spans], starts[query_of], ends[query_of]),
        span_query=query_of,
        span_is_lm=np.array([span.kind == "lm" for _, span in spans], bool),
        span_parent=np.array([index.get((query, span.metadata.get("parent_id")), -1) for query, span in spans], int),
        span_label=np.array([labels.setdefault(span.name, len(labels)) for _, span in spans], int),
        usage=Usage.of([span.metadata for _, span in spans]),
    )


def source_of(devices: list[Device]) -> str:
    """`measured`, `estimated` or `mixed`."""
    estimated = {device.source == "estimate" for device in devices}
    return "mixed" if len(estimated) > 1 else "estimated" if True in estimated else "measured"
