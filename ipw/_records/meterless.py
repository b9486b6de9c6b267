"""GPUs that have no meter: what a run says of them, and how to read a folder that lists one among its devices."""

from typing import TypeVar, cast

from ipw._records.note import Note, sensor_notes, warned
from ipw._records.sensors import SensorFacts
from ipw._records.shared import SharedSensors

NO_NUMBER = "It reports neither energy nor power"

_Sensors = TypeVar("_Sensors", bound=SensorFacts | SharedSensors)


def why_no_number(reason: str) -> str:
    """The cause alone, from a probe's reason that starts with `NO_NUMBER`."""
    return f"{reason.partition(', so its joules')[0]}."


def left_out(id: str, why: str) -> Note:
    """For any device that gives no number. `why` is a sentence."""
    return Note("sensor_unreadable", f"{id} is left out of the joules. {why}", "See ipw doctor.")


def model_not_metered(ids: list[str]) -> Note:
    """For GPUs that are left out, though a model on this machine would use them."""
    return Note(
        "model_not_metered",
        f"The model's GPU ({', '.join(ids)}) has no meter, so the joules lack its work.",
        "Meter the whole machine with a plug or the battery, and compare with --basis machine. "
        "If the model runs on another GPU, name that with --gpus.",
    )


def without_meterless(sensors: _Sensors) -> _Sensors:
    """Older folders list a GPU that gave no number in the probe, which would make every sum unknown."""
    facts = cast(SensorFacts, sensors)
    reasons = {id: probe["reason"] for id, probe in facts.get("probe", {}).items()}
    gpus = [device["id"] for device in facts["devices"] if device["sensor"] in ("nvml", "amd")]
    gone = [id for id in gpus if reasons.get(id, "").startswith(NO_NUMBER)]
    devices = [device for device in facts["devices"] if device["id"] not in gone]
    if not gone or not devices:
        return sensors
    said = sensor_notes(facts["warnings"], facts.get("warning_records", []))
    notes = [note for note in said if not any(note.cause.endswith(reasons[id].partition(". ")[0] + ".") for id in gone)]
    notes += [left_out(id, why_no_number(reasons[id])) for id in gone]
    if not any(device["kind"] == "gpu" for device in devices):
        notes.append(model_not_metered(gone))
    return cast(_Sensors, {**facts, "devices": devices, **warned(notes)})
