"""NVIDIA GPUs."""

from typing import Literal

import pynvml

from ipw._settings.energy import EnergySettings
from ipw.energy._device import Device
from ipw.errors import UsageError
from ipw.telemetry.sensors._channel import Channel, UnavailableError


def find(settings: EnergySettings) -> list[Channel]:
    """NVIDIA GPUs: the energy counter, else integrated power."""
    try:
        pynvml.nvmlInit()
        channels = [_channel(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError as error:
        raise UnavailableError(f"No NVIDIA GPU can be read ({error}). Check that nvidia-smi works.") from error
    if settings.gpus is None:
        return channels
    known = {name: c for index, c in enumerate(channels) for name in (str(index), c.device.uuid)}
    for name in set(settings.gpus) - known.keys():
        raise UsageError(f"There is no GPU {name!r}. --gpus takes an index or a UUID from nvidia-smi -L.")
    return list({known[name].device: known[name] for name in settings.gpus}.values())


def _channel(index: int) -> Channel:
    gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
    reads = {
        "joules": lambda: pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000,
        "watts": lambda: pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
        "utilization": lambda: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu / 100,
        "memory_bytes": lambda: pynvml.nvmlDeviceGetMemoryInfo(gpu).used,
        "temperature_c": lambda: pynvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU),
    }
    source: Literal["counter", "power"] = "counter"
    try:
        reads["joules"]()
    except pynvml.NVMLError:
        source = "power"
    name, uuid = pynvml.nvmlDeviceGetName(gpu), pynvml.nvmlDeviceGetUUID(gpu)
    # On some hosts each read of the counter erases about 10 ms of energy.
    return Channel(Device(f"gpu{index}", "gpu", source, "nvml", name, uuid), 1 if source == "counter" else 0.1, reads)
