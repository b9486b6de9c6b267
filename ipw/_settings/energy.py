"""What is metered."""

from dataclasses import dataclass
from typing import Literal

from ipw._settings.field import setting

METER_PORT = 8377
POWERCAP_DIR = "/sys/class/powercap"


@dataclass(frozen=True, kw_only=True)
class SensorSettings:
    """Sensors"""

    sensors: tuple[str, ...] = setting(
        ("auto",),
        "This machine's sensors: auto for ipw's own that work, names from ipw list, or module:attribute.",
        metavar="A,B",
        commas=True,
    )
    gpus: tuple[str, ...] | None = setting(
        None, "Indices or UUIDs of the GPUs that serve the model.", metavar="0,1", commas=True
    )
    cpu_idle_watts: float | None = setting(
        None, "For the CPU estimate: the watts of all CPUs together, idle.", metavar="W", at_least=0, at_most=1e4
    )
    cpu_busy_watts: float | None = setting(
        None, "For the CPU estimate: the watts of all CPUs together, fully busy.", metavar="W", above=0, at_most=1e4
    )
    powercap_dir: str = setting(
        POWERCAP_DIR, "Where the CPU's RAPL counters are, if a container mounts them elsewhere.", metavar="DIR"
    )
    sys_dir: str | None = setting(
        None,
        "Where the host's /sys is, if a container mounts it elsewhere: for rapl, hwmon and battery.",
        metavar="DIR",
    )


@dataclass(frozen=True, kw_only=True)
class DeviceSettings(SensorSettings):
    """Devices"""

    meter: tuple[str, ...] | None = setting(
        None,
        "Address of ipw meter serve on the model's host, or prometheus:URL, shelly:URL, tasmota:URL or redfish:URL. "
        "Repeat it for several.",
        metavar="URL",
        commas=True,
    )


@dataclass(frozen=True, kw_only=True)
class EnergySettings(DeviceSettings):
    """Energy"""

    energy_scope: Literal["full", "client"] | None = setting(
        None, "Whether the sensors see the model's work. Default: full if it runs here, or on a meter's host."
    )
    idle_seconds: float = setting(
        3.0,
        "Length of the idle baseline before the first query; 0 skips it.",
        metavar="S",
        at_least=0,
        at_most=1e6,
    )
