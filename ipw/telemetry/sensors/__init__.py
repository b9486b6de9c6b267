"""One family of sensors a file."""

# name -> a function of EnergySettings that gives the family's `Channel`s, or raises `UnavailableError`.
_BUILT_IN = {
    "nvml": "ipw.telemetry.sensors._nvml:find",
    "amd": "ipw.telemetry.sensors._amd:find",
    "apple": "ipw.telemetry.sensors._apple:find",
    "rapl": "ipw.telemetry.sensors._rapl:find",
    "estimate": "ipw.telemetry.sensors._estimate:find",
    "none": "ipw.telemetry.sensors._none:find",
}
