"""The library runs on macOS alone, so a module with its interface stands in for it."""

import os
import platform
import re
import sys
import time

import pytest

import ipw
from ipw.errors import UsageError
from ipw.telemetry.sensors import _apple, _rapl
from ipw.telemetry.sensors._channel import UnavailableError

LIBRARY = """
import time, types
WATTS = {watts!r}
class AppleEnergyMonitor:
    def __init__(self):
        if not WATTS:
            raise RuntimeError("Failed to create IOReport subscription.")
    def get_cumulative_energy(self):
        now = time.monotonic()
        return types.SimpleNamespace(**{{f"{{k}}_mj": w and int(w * now * 1000) for k, w in WATTS.items()}})
"""
WATTS = {"cpu_total": 10, "performance_core_manager": 3, "gpu": 20, "gpu_sram": 2, "ane": 1, "dram": 4}


@pytest.fixture
def mac(tmp_path, monkeypatch):
    def plug_in(watts):
        (tmp_path / "zeus_apple_silicon.py").write_text(LIBRARY.format(watts=watts))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    return plug_in


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"gpu": 23, "cpu": 10, "dram": 4}),
        # A GPU at rest is switched off, so its count stands still.
        ({"gpu": 0, "gpu_sram": None, "ane": 0, "dram": None}, {"gpu": 0, "cpu": 10}),
    ],
)
def test_each_part_is_counted_once_and_called_an_estimate(mac, changes, expected):
    mac(WATTS | changes)
    with ipw.Meter(powercap_dir="none") as meter, meter.span("wait"):
        time.sleep(0.7)
    summary = meter.summary
    watts = {d["kind"]: summary[f"{d['kind']}_joules"] / summary["seconds"] for d in summary["energy_basis"]}
    assert watts == pytest.approx(expected, rel=0.05)
    assert summary["joules_low"] <= summary["joules"] <= summary["joules_high"]
    assert summary["energy_source"] == "estimated"
    [warning] = summary["warnings"]
    assert "macOS's own estimate" in warning
    assert "not been run on the hardware" in warning


@pytest.mark.parametrize(("watts", "said"), [({}, "IOReport"), (dict.fromkeys(WATTS), "for this chip")])
def test_a_mac_without_figures_says_so(mac, watts, said):
    mac(watts)
    with pytest.raises(UsageError, match=said), ipw.Meter(sensors="apple"):
        pass


def test_a_mac_is_told_of_the_extra_and_of_no_linux_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "zeus_apple_silicon", None)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    with pytest.raises(UnavailableError, match=re.escape('pip install ".[apple]"')):
        _apple.find()
    with pytest.raises(UnavailableError, match="on Linux only"):
        _rapl.find(powercap_dir="none")


@pytest.mark.slow
def test_counters_that_stand_still_are_not_zero_joules(mac):
    mac(WATTS | {"cpu_total": 0, "dram": 0})
    with ipw.Meter(powercap_dir="none") as meter:
        time.sleep(0.2)
    assert [device["id"] for device in meter.summary["energy_basis"]] == ["apple-gpu", "cpu"]
    assert meter.summary["cpu_joules"] > 0 and "dram_joules" not in meter.summary
    assert sum("stands still, as on macOS 27" in warning for warning in meter.summary["warnings"]) == 2


def test_an_ultra_is_told_that_one_die_is_read(mac, tmp_path, monkeypatch):
    mac(WATTS)
    (tmp_path / "sysctl").write_text("#!/bin/sh\necho Apple M2 Ultra\n")
    (tmp_path / "sysctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with ipw.Meter(sensors="apple") as meter:
        pass
    assert "one_die" in [note["code"] for note in meter.summary["warning_records"]]
