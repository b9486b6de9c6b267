"""Run the ledger over each recording of a run, and add them up."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ipw._records.meterless import without_meterless
from ipw._records.note import Note
from ipw._records.summary import DeviceJoules, EnergyFacts, OtherWork, RecordingSensors
from ipw.analysis._journal import Attempt, Recording
from ipw.analysis._metering import Sensed, devices_in, source_of, work_of
from ipw.analysis._other_work import other_work, other_work_warnings, read_counters
from ipw.analysis._shared_calls import divide_shared_calls
from ipw.analysis._whole_machine import under_its_devices
from ipw.analysis._wrong_gpu import wrong_gpu
from ipw.energy import Curve, Device, Work, counted, slots_of
from ipw.store import RunFolder

_ATTEMPTS_TO_LEARN_FROM = 1500


@dataclass(frozen=True, slots=True)
class Energy:
    """A row for each attempt and for each span, in the journal's order; and what the summary says of energy."""

    attempts: pd.DataFrame
    spans: pd.DataFrame
    facts: EnergyFacts
    warnings: list[Note]
    # By recording, then by device's id. The plots use them, since reading them again takes as long as attributing.
    curves: dict[int, dict[str, Curve]]
    # How many calls were served at once, over the time in which any was. NaN is unknown.
    mean_batch: float
    # What the model's devices drew, beyond their rest, for calls that were open and not being served.
    stray_joules: float
    # For each call of the tables whose timings or stream were passed over, why.
    phase_notes: list[str]


def energy_of(folder: RunFolder, recordings: list[Recording]) -> Energy:
    """Attribute all that the run's meters saw."""
    attempts, spans, phase_notes, curves = [], [], [], {}
    sensed_facts: list[RecordingSensors] = []
    seen_joules = query_joules = interrupted_joules = between_joules = 0.0
    joules: dict[Device, float] = defaultdict(float)
    idle_watts, (counters, warnings) = defaultdict(list), read_counters(folder)
    others: list[OtherWork] = []
    context_tokens, max_tokens = folder.record["server"]["context_tokens"], folder.record["config"]["max_tokens"]
    call_seconds = busy_seconds = stray_joules = 0.0
    first = without_meterless(folder.record["sensors"])
    slots = _slots_in(recordings) if len(recordings) > 1 else None
    for recording in filter(lambda recording: recording.attempts, recordings):
        start, idle = recording.start, recording.idle
        baseline = (idle["start_unix"], idle["end_unix"]) if idle else None
        # A GPU that lost its meter during the run stays, so that its joules are unknown.
        sensors = without_meterless(start["sensors"])
        sensors = sensors if len(sensors["devices"]) == len(first["devices"]) else start["sensors"]
        sensed = Sensed(folder.readings_path(start["recording"]), sensors, baseline)
        # An interrupted attempt lasts as long as its recording.
        end_unix = recording.stop["unix"] if recording.stop else sensed.last_unix
        starts = np.array([attempt.entry["start_unix"] for attempt in recording.attempts])
        ends = np.maximum(starts, [a.end["end_unix"] if a.end else end_unix for a in recording.attempts])
        unseen = [place for place, attempt in enumerate(recording.attempts) if not attempt.end]
        work = replace(_work(starts, ends, recording.attempts), unseen=tuple(unseen), slots=slots)
        metered = sensed.attribute(work)
        divide_shared_calls(metered, [span for own in recording.attempts for span in own.spans], work.span_query)
        if unseen and (beside := (ends > starts[unseen].min()).sum() - len(unseen)) > 0:
            cause = (
                f"{beside} queries ran beside interrupted ones, whose calls were not recorded, and may be charged for "
                "some of their work."
            )
            warnings.append(Note("beside_interrupted", cause, "For figures to publish, run again in one piece."))
        stray_joules += sum(account.stray_joules for account in metered.ledger.accounts.values())
        call_seconds += metered.ledger.service.call_seconds
        busy_seconds += metered.ledger.service.busy_seconds
        if folder.record["energy_scope"] != "client":
            own_counters = [line for line in counters if line["recording"] == start["recording"]]
            others += other_work(work, metered, own_counters, context_tokens, max_tokens)
            warnings += wrong_gpu(sensed, work, metered)
        else:
            for table in (metered.queries, metered.spans):
                table[["prefill_joules", "decode_joules"]] = np.nan
        attempts.append(metered.queries)
        spans.append(metered.spans)
        warnings += [*sensed.warnings, *under_its_devices(sensed, work, metered)]
        curves[start["recording"]] = {device.id: curve for device, curve in sensed.curves.items()}
        sensed_facts.append({"recording": start["recording"], "devices": metered.facts})
        counts = np.array([attempt.counts for attempt in recording.attempts])
        phase_notes += metered.phase_notes[counts[work.span_query]].dropna().tolist()
        seen_joules += metered.seen_joules
        query_joules += metered.queries.joules[counts].sum(skipna=False)
        loose = np.array([attempt.is_loose for attempt in recording.attempts])
        interrupted_joules += metered.queries.joules[~counts & ~loose].sum(skipna=False)
        between_joules += metered.between_joules + metered.queries.joules[loose].sum(skipna=False)
        for device, own in (metered.device_joules | metered.machine_joules).items():
            source = sensed.curves[device].source
            used = Device(
                device.id,
                device.kind,
                source,
                device.sensor,
                device.name,
                meter=device.meter,
                host_meter=device.host_meter,
            )
            joules[used] += own[counts].sum()
            idle_watts[used].append(sensed.idle_watts[device])

    def entry(device: Device) -> DeviceJoules:
        return {
            "id": device.id,
            "kind": device.kind,
            "source": device.source,
            "name": device.name,
            "meter": device.meter,
            "host_meter": device.host_meter,
            "joules": joules[device],
            "idle_watts": pd.Series(idle_watts[device], dtype=float).mean(),
        }

    metered_devices = list(joules) or devices_in(first)
    devices = counted(metered_devices)
    amounts = {device: joules[device] for device in devices}
    totals = [sum(device["idle_watts"] or 0 for device in own["devices"].values()) for own in sensed_facts]
    facts: EnergyFacts = {
        "energy_source": source_of(devices),
        "energy_basis": [entry(device) for device in devices],
        "machines": [entry(device) for device in metered_devices if device.kind == "machine"],
        "measured_joules": _part(amounts, estimated=False),
        "estimated_joules": _part(amounts, estimated=True),
        "idle_watts": pd.Series(totals, dtype=float).mean(),
        "books": {
            "seen_joules": seen_joules,
            "query_joules": query_joules,
            "interrupted_joules": interrupted_joules,
            "between_joules": between_joules,
        },
        "sensors": sensed_facts,
        "other_work": others,
        "energy_reasons": {},
    }
    if others:
        began = next(attempt.entry["start_unix"] for recording in recordings for attempt in recording.attempts)
        warnings += other_work_warnings(others, began)
    facts["energy_reasons"] = _reasons(facts, any(recording.idle for recording in recordings))
    if any(note.code == "idle_too_short" for note in warnings) and pd.isna(facts["idle_watts"]):
        facts["energy_reasons"]["idle_watts"] = "The idle baseline was shorter than a step. Raise --idle-seconds."
    if unknown := [device.id for device in devices if np.isnan(joules[device])]:
        cause = f"Some queries have no joules, since readings of {', '.join(unknown)} are missing."
        warnings.append(Note("readings_missing", cause, "ipw resume asks them again."))
    if len({frozenset(own["devices"]) for own in sensed_facts}) > 1:
        cause = "The parts of this run were metered on different devices."
        warnings.append(Note("devices_changed", cause, "Run it again in one piece."))
    attempt_rows, span_rows = (pd.concat(parts or [pd.DataFrame()], ignore_index=True) for parts in (attempts, spans))
    batch = call_seconds / busy_seconds if busy_seconds else np.nan
    return Energy(attempt_rows, span_rows, facts, warnings, curves, batch, stray_joules, phase_notes)


