"""A made-up /sys in the current folder."""

from pathlib import Path


def put(folder, **files):
    """Write the files of one folder under sys/class, such as `hwmon/hwmon0`."""
    (path := Path("sys/class", folder)).mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (path / f"{name}.new").write_text(f"{value}\n")
        (path / f"{name}.new").replace(path / name)


def ina3221(folder, **rail_watts):
    put(folder, name="ina3221")
    for n, (label, watts) in enumerate(rail_watts.items(), 1):
        put(folder, **{f"in{n}_label": label, f"in{n}_input": 5000, f"curr{n}_input": watts * 200})


def rapl():
    put("powercap/intel-rapl:0", name="package-0", energy_uj=1)
    put("powercap/intel-rapl:0/intel-rapl:0:0", name="dram", energy_uj=1)


def battery(name="BAT0", **files):
    put(f"power_supply/{name}", **{"type": "Battery", "status": "Discharging"} | files)
