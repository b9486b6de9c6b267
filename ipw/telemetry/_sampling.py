"""The sampler's process: finds and probes the sensors, then appends their raw readings to a file."""

import os
import re
import sys
import time
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ipw._child import Parent
from ipw._records.meterless import left_out, model_not_metered
from ipw._records.note import Note
from ipw._records.sensors import SensorFacts
from ipw.energy import Device
from ipw.errors import UsageError
from ipw.telemetry._finding import MeterlessError, Offered, check_apart, find_readers
from ipw.telemetry._gaps import append_reason
from ipw.telemetry._meters.joining import with_meters
from ipw.telemetry._overlap import count_once
from ipw.telemetry._poller import HEADER, LAST_SECONDS, Recording, sample
from ipw.telemetry._probe import probe_all
from ipw.telemetry._reader import Reader
from ipw.telemetry._remote.wire import claim_of, kernel
from ipw.telemetry.sensors import _BUILT_IN
from ipw.telemetry.sensors._channel import UnreadError

if TYPE_CHECKING:
    from ipw._settings.energy import SensorSettings


def offered_by(settings: "SensorSettings") -> Offered:
    """All that sensors get to see of the settings."""
    # The sampler's own process does without the settings, and starts sooner.
    from ipw._settings.energy import POWERCAP_DIR

    sys_dir, powercap_dir = settings.sys_dir, settings.powercap_dir
    if sys_dir is None:
        beside = re.fullmatch(
            r"(.*)/(class|devices/virtual)/powercap(/intel-rapl)?",
            Path(powercap_dir).expanduser().absolute().as_posix(),
        )
        sys_dir = beside[1] if beside else "/sys"
    elif not Path(sys_dir := str(Path(sys_dir).expanduser()), "class").is_dir():
        raise UsageError(f"--sys-dir {sys_dir} has no folder named class. Give the folder at which /sys is mounted.")
    elif powercap_dir == POWERCAP_DIR:
        powercap_dir = f"{sys_dir}/class/powercap"
    return {
        "gpus": settings.gpus,
        "cpu_idle_watts": settings.cpu_idle_watts,
        "cpu_busy_watts": settings.cpu_busy_watts,
        "powercap_dir": powercap_dir,
        "sys_dir": sys_dir,
    }


def open_sensors(
    names: Sequence[str],
    offered: Offered,
    *,
    use_gpus: bool = True,
    remote: Sequence[Device] = (),
    claimed: Collection[str] = (),
    recorded: Collection[str] | None = None,
) -> tuple[list[Reader], SensorFacts]:
    """The probed devices, and what a run stores of them. Those that meters have `claimed` are left to them."""
    readers, unavailable = find_readers(names, offered, use_gpus=use_gpus, remote=remote, recorded=recorded)
    readers = [reader for reader in readers if not claimed or claim_of(kernel(), reader.device) not in claimed]
    asked_for = _BUILT_IN if offered["gpus"] else names
    readers, repeated, said = count_once(readers, asked_for=asked_for, recorded=recorded or ())
    unavailable |= repeated
    own = [reader.device for reader in readers]
    whole = any(device.kind == "machine" for device in own) or (claimed and f"{kernel()} machine" in claimed)
    if whole and all(device.kind == "machine" or device.source == "estimate" for device in (*own, *remote)):
        readers = [reader for reader in readers if reader.device.sensor != "estimate"]
    check_apart([reader.device for reader in readers], remote)
    probes, notes = probe_all(readers)
    wanted = ("cpu", "gpu") if use_gpus else ("cpu",)
    unread = [error for error in unavailable.values() if isinstance(error, UnreadError) and error.present in wanted]
    notes = [Note(f"{error.present}_not_read", error.cause, error.remedy) for error in unread] + notes
    meterless = [error for error in unavailable.values() if isinstance(error, MeterlessError)]
    # A server's meter that gives nothing is common, and nobody misses one that only `auto` looked for.
    meterless = [own for own in meterless if own.reader.device.kind != "machine" or own.reader.device.sensor in names]
    notes += _left_out(meterless, readers, named=bool(offered["gpus"])) + said + [r.note for r in readers if r.note]
    for kind in ("cpu", "dram", "machine"):
        if len(sensors := dict.fromkeys(r.device.sensor for r in readers if r.device.kind == kind)) > 1:
            cause = f"The sensors {' and '.join(sensors)} each read a {kind}, and these are added up."
            notes.append(Note("sensors_overlap", cause, "If it is the same one, name only one in --sensors."))
    return readers, {
        "devices": [reader.device.record() for reader in readers],
        "probe": probes,
        "unavailable": {name: str(error) for name, error in unavailable.items()},
        "warnings": [str(note) for note in notes],
        "warning_records": [note.record() for note in notes],
    }


def _left_out(meterless: list[MeterlessError], readers: list[Reader], *, named: bool) -> list[Note]:
    kinds = {reader.device.kind for reader in readers}
    if kinds == {"machine"}:
        whole = f"The joules are those of the whole machine ({readers[0].device.id}), which contains it."
        return [
            Note("sensor_unreadable", f"{own.reader.device.id} has no figure of its own. {own.cause}", whole)
            for own in meterless
            if own.reader.device.kind != "machine"
        ]
    notes = [left_out(own.reader.device.id, own.cause) for own in meterless]
    gpus = [own.reader for own in meterless if own.reader.device.kind == "gpu"]
    if used := [gpu.device.id for gpu in gpus if named or "gpu" not in kinds or gpu.read("processes")]:
        notes.append(model_not_metered(used))
    return notes


def _main() -> None:
    parent = Parent()
    request = parent.request()
    # Last, so that no file of the user's can stand in for a module that the sampler needs.
    sys.path += [folder for folder in request.pop("search_path") if folder not in sys.path]
    recording: Recording | None = None

    def end() -> None:
        if recording:
            recording.end()
        # No sensor may keep the process alive, by a call that hangs or by a thread of its own.
        time.sleep(LAST_SECONDS + 0.2)
        os._exit(1)

    parent.when_gone(end)
    try:
        request["remote"] = [Device(**device) for device in request["remote"]]
        readers, facts = with_meters(open_sensors, **request)
    except UsageError as error:
        parent.reply({"refusal": str(error)})
        return
    parent.reply(facts)
    request = parent.request()
    path = Path(request["path"])
    try:
        with path.open("ab", buffering=0) as file:
            file.write(HEADER.encode())
            keep = partial(append_reason, path)
            recording = Recording(request["anchor_seconds"], lambda rows: file.write(rows.encode()), keep)
            sample(readers, recording, lambda: parent.reply({}))
    except OSError as error:
        sys.exit(f"cannot write {path}: {error.strerror}")


if __name__ == "__main__":
    _main()