def _part(joules: dict[Device, float], estimated: bool) -> float | None:
    own = [amount for device, amount in joules.items() if (device.source == "estimate") == estimated]
    return sum(own) if own else None


def _reasons(facts: EnergyFacts, has_baseline: bool) -> dict[str, str]:
    """Why each of the facts that are null is so."""
    missing = "Readings are missing for part of the run." if facts["sensors"] else "No query has started."
    reasons: dict[str, str] = {
        name: missing for name in ("measured_joules", "estimated_joules", "idle_watts") if pd.isna(facts[name])
    }
    if pd.isna(facts["books"]["seen_joules"]):
        reasons["books"] = missing
    if facts["energy_source"] == "estimated":
        reasons["measured_joules"] = "No device has a sensor that can be read. See ipw doctor."
    if facts["energy_source"] == "measured":
        reasons["estimated_joules"] = "No device is estimated."
    if not has_baseline:
        reasons["idle_watts"] = "No idle baseline was taken. Set --idle-seconds."
    return reasons


def _work(starts: np.ndarray, ends: np.ndarray, attempts: list[Attempt]) -> Work:
    """A suspension stretches the calls that it interrupts, so their tokens and timings do not explain their seconds."""
    work = work_of(starts, ends, [attempt.spans for attempt in attempts])
    whole = np.array([not own.end or own.end.get("interrupted") != "suspended" for own in attempts], bool)
    return replace(work, usage=work.usage.where(np.arange(len(work.span_query)), known=whole[work.span_query]))


def _slots_in(recordings: list[Recording]) -> int | None:
    """The server's slots by all recordings together, for one that was cut too short to show them."""
    ended = [attempt for own in recordings for attempt in own.attempts if attempt.end][:_ATTEMPTS_TO_LEARN_FROM]
    times = [(own.end["start_unix"], own.end["end_unix"]) for own in ended if own.end]
    starts, ends = np.reshape(times, (-1, 2)).T
    return slots_of(_work(starts, np.maximum(starts, ends), ended))
