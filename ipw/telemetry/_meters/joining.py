"""Put the devices of these meters beside the sensors', so that each device is counted once."""

import dataclasses
import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from ipw._records.note import Note
from ipw._records.sensors import SensorFacts
from ipw._text import inert
from ipw.energy import Device
from ipw.errors import UsageError
from ipw.telemetry._meters.address import address_of
from ipw.telemetry._reader import Reader, shown
from ipw.telemetry.sensors import Channel

_Opened = tuple[list[Reader], SensorFacts]


class Wanted(TypedDict):
    """A meter, and the `host_meter` of its devices: `wall_host` if it sees nothing but a whole machine."""

    name: str
    given: str
    host: str | None
    wall_host: str | None


def with_meters(open_sensors: Callable[..., _Opened], meters: Sequence[Wanted], **request: Any) -> _Opened:
    """What `open_sensors` gives for `request`, and the meters' devices."""
    gpus, remote = request["offered"]["gpus"], request["remote"]
    found = {meter["name"]: _readers(meter) for meter in meters}
    if gpus and any(reader.device.kind == "gpu" for own in found.values() for reader in own):
        found = _among(found, gpus)
        request |= {"offered": request["offered"] | {"gpus": None}, "use_gpus": False}
    metered = [reader.device for own in found.values() for reader in own]
    readers, facts = open_sensors(**request | {"remote": [*remote, *metered]})
    notes, added = [], list[Reader]()
    # A meter that was asked for goes before a battery or a supply's own figure.
    if wall := next((own for own in metered if own.kind == "machine" and own.host_meter is None), None):
        notes += [_repeats(own.device.id, wall) for own in readers if own.device.kind == "machine"]
        readers = [own for own in readers if own.device.kind != "machine"]
    for own in found.values():
        others = [*remote, *(reader.device for reader in readers + added)]
        for kind in dict.fromkeys(reader.device.kind for reader in own):
            alike = [reader for reader in own if reader.device.kind == kind]
            ids, beside = ", ".join(reader.device.id for reader in alike), _beside(alike[0].device, others)
            if twin := next((other for reader in alike for other in others if _same(reader.device, other)), None):
                notes.append(_repeats(ids, twin))
                continue
            _check_numbers(alike)
            if beside:
                cause = f"{ids} and {beside[0].id} each read a {kind}, and these are added up."
                notes.append(Note("sensors_overlap", cause, "If it is the same one, give only one --meter."))
            added += alike
    return _together(readers, added, remote, facts, notes) if meters else (readers, facts)


def _check_numbers(readers: Sequence[Reader]) -> None:
    """A GPU that gives none would make every figure of the run null."""
    for reader in readers:
        if reader.device.kind == "gpu" and all(reader.read(column) is None for column in reader.reads):
            raise UsageError(
                f"{reader.device.id} gives no number ({reader.why_it_fails()}).\n"
                "Correct --meter, or name the other GPUs with --gpus. See docs/wall.md."
            )


def _repeats(ids: str, twin: Device) -> Note:
    cause = f"{ids} is left out, since {twin.id} reads the same {twin.kind}."
    return Note("meter_repeats", cause, "To use it instead, leave the other out of --sensors or --meter.")


def _readers(meter: Wanted) -> list[Reader]:
    from ipw.telemetry._meters.asking import MeterError

    address = address_of(meter["given"])
    assert address
    try:
        channels: list[Channel] = importlib.import_module(f"{__package__}.{address.kind}").find(address)
    except MeterError as error:
        raise UsageError(
            f"The {address.kind} meter at {address.url} cannot be read, since {shown(str(error))}.\n"
            "Mend it, or correct --meter. See docs/wall.md."
        ) from None
    host = meter["wall_host"] if all(channel.device.kind == "machine" for channel in channels) else meter["host"]
    readers = []
    for channel in channels:
        own = dataclasses.asdict(channel.device)
        own |= {"id": f"{meter['name']}-{own['id']}", "name": inert(own["name"])[:80]}
        readers.append(Reader(Device(**own, sensor=address.kind, host_meter=host), channel.reads, channel.poll_seconds))
    return readers


def _among(found: dict[str, list[Reader]], gpus: Sequence[str]) -> dict[str, list[Reader]]:
    """With only the GPUs that --gpus names."""

    def named(device: Device, name: str) -> bool:
        by_uuid = name.startswith("GPU-") and (device.uuid or "").lower().startswith(name.lower())
        return device.kind == "gpu" and (by_uuid or device.id.endswith(f"-gpu{name}"))

    for name in gpus:
        if not any(named(reader.device, name) for own in found.values() for reader in own):
            raise UsageError(f"--gpus {name!r} is none of the exporter's GPUs. Give its label gpu or UUID.")
    return {
        meter: [r for r in own if r.device.kind != "gpu" or any(named(r.device, name) for name in gpus)]
        for meter, own in found.items()
    }


def _beside(device: Device, others: Sequence[Device]) -> list[Device]:
    """The measured devices of its kind on its machine."""
    return [o for o in others if (o.kind, o.host_meter) == (device.kind, device.host_meter) and o.source != "estimate"]


def _same(device: Device, other: Device) -> bool:
    if device.uuid and other.uuid:
        return device.uuid.lower() == other.uuid.lower()
    # Two plugs feed a machine's two supplies, but a plug and the machine's controller see the same watts.
    apart = device.kind == "machine" and device.sensor == other.sensor != "prometheus"
    return bool(_beside(device, [other])) and not apart


def _together(
    readers: list[Reader], added: list[Reader], remote: Sequence[Device], facts: SensorFacts, notes: list[Note]
) -> _Opened:
    here = {reader.device.kind for reader in added if reader.device.host_meter is None}
    every = [*remote, *(reader.device for reader in readers + added)]
    if all(device.kind == "machine" or device.source == "estimate" for device in every):
        here |= {"cpu"}
    readers = [reader for reader in readers if reader.device.sensor != "estimate" or reader.device.kind not in here]
    probes = {reader.device.id: facts["probe"][reader.device.id] for reader in readers}
    for reader in added:
        read = "counter" if reader.device.source == "counter" else "power"
        probes[reader.device.id] = {
            "poll_seconds": reader.poll_seconds or 0,
            "reason": f"Its {read} comes from the {reader.device.sensor} meter.",
            "faulty": False,
        }
    answered = {f"{kind}_not_read" for kind in here}
    notes = [Note(**record) for record in facts["warning_records"] if record["code"] not in answered] + notes
    facts["devices"], facts["probe"] = [reader.device.record() for reader in readers + added], probes
    facts["warnings"], facts["warning_records"] = [str(note) for note in notes], [note.record() for note in notes]
    return readers + added, facts
