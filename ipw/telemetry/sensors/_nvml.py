"""NVIDIA GPUs."""

import os
from collections.abc import Sequence

import pynvml

from ipw.errors import UsageError
from ipw.telemetry.sensors._channel import Channel, Device, UnreadError

# The power cap, slowdowns for heat, and the power brake; not idleness or clocks that the user set.
_THROTTLE_REASONS = 0x04 | 0x08 | 0x20 | 0x40 | 0x80
_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)


def find(gpus: Sequence[str] | None = None) -> list[Channel]:
    """NVIDIA GPUs: the energy counter, else integrated power."""
    try:
        pynvml.nvmlInit()
        uuids = [_uuid(index) for index in range(pynvml.nvmlDeviceGetCount())]
        chosen = _named(gpus, uuids) if gpus else _visible(uuids)
        return [_channel(index, shared) for index, shared in chosen.items()]
    except pynvml.NVMLError as error:
        raise UnreadError(
            f"No NVIDIA GPU can be read ({error}).",
            "If there is one, check that nvidia-smi works; Docker needs its own --gpus all.",
            None if error.value in _NO_DRIVER else "gpu",
        ) from error


def _uuid(index: int) -> str:
    """Empty for a GPU that is out of reach, which matters only if it is chosen."""
    try:
        return pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(index))
    except pynvml.NVMLError:
        return ""


def _named(names: Sequence[str], uuids: list[str]) -> dict[int, bool]:
    """Each GPU's index, and whether only a MIG slice of it is meant."""
    chosen = {}
    for name in names:
        if (index := _index(name, uuids)) is None:
            raise UsageError(
                f"--gpus {name!r} is not one of the {len(uuids)} GPUs here. Give an index or UUID from nvidia-smi -L."
            )
        chosen[index] = name.startswith("MIG-")
    return chosen


def _visible(uuids: list[str]) -> dict[int, bool]:
    """The GPUs that CUDA would use. NVML itself ignores the variable."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen = dict.fromkeys(range(len(uuids)), False) if listed is None else {}
    for name in map(str.strip, listed.split(",") if listed else ()):
        if (index := _index(name, uuids)) is None:
            break
        chosen[index] = name.startswith("MIG-")
    if not chosen:
        cause = f"CUDA_VISIBLE_DEVICES={listed!r} shows no GPU" if uuids else "The NVIDIA driver shows no GPU"
        raise UnreadError(f"{cause}.", "Name the server's GPUs with --gpus.", "gpu" if uuids else None)
    return chosen


def _index(name: str, uuids: list[str]) -> int | None:
    if name.isdecimal():
        return int(name) if int(name) < len(uuids) else None
    if name.startswith("MIG-GPU-"):
        name = name.removeprefix("MIG-").partition("/")[0]
    elif name.startswith("MIG-"):
        try:
            board = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(pynvml.nvmlDeviceGetHandleByUUID(name))
            name = pynvml.nvmlDeviceGetUUID(board)
        except pynvml.NVMLError:
            return None
    matches = [index for index, uuid in enumerate(uuids) if uuid.lower().startswith(name.lower())]
    return matches[0] if name.startswith("GPU-") and len(matches) == 1 else None


def _channel(index: int, shared: bool) -> Channel:
    gpu = pynvml.nvmlDeviceGetHandleByIndex(index)

    def watts() -> float:
        if not (milliwatts := pynvml.nvmlDeviceGetPowerUsage(gpu)):
            raise ValueError("the driver reports 0 W, which no GPU draws")
        return milliwatts / 1000

    reads = {
        "joules": lambda: pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000,
        "watts": watts,
        "utilization": lambda: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu / 100,
        "memory_bytes": lambda: pynvml.nvmlDeviceGetMemoryInfo(gpu).used,
        "temperature_c": lambda: pynvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU),
        "processes": lambda: len(pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)),
        "throttled": lambda: bool(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu) & _THROTTLE_REASONS),
    }
    name, uuid = pynvml.nvmlDeviceGetName(gpu) or "NVIDIA GPU", pynvml.nvmlDeviceGetUUID(gpu)
    return Channel(Device(id=f"gpu{index}", kind="gpu", source="counter", name=name, uuid=uuid, shared=shared), reads)
