"""Where one device's figure holds another's, choose which to read."""

from collections.abc import Collection, Sequence

from ipw._records.note import Note
from ipw.telemetry._reader import Reader
from ipw.telemetry.sensors import _BUILT_IN, UnavailableError


def count_once(
    readers: Sequence[Reader], *, asked_for: Collection[str], recorded: Collection[str]
) -> tuple[list[Reader], dict[str, UnavailableError], list[Note]]:
    """The readers to keep, why each other is left out, and warnings.

    `asked_for` holds the sensors whose GPUs the user chose. A resumed run keeps the devices that it has `recorded`.
    """
    kept, reasons, notes = list(readers), {}, []

    def leave_out(reader: Reader, cause: str) -> None:
        if reader.device.id not in recorded:
            kept.remove(reader)
            reasons[reader.device.id] = UnavailableError(cause)

    has_card = any(reader.device.kind == "gpu" and not reader.device.includes_cpu for reader in readers)
    has_package = any(reader.device.sensor == "rapl" and reader.device.kind == "cpu" for reader in readers)
    for reader in reversed(readers):
        device = reader.device
        if device.includes_cpu and device.sensor in {"amd", "hwmon"} - {*asked_for} and has_card:
            leave_out(reader, "It is part of the CPU, and there is a graphics card. --gpus can choose it.")
        elif device.includes_cpu and device.sensor in {"hwmon"} - {*asked_for} and has_package:
            leave_out(reader, "It is part of the CPU, whose energy counter holds it.")
        machines = [other.device.id for other in kept if other.device.kind == "machine" and other is not reader]
        if device.kind == "machine" and device.sensor in _BUILT_IN and machines:
            leave_out(reader, f"{machines[0]} already reads the whole machine.")
    if chips := ", ".join(reader.device.id for reader in kept if reader.device.includes_cpu):
        for reader in readers:
            if reader.device.kind == "cpu" and reader.device.sensor in _BUILT_IN:
                leave_out(reader, f"The CPU is counted in {chips}.")
        if twice := ", ".join(reader.device.id for reader in kept if reader.device.kind == "cpu"):
            cause = f"The joules of {chips} include the CPU's, and {twice} adds them again."
            notes.append(Note("sensors_overlap", cause, "Start a new run, with no sensor of your own for the CPU."))
        else:
            cause = f"The joules of {chips} include the CPU's, so the CPU has no figure of its own."
            notes.append(Note("includes_cpu", cause, "Compare them with other machines' GPU and CPU together."))
    return kept, reasons, notes
