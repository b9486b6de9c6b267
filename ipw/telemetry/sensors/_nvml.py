"""NVIDIA GPUs."""

import math
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import pynvml

from ipw.errors import UsageError
from ipw.telemetry.sensors._channel import Channel, Device, UnreadError

# The power cap, slowdowns for heat, and the power brake; not idleness or clocks that the user set.
_THROTTLE_REASONS = 0x04 | 0x08 | 0x20 | 0x40 | 0x80
# A card overshoots its limit for moments, but not by this factor.
_OVER_LIMIT = 1.5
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
    name, uuid = pynvml.nvmlDeviceGetName(gpu) or "NVIDIA GPU", pynvml.nvmlDeviceGetUUID(gpu)
    # Where a container is given a slice, no variable names it.
    shared |= _or(lambda: pynvml.nvmlDeviceGetMigMode(gpu)[0], 0) == pynvml.NVML_DEVICE_MIG_ENABLE
    module = "GH200" in name
    reads: dict[str, Callable[[], float]] = {
        **(_module_reads(gpu) if module else _card_reads(gpu)),
        "utilization": lambda: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu / 100,
        "memory_bytes": lambda: pynvml.nvmlDeviceGetMemoryInfo(gpu).used,
        "temperature_c": lambda: pynvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU),
        "processes": lambda: len(pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)),
        "throttled": lambda: bool(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu) & _THROTTLE_REASONS),
    }
    device = Device(
        id=f"gpu{index}", kind="gpu", source="counter", name=name, uuid=uuid, shared=shared, includes_cpu=module
    )
    return Channel(device, reads)


def _joules(gpu: Any) -> float:
    return pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000


def _module_reads(gpu: Any) -> dict[str, Callable[[], float]]:
    """A GH200's counter covers its module, CPU included, so the GPU's own power says nothing about it."""

    def watts() -> float:
        # Not the instant power, whose reads can erase energy from the counter.
        [field] = pynvml.nvmlDeviceGetFieldValues(
            gpu, [(pynvml.NVML_FI_DEV_POWER_AVERAGE, pynvml.NVML_POWER_SCOPE_MODULE)]
        )
        if field.nvmlReturn or not field.value.uiVal:
            raise pynvml.NVMLError(field.nvmlReturn or pynvml.NVML_ERROR_NO_DATA)
        return field.value.uiVal / 1000

    return {"joules": lambda: _joules(gpu), **({"watts": watts} if _or(watts, None) else {})}


def _card_reads(gpu: Any) -> dict[str, Callable[[], float]]:
    """Some laptop GPUs report about 590 W, at any load."""
    limit = _limit_watts(gpu)

    def believed(watts: float) -> float:
        nonlocal limit
        # A laptop moves the limit as it runs.
        if watts > _OVER_LIMIT * limit and watts > _OVER_LIMIT * (limit := max(limit, _limit_watts(gpu))):
            raise ValueError(f"the driver reports {watts:.0f} W, and the card's limit is {limit:.0f} W")
        return watts

    def watts() -> float:
        if not (milliwatts := pynvml.nvmlDeviceGetPowerUsage(gpu)):
            raise ValueError("the driver reports 0 W, which no GPU draws")
        return believed(milliwatts / 1000)

    # The counter may be the sum of those same readings.
    suspect = _or(lambda: pynvml.nvmlDeviceGetPowerUsage(gpu), 0) / 1000 > _OVER_LIMIT * limit
    counter_watts = _or(lambda: _counter_watts(gpu), 0) if suspect else 0

    def joules() -> float:
        believed(counter_watts)
        return _joules(gpu)

    return {"joules": joules, "watts": watts}


def _counter_watts(gpu: Any) -> float:
    start, first = time.perf_counter(), _joules(gpu)
    time.sleep(0.6)
    return (_joules(gpu) - first) / (time.perf_counter() - start)


def _limit_watts(gpu: Any) -> float:
    """The highest that the card has. Laptops lack some of these calls."""
    limits = (
        lambda: pynvml.nvmlDeviceGetPowerManagementLimitConstraints(gpu)[1],
        lambda: pynvml.nvmlDeviceGetEnforcedPowerLimit(gpu),
        lambda: pynvml.nvmlDeviceGetPowerManagementLimit(gpu),
        lambda: pynvml.nvmlDeviceGetPowerManagementDefaultLimit(gpu),
    )
    return max(_or(read, 0) for read in limits) / 1000 or math.inf


def _or(read: Callable[[], Any], default: Any) -> Any:
    try:
        return read()
    except pynvml.NVMLError:
        return default
