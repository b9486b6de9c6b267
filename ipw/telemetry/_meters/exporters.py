"""The devices on the pages of the DCGM exporter, Kepler and node_exporter, each once."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from prometheus_client.samples import Sample

from ipw._records.sensors import Kind
from ipw.telemetry._meters.asking import MeterError

Page = list[Sample]
_GPU_ENERGY, _GPU_POWER = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "DCGM_FI_DEV_POWER_USAGE"
_ZONES, _PLATFORM = "kepler_node_cpu_joules_total", "kepler_platform_watts"
_HWMON, _CHIPS = "node_hwmon_power_average_watt", "node_hwmon_chip_names"
_BATTERY, _SUPPLIES = "node_power_supply_power_watt", "node_power_supply_info"
_RAPL = r"node_rapl_(\w*?)_?joules_total"
METRICS = "|".join([_GPU_ENERGY, _GPU_POWER, _ZONES, _PLATFORM, _HWMON, _CHIPS, _BATTERY, _SUPPLIES, r"node_rapl_\w+"])
# node_exporter does not show where a counter wraps. These are the ranges of Intel's packages and memory, and AMD's.
_RANGES_JOULES = (65_532.610987, 65_712.999613, 262_143.32885)
_MOST_ZONE_WATTS = 1000


@dataclass(frozen=True, slots=True)
class Found:
    """A device, and how to take its `joules` or its `watts` from a page."""

    id: str
    kind: Kind
    name: str
    column: str
    read: Callable[[Page], float]
    # The longest that it takes to move, or None if it is read as the page is made.
    step_seconds: float | None
    uuid: str | None = None
    shared: bool = False


def values(page: Page, metric: str, /, **labels: str) -> list[float]:
    """Of the series that have these labels, of which there must be one."""
    if not (found := [own.value for own in page if own.name == metric and labels.items() <= own.labels.items()]):
        raise MeterError(f"its page has no {metric}{' with those labels' * bool(labels)}")
    return found


def known(page: Page) -> list[Found]:
    """Every device that ipw knows on the page."""
    return [*_gpus(page), *_zones(page), *[*_platform(page), *_power_meter(page), *_battery(page)][:1]]


def _one(metric: str, labels: dict[str, str], scale: float, page: Page) -> float:
    return max(values(page, metric, **labels)) * scale


def _gpu_watts(labels: dict[str, str], page: Page) -> float:
    if not (watts := _one(_GPU_POWER, labels, 1, page)):
        raise MeterError("it reports 0 W, which no GPU draws")
    return watts


def _gpus(page: Page) -> Iterator[Found]:
    # Each MIG slice, and each pod that uses a GPU, repeats its board's series.
    boards: dict[tuple[str, str], list[Sample]] = {}
    for own in page:
        if own.name in (_GPU_ENERGY, _GPU_POWER):
            key = "UUID" if "UUID" in own.labels else "gpu"
            boards.setdefault((key, own.labels.get(key, "")), []).append(own)
    for place, ((key, value), series) in enumerate(boards.items()):
        labels, counts = series[0].labels, any(own.name == _GPU_ENERGY and own.value > 0 for own in series)
        yield Found(
            f"gpu{labels['gpu'] if labels.get('gpu', '').isdecimal() else place}",
            "gpu",
            labels.get("modelName") or "NVIDIA GPU",
            "joules" if counts else "watts",
            partial(_one, _GPU_ENERGY, {key: value}, 0.001) if counts else partial(_gpu_watts, {key: value}),
            30,
            labels.get("UUID"),
            shared=any(own.labels.get("GPU_I_ID") for own in series),
        )


def _zones(page: Page) -> Iterator[Found]:
    """`core` and `uncore` are inside the package, `psys` contains it, and the mmio zones repeat it."""
    counts, dies = {"package": 0, "dram": 0}, dict[str, float]()
    for own in page:
        rapl = re.fullmatch(_RAPL, own.name)
        zone = (rapl[1] or own.labels.get("rapl_zone")) if rapl else own.name == _ZONES and own.labels.get("zone")
        if not (part := re.match("package|dram", zone or "")) or "mmio" in own.labels.get("path", ""):
            continue
        if die := re.match(r"(.*)[-_]die[-_]", zone or ""):
            # Some AMD dies all show their package's one counter.
            if abs(dies.get(die[1], -100) - own.value) < 5:
                continue
            dies[die[1]] = own.value
        name, read = f"{part[0]}-{counts[part[0]]}", partial(_one, own.name, own.labels, 1)
        counts[part[0]] += 1
        kind: Kind = "dram" if part[0] == "dram" else "cpu"
        yield Found(name, kind, name, "joules", _unwrapped(read) if rapl else read, None if rapl else 5)


def _unwrapped(read: Callable[[Page], float]) -> Callable[[Page], float]:
    """A fall that no wrap explains is left in, for the ledger to flag."""
    added, last, then = 0.0, 0.0, time.monotonic()

    def joules(page: Page) -> float:
        nonlocal added, last, then
        value, now = read(page), time.monotonic()
        if value < last:
            most = _MOST_ZONE_WATTS * (now - then + 0.1)
            added += next((top for top in _RANGES_JOULES if last <= top and top - last + value < most), 0)
        last, then = value, now
        return value + added

    return joules


def _platform(page: Page) -> Iterator[Found]:
    if not (series := [own.labels for own in page if own.name == _PLATFORM and own.value > 0]):
        return
    # A chassis draws what its supplies draw together. Other series after the first are parts of that one.
    supplies = series[0].get("source_type") == "PowerSupply"
    labels = {key: own for key, own in series[0].items() if not supplies or key in ("chassis_id", "source_type")}
    yield Found(
        "wall", "machine", "Kepler's platform", "watts", lambda page: sum(values(page, _PLATFORM, **labels)), 20
    )


def _power_meter(page: Page) -> Iterator[Found]:
    chips = {own.labels.get("chip") for own in page if own.labels.get("chip_name") == "power_meter"}
    for own in page:
        chip = own.labels.get("chip", "")
        if own.name == _HWMON and own.value > 0 and (chip in chips or "acpi000d" in chip):
            yield Found("wall", "machine", "ACPI power meter", "watts", partial(_one, _HWMON, own.labels, 1), 20)


def _battery(page: Page) -> Iterator[Found]:
    def watts(page: Page) -> float:
        draining = {own.labels.get("power_supply") for own in page if own.labels.get("status") == "Discharging"}
        if not (
            drawn := [own.value for own in page if own.name == _BATTERY and own.labels.get("power_supply") in draining]
        ):
            raise MeterError("its battery is not discharging")
        return sum(map(abs, drawn))

    with contextlib.suppress(MeterError):
        if watts(page):
            yield Found("battery", "machine", "Battery", "watts", watts, 20)
