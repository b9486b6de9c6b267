"""The energy counters of Intel and AMD processors, through Linux's powercap."""

import contextlib
import platform
import re
import shlex
from pathlib import Path

from ipw.telemetry.sensors._channel import Channel, Device, UnavailableError, UnreadError
from ipw.telemetry.sensors._estimate import HOST_READS

# The class folder links to every zone; the folder of devices, which containers mount, nests them. These patterns leave
# out intel-rapl-mmio, which repeats the package.
_ZONES = ("intel-rapl:*", "intel-rapl:*/intel-rapl:*", "intel-rapl/intel-rapl:*", "intel-rapl/*/intel-rapl:*")


def find(powercap_dir: str) -> list[Channel]:
    """CPU packages and their memory, on Linux."""
    root = Path(powercap_dir).expanduser()
    counted: dict[Path, str] = {}
    zones = {zone.name: zone for pattern in reversed(_ZONES) for zone in root.glob(pattern)}
    if any(not zone.exists() for zone in zones.values()):
        raise UnreadError(
            f"The links in {root} lead nowhere, as in a container, which hides the CPU's counters.",
            "Start it with -v /sys:/host/sys:ro, and give ipw --sys-dir /host/sys.",
            "cpu",
        )
    try:
        for _, zone in sorted(zones.items()):
            name = (zone / "name").read_text().strip()
            # `core` and `uncore` are inside the package, and `psys` contains it.
            if name.startswith(("package", "dram")):
                _joules(zone)
                package = name.partition("-die-")[0]
                dies = (other for other, its_name in counted.items() if its_name.startswith(f"{package}-die-"))
                if not any(_mirrors(zone, other) for other in dies):
                    counted[zone] = name
    except (OSError, ValueError) as error:
        depths = {len(zone.relative_to(root).parts): zone.relative_to(root) for zone in zones.values()}
        files = [re.sub(r":[\d:]+", ":*", f"{zone}/energy_uj") for _, zone in sorted(depths.items())]
        raise UnreadError(
            f"The CPU's counters cannot be read ({getattr(error, 'strerror', error)}).",
            f"Run: sudo chmod a+r {' '.join(f'{shlex.quote(str(root))}/{file}' for file in files)}",
            "cpu",
        ) from error
    if not any(name.startswith("package") for name in counted.values()):
        if platform.system() != "Linux":
            raise UnavailableError("The CPU's RAPL counters can be read on Linux only.")
        raise UnavailableError(
            f"{root} shows no CPU energy counters.",
            "Most virtual machines have none; on a physical one, run: sudo modprobe intel_rapl_msr",
        )
    return [_channel(zone, name, first=not place) for place, (zone, name) in enumerate(counted.items())]


def _joules(zone: Path, file: str = "energy_uj") -> float:
    return int((zone / file).read_text()) / 1e6


def _mirrors(zone: Path, other: Path) -> bool:
    """Some AMD dies all show their package's one counter."""
    return _joules(other) <= _joules(zone) <= _joules(other)


def _channel(zone: Path, name: str, first: bool) -> Channel:
    wrap_joules = None
    with contextlib.suppress(OSError, ValueError):
        wrap_joules = _joules(zone, "max_energy_range_uj") or None
    device = Device(
        id=f"dram-{zone.name.split(':')[1]}" if name == "dram" else name,
        kind="dram" if name == "dram" else "cpu",
        source="counter",
        name=name,
        wrap_joules=wrap_joules,
        tick_seconds=0.001,
    )
    return Channel(device, {"joules": lambda: _joules(zone), **(HOST_READS if first else {})}, poll_seconds=0.05)
