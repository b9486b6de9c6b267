"""Through AMD's own Python package, with a stand-in for the C library under it.

Without ROCm the package breaks Ray's import, so it is kept apart:

    pip install --target FOLDER amdsmi==7.0.2
    IPW_TEST_AMDSMI=FOLDER scripts/test
"""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ipw
from ipw.errors import UsageError
from ipw.telemetry.sensors import _amd
from ipw.telemetry.sensors._channel import UnavailableError
from tests.support.files import ROOT
from tests.support.sysfs import put

PACKAGE = os.environ.get("IPW_TEST_AMDSMI") and Path(os.environ["IPW_TEST_AMDSMI"]).absolute()


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    if not PACKAGE or not shutil.which("cc"):
        pytest.skip("needs IPW_TEST_AMDSMI and a C compiler")
    lib, source = tmp_path_factory.mktemp("rocm") / "lib", ROOT / "tests/support/amdsmi.c"
    lib.mkdir()
    # The package looks up every function as it is imported.
    names = set(re.findall(r"\]\.(amdsmi_\w+)", (PACKAGE / "amdsmi/amdsmi_wrapper.py").read_text()))
    (lib / "rest.c").write_text("".join(f"__attribute__((weak)) int {name}() {{ return 2; }}\n" for name in names))
    subprocess.run(["cc", "-shared", "-fPIC", "-o", lib / "libamd_smi.so", source, lib / "rest.c", "-lm"], check=True)
    yield lib.parent
    for name in [name for name in sys.modules if name.startswith("amdsmi")]:
        del sys.modules[name]


@pytest.fixture
def amd(rocm, monkeypatch):
    monkeypatch.syspath_prepend(PACKAGE)
    monkeypatch.setenv("PYTHONPATH", str(PACKAGE), prepend=os.pathsep)
    for name in ("ROCM_HOME", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)

    def plug_in(quirks="", **variables):
        for name, value in {"ROCM_PATH": str(rocm), "SIMULATED_AMD": quirks, **variables}.items():
            monkeypatch.setenv(name, value)

    return plug_in


@pytest.mark.parametrize(("quirks", "source"), [("averaged", "counter"), ("too-small", "power")])
def test_joules_are_watts_times_seconds_whatever_the_counter_does(amd, quirks, source):
    amd(quirks, HIP_VISIBLE_DEVICES="1")
    with ipw.Meter() as meter:
        time.sleep(0.2)
    assert meter.summary["gpu_joules"] == pytest.approx(200 * meter.summary["seconds"], rel=0.03)
    assert meter.summary["energy_basis"][0]["source"] == source
    assert "not been run on the hardware" in " ".join(meter.summary["warnings"])


@pytest.mark.parametrize(
    ("quirks", "variables", "gpus", "expected"),
    [
        ("", {}, None, [0, 1, 2, 3]),
        ("", {"HIP_VISIBLE_DEVICES": "2, 0,9,1", "CUDA_VISIBLE_DEVICES": "3"}, None, [0, 2]),
        ("", {"CUDA_VISIBLE_DEVICES": "3"}, None, [3]),
        ("", {"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "1"}, None, [3]),
        ("reversed", {"HIP_VISIBLE_DEVICES": "0"}, None, [3]),
        ("reversed", {"ROCR_VISIBLE_DEVICES": "GPU-2beef"}, None, [1]),
        ("reversed", {"HIP_VISIBLE_DEVICES": ""}, ("0", "3AFF74"), [0, 2]),
        ("MI250", {}, None, [0, 2]),
        ("MI250", {}, ("0", "1", "3"), [0, "2 shared"]),
        ("partitioned", {}, ("1",), ["0 shared"]),
    ],
)
def test_each_chosen_board_is_read_once(amd, quirks, variables, gpus, expected):
    amd(quirks, **variables)
    devices = [channel.device for channel in _amd.find(gpus=gpus)]
    assert [device.id + " shared" * device.shared for device in devices] == [f"amdgpu{own}" for own in expected]


def test_what_cannot_be_read_is_named(amd):
    amd()
    with pytest.raises(UsageError, match="'4' is not one of the 4 GPUs"):
        _amd.find(gpus=("4",))
    amd(HIP_VISIBLE_DEVICES="")
    with pytest.raises(UnavailableError, match="HIP_VISIBLE_DEVICES='' shows no GPU"):
        _amd.find()
    amd("no-driver")
    with pytest.raises(UnavailableError, match="DRIVER_NOT_LOADED"):
        _amd.find()


@pytest.mark.skipif(Path("/opt/rocm").exists(), reason="ROCm is installed")
def test_doctor_gives_the_remedy_for_the_package_without_rocm_and_says_what_is_untried(amd, main):
    amd(ROCM_PATH="nowhere")
    shown = main("doctor").stdout
    assert "set ROCM_PATH" in shown
    assert "AMD and Apple sensors have not been run on the hardware" in shown


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "amdsmi", None)
    with pytest.raises(UnavailableError, match=re.escape('pip install ".[amd]"')):
        _amd.find()


def basis(**settings):
    with ipw.Meter(sys_dir="sys", **settings) as meter:
        time.sleep(0.2)
    return [device["id"] for device in meter.summary["energy_basis"]], meter.summary


def test_an_apu_is_counted_once_though_three_sensors_see_it(amd):
    put("powercap/intel-rapl:0", name="package-0", energy_uj=1)
    put("hwmon/hwmon0", name="amdgpu", power1_input=100 * 10**6, in1_label="vddnb")
    amd("APU", HIP_VISIBLE_DEVICES="0")
    ids, summary = basis(sensors="auto,hwmon")
    assert ids == ["amdgpu0"] and summary["joules"] == pytest.approx(100 * summary["seconds"], rel=0.03)
    assert [channel.device.includes_cpu for channel in _amd.find(gpus=("0", "1"))] == [True, False]


def test_hwmon_reads_a_gpu_to_which_rocm_is_blind(amd):
    put("hwmon/hwmon0", name="amdgpu", power1_input=100 * 10**6, in1_label="vddnb")
    amd("APU blind", HIP_VISIBLE_DEVICES="0")
    ids, summary = basis()
    assert ids == ["amd0"] and {own["code"] for own in summary["warning_records"]} == {"includes_cpu", "hwmon_untested"}
