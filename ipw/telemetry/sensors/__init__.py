"""A sensor is a function that gives `Channel`s, or raises `UnavailableError`. ipw's own are one family a file."""

from ipw.telemetry.sensors._channel import Channel, Device, UnavailableError

__all__ = ["Channel", "Device", "UnavailableError"]

_BUILT_IN = {
    "nvml": "ipw.telemetry.sensors._nvml:find",
    "amd": "ipw.telemetry.sensors._amd:find",
    "apple": "ipw.telemetry.sensors._apple:find",
    "hwmon": "ipw.telemetry.sensors._hwmon:find",
    "battery": "ipw.telemetry.sensors._battery:find",
    "rapl": "ipw.telemetry.sensors._rapl:find",
    "estimate": "ipw.telemetry.sensors._estimate:find",
    "none": "ipw.telemetry.sensors._none:find",
}
