"""One recording through the ledger: its joules as columns, its books, and what was wrong with its sensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ipw._records.note import Note, sensor_notes
from ipw._records.sensors import DeviceFacts, SensorFacts
from ipw._records.shared import SharedDevice, SharedSensors
from ipw._records.summary import EnergySource
from ipw.analysis._phase_columns import phase_columns
from ipw.energy import (
    RESOLVING_STEPS,
    Account,
    Curve,
    Device,
    Ledger,
    Rows,
    Usage,
    Work,
    attribute,
    baseline_watts,
    counted,
    curve_of,
    is_above,
    is_slow,
    least_run_seconds,
    quiet_watts,
    without,
)
from ipw.telemetry import ReadingsFile, Span, Timeline

_BY_SENSOR = {
    "estimate": Note(
        "cpu_estimated",
        "CPU energy is an estimate from busy time. It ranks runs on this machine, and may be off by a factor of two.",
        "See ipw doctor.",
    ),
    "amd": Note(
        "amd_untested", "ipw's AMD sensor has not been run on the hardware.", "Check its watts against amd-smi."
    ),
    "hwmon": Note(
        "hwmon_untested", "ipw's hwmon sensor has not been run on the hardware.", "Check its watts against a plug."
    ),
    "battery": Note(
        "battery_untested", "ipw's battery sensor has not been run on the hardware.", "Check its watts against upower."
    ),
    "apple": Note(
        "apple_untested",
        "Energy on Apple silicon is macOS's own estimate, and ipw's sensor for it has not been run on the hardware.",
        "Check its watts against powermetrics.",
    ),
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
    facts: dict[str, DeviceFacts]
    ledger: Ledger
    # Each span's `energy_note`, where that says why its timings or its stream were passed over.
    phase_notes: pd.Series
    # As `device_joules`, for the whole machines that `joules` leaves out.
    machine_joules: dict[Device, np.ndarray]


class Sensed:
    """What the sensors of one recording saw. `sensors` is the sampler's facts, and `idle` the baseline's two times."""

    def __init__(
        self, path: Path, sensors: SensorFacts | SharedSensors, idle: tuple[float, float] | None = None
    ) -> None:
        file = ReadingsFile(path)
        self.curves: dict[Device, Curve] = {}
        self.idle_watts: dict[Device, float] = {}
        # The times of its readings, and their values.
        self.utilization: dict[Device, tuple[np.ndarray, np.ndarray]] = {}
        self.warnings = sensor_notes(sensors.get("warnings", []), sensors.get("warning_records", []))
        self.last_unix = 0.0
        self._timelines: dict[Device, Timeline] = {}
        for device in devices_in(sensors):
            timeline = file.timeline(device) if device.meter else None
            readings, others = file.of(device, timeline)
            curve = curve_of(device, readings, file.gaps(device, timeline))
            if timeline:
                device, curve = self._remote(device, curve, timeline)
            self.curves[device] = curve
            self.last_unix = max(self.last_unix, readings.unix.max(initial=0))
            thirds = baseline_watts(curve, idle)
            self.idle_watts[device] = float(thirds.mean())
            if curve.faults:
                cause = f"{device.id} {', and '.join(curve.faults)}."
                self.warnings.append(Note("readings_faulty", cause, "See the energy_note column, and ipw doctor."))
            self.warnings += _baseline_notes(device, curve, thirds, idle) if idle else ()
            read = ~np.isnan(others["utilization"])
            self.utilization[device] = readings.unix[read], others["utilization"][read]
            self.warnings += _disturbances(device, readings.unix, others, idle)
        file.close()
        if file.damaged_rows:
            cause = f"{path.name} has damaged lines ({file.damaged_rows}), which count as gaps."
            self.warnings.append(Note("readings_damaged", cause, "Restore it from a copy."))

    def _remote(self, device: Device, curve: Curve, timeline: Timeline) -> tuple[Device, Curve]:
        device = replace(device, clock_error_seconds=timeline.error_seconds)
        self._timelines[device] = timeline
        if (seconds := timeline.error_seconds) > _NOTABLE_CLOCK_SECONDS:
            cause = f"The clock of {device.meter} is known only to {seconds:.2f} s, which widens the bounds."
            self.warnings.append(Note("clock_uncertain", cause, "Run the client nearer to it."))
        for gap in timeline.gaps:
            curve = without(curve, *gap)
        return device, curve

    def attribute(self, work: Work) -> Metered:
        """Share out the joules among `work`, which has a query at least."""
        basis = counted(self.curves)
        ledger = attribute({device: self.curves[device] for device in basis}, work)
        accounts = ledger.accounts
        self.warnings += [note for note in _too_slow(self.curves, work) if note not in self.warnings]
        queries = self._columns({device: account.queries for device, account in accounts.items()})
        spans = self._columns({device: account.spans for device, account in accounts.items()})
        spans["attribution"] = pd.Series(ledger.attribution, dtype="str").where(spans.joules.notna())
        is_plain = np.isin(np.arange(len(spans)), work.plain)
        is_tool = ~work.span_is_lm & ~is_plain
        for name, chosen in [("lm_joules", work.span_is_lm), ("tool_joules", is_tool), ("overhead_joules", is_plain)]:
            queries[name] = np.bincount(work.span_query[chosen], spans.joules[chosen], len(queries)).astype(float)
        queries["overhead_joules"] += sum(account.overhead_joules for account in accounts.values())
        phases, calls = phase_columns(ledger, spans.joules.to_numpy()), work.span_is_lm
        phase_notes = phases.pop("energy_note").where(spans.energy_note.isna())
        spans["energy_note"] = spans.energy_note.fillna(phase_notes)
        spans = spans.join(phases)
        for name in ("queue_seconds", "prefill_joules", "decode_joules"):
            queries[name] = np.bincount(work.span_query[calls], spans[name][calls], len(queries)).astype(float)
        # A whole machine contains the devices, so it has a ledger of its own.
        apart = {
            device: curve for device, curve in self.curves.items() if device.kind == "machine" and device not in basis
        }
        uncounted = attribute(apart, work).accounts if apart else {}
        machines = {device: own for device, own in (accounts | uncounted).items() if device.kind == "machine"}
        return Metered(
            queries.assign(**_by_device({device: account.queries for device, account in machines.items()})),
            spans.assign(**_by_device({device: account.spans for device, account in machines.items()})),
            {device: account.queries.joules for device, account in accounts.items()},
            sum(account.seen_joules for account in accounts.values()),
            sum(account.between_joules for account in accounts.values()),
            {device.id: self._facts(device, account) for device, account in accounts.items()},
            ledger,
            phase_notes,
            {device: account.queries.joules for device, account in uncounted.items()},
        )

    def _columns(self, rows: dict[Device, Rows]) -> pd.DataFrame:
        columns: dict[str, np.ndarray | int] = {"joules": sum(own.joules for own in rows.values())}
        columns |= _by_kind(rows)
        idle = sum(own.seconds * self.idle_watts[device] for device, own in rows.items())
        columns["joules_above_idle"] = np.maximum(columns["joules"] - idle, 0)
        columns["joules_low"] = sum(own.low for own in rows.values())
        columns["joules_high"] = sum(own.high for own in rows.values())
        columns |= _by_device(rows)
        note = np.full(np.shape(columns["joules"]), None)
        for device, own in rows.items():
            note[own.guessed] = f"part of {device.id} is bridged or extrapolated"
        for device, own in rows.items():
            note[np.isnan(own.joules)] = f"{device.id} has no usable readings for part of this time"
        return pd.DataFrame(columns | {"energy_note": pd.Series(note, dtype="str")})

    def _facts(self, device: Device, account: Account) -> DeviceFacts:
        curve, response = self.curves[device], account.response
        facts: DeviceFacts = {
            "source": curve.source,
            "idle_watts": self.idle_watts[device],
            "step_seconds": curve.step_seconds,
            "delay_seconds": response.delay_seconds if response else None,
            "ramp_seconds": response.ramp_seconds if response else None,
            "counter_over_power": curve.counter_over_power,
            "faults": curve.faults,
        }
        if timeline := self._timelines.get(device):
            facts["clock_ahead_seconds"] = timeline.ahead_seconds
            facts["clock_drift_ppm"] = timeline.drift_ppm
            facts["clock_error_seconds"] = timeline.error_seconds
        return facts


def _by_kind(rows: dict[Device, Rows]) -> dict[str, np.ndarray]:
    return {
        f"{kind}_joules": np.sum([own.joules for device, own in rows.items() if device.kind == kind], axis=0)
        for kind in dict.fromkeys(device.kind for device in rows)
    }


def _by_device(rows: dict[Device, Rows]) -> dict[str, np.ndarray]:
    """And by kind, which keeps its column where a device has the same name."""
    return {f"{device.id.replace('-', '_')}_joules": own.joules for device, own in rows.items()} | _by_kind(rows)


def devices_in(sensors: SensorFacts | SharedSensors) -> list[Device]:
    """The devices of a recording."""
    records: Sequence[SharedDevice] = sensors["devices"]
    return [Device(**record) for record in records]


def _too_slow(curves: dict[Device, Curve], work: Work) -> Iterator[Note]:
    slow = [curve for device, curve in curves.items() if is_slow(device) and len(curve.joules)]
    curve = max(slow, key=least_run_seconds, default=None)
    if curve and (least := least_run_seconds(curve)) > work.query_end.max() - work.query_start.min():
        step = curve.step_seconds
        cause = f"A meter moves only every {step:.1f} s, so a total within 2% needs a run of {least:,.0f} s."
        yield Note("meter_slow", cause, f"Run for longer, with --idle-seconds {max(2 * step + 1, 3):.0f} or more.")


def _baseline_notes(device: Device, curve: Curve, thirds: np.ndarray, idle: tuple[float, float]) -> Iterator[Note]:
    # A CPU's rest comes and goes with the machine's chores.
    quiet = quiet_watts(curve, idle[1]) if device.kind in ("gpu", "machine") and device.source != "estimate" else np.nan
    if curve.is_coarse and np.isnan(thirds).all():
        cause = (
            f"The idle baseline holds no whole step of {device.id}, which moves every {curve.step_seconds:.0f} s, "
            "so joules_above_idle is unknown."
        )
        yield Note("idle_too_short", cause, f"Give --idle-seconds {np.ceil(RESOLVING_STEPS * curve.step_seconds):.0f}.")
    elif np.ptp(thirds) > max(_UNSTEADY * thirds.mean(), _UNSTEADY_WATTS):
        cause = (
            f"The idle baseline of {device.id} is unsteady ({thirds.min():.0f} to {thirds.max():.0f} W), "
            "and so is joules_above_idle."
        )
        yield Note("idle_unsteady", cause, "Stop other work, or raise --idle-seconds.")
    elif is_above(thirds.mean(), quiet):
        cause = (
            f"The idle baseline of {device.id} is {thirds.mean():.0f} W, but it drew only {quiet:.0f} W later in the "
            "run, so joules_above_idle is too low."
        )
        yield Note("idle_high", cause, "Stop other work, let the machine rest, and run again.")


def _disturbances(
    device: Device, unix: np.ndarray, columns: dict[str, np.ndarray], idle: tuple[float, float] | None
) -> Iterator[Note]:
    processes = np.nan_to_num(columns["processes"]).max(initial=0)
    throttled = columns["throttled"][~np.isnan(columns["throttled"])]
    # Utilization looks back, so the first half of the baseline may still show the warm-up.
    resting = columns["utilization"][(unix > sum(idle) / 2) & (unix < idle[1])] if idle else np.empty(0)
    resting = resting[~np.isnan(resting)]
    if device.sensor in _BY_SENSOR:
        yield _BY_SENSOR[device.sensor]
    elif device.source == "estimate":
        cause = f"The energy of {device.id} is its sensor's estimate."
        yield Note("device_estimated", cause, "Compare only with runs on the same machine.")
    if device.shared:
        cause = f"{device.id} is metered as a whole board, since a slice or die has no meter."
        yield Note("whole_board", cause, "Keep the rest idle.")
    if processes > 1:
        cause = f"{processes:.0f} processes used {device.id}, and all their energy is counted."
        yield Note("other_processes", cause, "Stop the others.")
    if len(resting) and resting.mean() > _BUSY_UTILIZATION:
        cause = f"{device.id} was {resting.mean():.0%} busy during the idle baseline."
        yield Note("idle_busy", cause, "Other processes' energy is counted too, so stop them.")
    if throttled.any():
        cause = f"{device.id} was throttled by its power cap or by heat {throttled.mean():.0%} of the time."
        yield Note("throttled", cause, "Compare only with runs under the same limits.")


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
        plain=tuple(i for i, (_, span) in enumerate(spans) if span.kind not in ("lm", "tool")),
    )


def source_of(devices: list[Device]) -> EnergySource:
    """What kind of joules these devices give together."""
    estimated = {device.source == "estimate" for device in devices}
    return "mixed" if len(estimated) > 1 else "estimated" if True in estimated else "measured"
