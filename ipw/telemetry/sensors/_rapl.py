"""The energy counters of Intel and AMD processors, through Linux's powercap."""

from pathlib import Path

from ipw._settings.energy import EnergySettings
from ipw.energy._device import Device
from ipw.telemetry.sensors._channel import Channel, UnavailableError
from ipw.telemetry.sensors._estimate import HOST_READS


def find(settings: EnergySettings, root: Path = Path("/sys/class/powercap")) -> list[Channel]:
    """CPU packages and their memory, on Linux."""
    try:
        zones = {zone: (zone / "name").read_text().strip() for zone in sorted(root.glob("intel-rapl:*"))}
        # `core` and `uncore` are inside the package, and `psys` contains it.
        channels = [_channel(zone, name) for zone, name in zones.items() if name.startswith(("package", "dram"))]
    except OSError as error:
        raise UnavailableError(
            f"The CPU's counters cannot be read ({error.strerror}). Run: sudo chmod a+r {root}/intel-rapl:*/energy_uj"
        ) from error
    if not channels:
        raise UnavailableError("This machine shows no CPU energy counters; most virtual machines have none.")
    return channels


def _channel(zone: Path, name: str) -> Channel:
    def joules(file: str = "energy_uj") -> float:
        return int((zone / file).read_text()) / 1e6

    joules()
    device_id = f"dram-{zone.name.split(':')[1]}" if name == "dram" else name
    device = Device(
        device_id,
        "dram" if name == "dram" else "cpu",
        "counter",
        "rapl",
        name,
        None,
        joules("max_energy_range_uj"),
    )
    return Channel(device, 0.05, {"joules": joules, **(HOST_READS if name == "package-0" else {})})
