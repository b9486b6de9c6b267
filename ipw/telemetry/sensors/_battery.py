"""A laptop's whole draw, while it runs on its batteries."""

import contextlib
from pathlib import Path

from ipw.telemetry.sensors import Channel, Device, UnavailableError


def find(sys_dir: str = "/sys") -> list[Channel]:
    """A whole laptop while it is unplugged, on Linux. Not yet run on the hardware."""
    root = Path(sys_dir, "class/power_supply")

    def supplies() -> list[Path]:
        # A mouse's or a headset's battery has the scope Device.
        return [supply for supply in sorted(root.glob("*")) if _text(supply / "scope") != "Device"]

    batteries = [own for own in supplies() if _text(own / "type") == "Battery" or own.name.startswith("BAT")]
    if not batteries:
        raise UnavailableError(f"{root} shows no battery.")

    def watts() -> float:
        giving = [battery for battery in batteries if _text(battery / "status") == "Discharging"]
        # Under load a battery also discharges beside a weak charger, and then gives only a part.
        if not giving or any(_text(own / "online") in ("1", "2") for own in supplies() if own not in batteries):
            raise ValueError("the laptop is plugged in")
        if not (total := sum(map(_watts, giving))):
            raise ValueError("the battery reports 0 W")
        return total

    try:
        watts()
    except (OSError, ValueError) as error:
        raise UnavailableError(f"The battery does not show the laptop's draw ({error}).", "Unplug it.") from error
    device = Device(id="battery", kind="machine", source="power", name="Battery", tick_seconds=5)
    return [Channel(device, {"watts": watts}, poll_seconds=0.25)]


def _watts(battery: Path) -> float:
    """Drivers differ in the sign that they give a discharge."""
    if microwatts := int(_text(battery / "power_now") or 0):
        return abs(microwatts) / 1e6
    return abs(int((battery / "current_now").read_text()) * int((battery / "voltage_now").read_text())) / 1e12


def _text(file: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        return file.read_text().strip()
    return ""
