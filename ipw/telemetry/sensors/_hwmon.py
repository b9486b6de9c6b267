"""What Linux's hwmon tells: AMD and Intel GPUs, a Jetson's module, and a server's own meter."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from ipw.errors import UsageError
from ipw.telemetry.sensors import Channel, Device, UnavailableError

# The rails that add up to a Jetson's module. Its other rails lie inside these.
_JETSON_TOTALS = (
    ("VDD_IN",),
    ("POM_5V_IN",),
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),
    ("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"),
)
_LONGEST_AVERAGE_SECONDS = 30
# ACPI gives all ones, in milliwatts, where it has no figure.
_UNKNOWN_WATTS = 0xFFFFFFFF / 1000


def find(sys_dir: str = "/sys", gpus: Sequence[str] | None = None) -> list[Channel]:
    """AMD GPUs without ROCm, Intel Arc, a Jetson, and a server's own meter, on Linux. Not yet run on the hardware."""
    root = Path(sys_dir, "class/hwmon")
    # The folders' numbers change from boot to boot; the devices' addresses do not.
    folders = sorted(root.glob("hwmon*"), key=lambda folder: ((folder / "device").resolve().name, folder.name))

    def chips(*names: str) -> list[Path]:
        return [folder for folder in folders if _text(_file(folder, "name")) in names]

    cards = [_amd(folder, f"amd{index}") for index, folder in enumerate(chips("amdgpu"))]
    # An Intel GPU inside the CPU has no counter here.
    arcs = [folder for folder in chips("xe", "i915") if any(folder.glob("energy[12]_input"))]
    cards += [_intel(folder, f"intel{index}") for index, folder in enumerate(arcs)]
    if gpus and cards:
        if unknown := set(gpus) - set(map(str, range(len(cards)))):
            listed = "; ".join(f"{index} is {card.device.name}" for index, card in enumerate(cards))
            raise UsageError(f"--gpus {min(unknown)!r} is not one of hwmon's GPUs. Give an index: {listed}.")
        cards = [card for index, card in enumerate(cards) if str(index) in gpus]
    if not (found := cards + (_jetson(chips("ina3221")) or _server(chips("power_meter")))):
        raise UnavailableError(f"{root} shows no AMD or Intel GPU, no Jetson and no meter of a whole server.")
    return found


def _file(folder: Path, *names: str) -> Path:
    """The first that is there. Older drivers keep their files in the device's folder."""
    places = [place / name for place in (folder, folder / "device") for name in names]
    return next(filter(Path.exists, places), places[0])


def _text(file: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        return file.read_text().strip()
    return ""


def _number(file: Path, unit: float) -> Callable[[], float]:
    return lambda: int(file.read_text()) / unit


def _watts(folder: Path, most: float) -> Callable[[], float]:
    read = _number(_file(folder, "power1_input", "power1_average"), 1e6)

    def watts() -> float:
        if not 0 < (value := read()) < most:
            raise ValueError(f"the driver reports {value:.0f} W, which it cannot draw")
        return value

    return watts


def _amd(folder: Path, id: str) -> Channel:
    product = _text(folder / "device/product_name")
    # Only an APU has the north bridge's voltage.
    apu = _text(folder / "in1_label") == "vddnb" or "MI300A" in product
    name = product or ("AMD APU" if apu else "AMD GPU")
    limit = _text(folder / "power1_cap_max")
    most = 1.5 * int(limit) / 1e6 if limit.isdecimal() and int(limit) and not apu else _UNKNOWN_WATTS
    reads = {
        "watts": _watts(folder, most),
        "utilization": _number(folder / "device/gpu_busy_percent", 100),
        "memory_bytes": _number(folder / "device/mem_info_vram_used", 1),
        "temperature_c": _number(folder / "temp1_input", 1000),
    }
    return Channel(Device(id=id, kind="gpu", source="power", name=name, includes_cpu=apu), reads)


def _intel(folder: Path, id: str) -> Channel:
    # The first counter is the card's. The second is that of the chip on it, which is all that some cards have.
    counter = _file(folder, "energy1_input", "energy2_input")
    name = "Intel GPU" if counter.name == "energy1_input" else "Intel GPU (the chip alone)"
    return Channel(Device(id=id, kind="gpu", source="counter", name=name), {"joules": _number(counter, 1e6)})


def _jetson(folders: list[Path]) -> list[Channel]:
    rails = {
        _text(folder / f"in{n}_label"): (_number(folder / f"in{n}_input", 1e3), _number(folder / f"curr{n}_input", 1e3))
        for folder in folders
        for n in (1, 2, 3)
    }
    if not (total := next((names for names in _JETSON_TOTALS if rails.keys() >= set(names)), None)):
        return []
    device = Device(id="jetson", kind="machine", source="power", name=f"Jetson module ({' + '.join(total)})")
    return [Channel(device, {"watts": lambda: sum(volts() * amps() for volts, amps in map(rails.__getitem__, total))})]


def _server(folders: list[Path]) -> list[Channel]:
    # Grace has several such meters for each socket, and none of them sees the whole server.
    whole = [folder for folder in folders if "Socket" not in _text(_file(folder, "power1_oem_info"))]
    if len(whole) != 1:
        return []
    interval = _file(whole[0], "power1_average_interval")
    seconds = int(text) / 1000 if (text := _text(interval)).isdecimal() else 0

    def too_slow() -> float:
        raise ValueError(f"it averages over {seconds:g} s; as root, write 1000 to {interval}")

    device = Device(id="server", kind="machine", source="power", name="ACPI power meter", tick_seconds=seconds or None)
    watts = too_slow if seconds > _LONGEST_AVERAGE_SECONDS else _watts(whole[0], _UNKNOWN_WATTS)
    return [Channel(device, {"watts": watts}, poll_seconds=0.25)]
