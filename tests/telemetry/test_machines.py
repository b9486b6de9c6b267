"""Machines that people have, through the real pynvml or a made-up /sys."""

import ctypes
import json
import time
from pathlib import Path

import pytest

import ipw
from ipw._settings.energy import EnergySettings
from ipw.errors import UsageError
from ipw.telemetry._finding import find_readers
from ipw.telemetry._sampling import offered_by, open_sensors
from ipw.telemetry.sensors import _battery, _hwmon
from tests.support.sysfs import battery, ina3221, put, rapl


@pytest.fixture(autouse=True)
def _tree(_isolated, monkeypatch):
    put("hwmon")
    monkeypatch.setattr("pynvml.nvmlLib", None)


@pytest.fixture
def gpu(simulated_gpu, nvml_library, monkeypatch):
    """Also for this process."""
    monkeypatch.setattr("pynvml.nvmlLib", ctypes.CDLL(nvml_library / "libnvidia-ml.so.1"))
    return simulated_gpu


def opened(names="auto", **settings):
    """The devices' ids, the warnings by code, and why the rest is not read."""
    facts = open_sensors(names.split(","), offered_by(EnergySettings(**{"sys_dir": "sys"} | settings)))[1]
    notes = {note["code"]: f"{note['cause']} {note['remedy']}" for note in facts["warning_records"]}
    return [device["id"] for device in facts["devices"]], notes, facts["unavailable"]


def metered(**settings):
    with ipw.Meter(sys_dir="sys", **settings) as meter:
        time.sleep(0.3)
    return meter.joules / meter.summary["seconds"], meter.summary


def codes(summary):
    return {note["code"] for note in summary["warning_records"]}


@pytest.mark.slow
def test_power_that_the_card_cannot_draw_is_not_believed(gpu):
    gpu(watts=57, limit_watts=115, false_watts=593)
    watts, summary = metered(sensors="nvml")
    assert watts == pytest.approx(57, rel=0.05)
    assert "593 W, and the card's limit is 115 W" in summary["warnings"][0]


def test_nor_is_a_counter_that_sums_such_power(gpu):
    gpu(watts=593, limit_watts=115)
    ids, notes, _ = opened()
    assert ids == ["cpu"] and "limit is 115 W" in notes["sensor_unreadable"] and "model_not_metered" in notes


@pytest.mark.slow
def test_a_gh200_is_one_module(gpu):
    gpu(watts=200, module_gain=1.8)
    watts, summary = metered()
    assert watts == pytest.approx(360, rel=0.05)
    assert [(own["id"], own["source"]) for own in summary["energy_basis"]] == [("gpu0", "counter")]
    assert codes(summary) == {"includes_cpu"}


@pytest.mark.parametrize("mig", [True, False])
def test_a_mig_slice_that_no_variable_names_is_shared(gpu, mig):
    gpu(mig=mig)
    [reader], _ = find_readers(["nvml"], offered_by(EnergySettings()))
    assert reader.device.shared is mig


@pytest.mark.parametrize(
    ("options", "gpus", "ids", "is_the_models"),
    [
        ({}, None, ["gpu0", "cpu"], False),
        ({"processes": 1}, None, ["gpu0", "cpu"], True),
        ({}, ("1",), ["cpu"], True),
    ],
)
def test_a_gpu_without_a_meter_is_left_out(gpu, options, gpus, ids, is_the_models):
    gpu(gpus=2, meterless=2, has_counter=False, **options)
    # The GPU inside the CPU is no stand-in for it.
    put("hwmon/hwmon0", name="amdgpu", power1_input=9 * 10**6, in1_label="vddnb")
    found, notes, _ = opened(gpus=gpus)
    assert found == ids and notes["sensor_unreadable"].startswith("gpu1 is left out")
    assert ("model_not_metered" in notes) is is_the_models


def test_a_run_with_nothing_to_read_does_not_start(gpu, run):
    gpu(meterless=1)
    with pytest.raises(UsageError, match="No device can be read"):
        run(sensors="nvml")
    assert not list(Path().glob("results/*"))


@pytest.mark.slow
def test_an_older_folder_that_lists_a_gpu_without_a_meter_gives_figures_and_resumes(gpu, run):
    gpu(gpus=2, meterless=2, has_counter=False, watts=100)
    path = run(sensors="nvml", max_queries=2).path
    record, lines = json.loads((path / "run.json").read_text()), (path / "journal.jsonl").read_text().splitlines()
    sensors = record["sensors"]
    reason = "It reports neither energy nor power (Not Supported), so its joules are unknown. Leave it out."
    sensors["devices"].append(sensors["devices"][0] | {"id": "gpu1", "uuid": "GPU-2"})
    sensors["probe"]["gpu1"] = {"poll_seconds": 0.05, "reason": reason}
    sensors |= {"warnings": [f"gpu1: {reason}"], "warning_records": []}
    (path / "run.json").write_text(json.dumps(record))
    lines[0] = json.dumps(json.loads(lines[0]) | {"sensors": sensors})
    cut(path, lines)
    results = ipw.resume(path)
    assert results.queries.joules.tolist() == pytest.approx((100 * results.queries.seconds).tolist(), rel=0.02)
    said = " ".join(results.summary["warnings"])
    assert "gpu1 is left out" in said and "unknown" not in said and "devices_changed" not in codes(results.summary)


def cut(path, lines):
    """As if the run had been killed after its first query."""
    end = next(place for place, line in enumerate(lines) if json.loads(line)["type"] == "end")
    (path / "journal.jsonl").write_text("".join(f"{line}\n" for line in lines[: end + 1]))


@pytest.mark.slow
def test_a_run_resumes_with_its_own_sensors_though_more_are_found(run):
    path = run(sensors="auto", powercap_dir="sys/class/powercap", max_queries=2).path
    record = json.loads((path / "run.json").read_text())
    del record["config"]["sys_dir"]
    (path / "run.json").write_text(json.dumps(record))
    cut(path, (path / "journal.jsonl").read_text().splitlines())
    battery(power_now=20 * 10**6)
    put("hwmon/hwmon0", name="amdgpu", power1_input=9 * 10**6)
    assert opened(sys_dir=None, powercap_dir="sys/class/powercap")[0] == ["amd0", "battery", "cpu"]
    results = ipw.resume(path)
    assert [own["id"] for own in results.summary["energy_basis"]] == ["cpu"]
    assert results.queries.joules.notna().tolist() == [True, True] and not results.summary["machines"]


@pytest.mark.slow
def test_a_jetson_is_its_module(gpu):
    gpu(meterless=1)
    ina3221("hwmon/hwmon1", VDD_IN=12, VDD_CPU_GPU_CV=6, VDD_SOC=3)
    watts, summary = metered()
    assert watts == pytest.approx(12) and summary["energy_source"] == "measured"
    assert codes(summary) == {"sensor_unreadable", "hwmon_untested"}


def test_an_agx_orin_is_three_rails():
    ina3221("hwmon/hwmon1", VDD_GPU_SOC=20, VDD_CPU_CV=3, VIN_SYS_5V0=7)
    ina3221("hwmon/hwmon2", NC=0, VDDQ_VDD2_1V8AO=2)
    [channel] = _hwmon.find("sys")
    assert channel.reads["watts"]() == pytest.approx(30)


def test_an_apu_is_read_once_and_gives_way_to_a_card():
    put("hwmon/hwmon3", name="amdgpu", power1_input=85 * 10**6, in1_label="vddnb")
    ids, notes, _ = opened()
    assert (ids, list(notes)) == (["amd0"], ["includes_cpu"])
    rapl()
    assert opened()[0] == ["package-0", "dram-0"]
    put("hwmon/hwmon4", name="amdgpu", power1_average=200 * 10**6)
    assert opened()[0] == ["package-0", "dram-0", "amd1"]
    assert opened(gpus=("0",))[0] == ["dram-0", "amd0"]
    with pytest.raises(UsageError, match="0 is AMD APU; 1 is AMD GPU"):
        opened(gpus=("2",))


def test_an_arc_is_its_cards_counter():
    put("hwmon/hwmon0", name="xe", energy1_input=9 * 10**6, energy2_input=7 * 10**6, power1_max=190 * 10**6)
    put("hwmon/hwmon1", name="i915")
    [channel] = _hwmon.find("sys")
    assert {column: read() for column, read in channel.reads.items()} == {"joules": 9}


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({}, None),
        ({"power1_average": 0}, "0 W"),
        ({"power1_average": 0xFFFFFFFF * 1000}, "cannot draw"),
        ({"power1_average_interval": 300_000}, "averages over 300 s"),
        ({"power1_oem_info": "Grace Power Socket 0"}, "no meter of a whole server"),
    ],
)
def test_a_servers_meter_is_read_if_it_shows_the_whole_server_now(files, why):
    put("hwmon/hwmon0/device", **{"name": "power_meter", "power1_average": 400 * 10**6} | files)
    ids, notes, unavailable = opened()
    assert (ids, notes) == (["cpu" if why else "server"], {})
    assert not why or why in str(unavailable)


def test_one_meter_reads_the_machine(sensor):
    battery(power_now=20 * 10**6)
    put("hwmon/hwmon0", name="power_meter", power1_average=30 * 10**6)
    assert opened()[0] == ["server"]
    assert opened("auto," + sensor("npu(id='wall', kind='machine')"))[0] == ["wall"]


def test_batteries_are_summed_while_nothing_else_feeds_the_laptop():
    battery(power_now=20 * 10**6)
    battery("BAT1", current_now=-500_000, voltage_now=12 * 10**6)
    battery("BAT2", status="Not charging", power_now=10**6)
    battery("hidpp_battery_0", scope="Device", power_now=10**6)
    [channel] = _battery.find("sys")
    assert channel.reads["watts"]() == 26
    put("power_supply/AC", type="Mains", online=1)
    with pytest.raises(ValueError, match="plugged in"):
        channel.reads["watts"]()
    ids, _, unavailable = opened()
    assert ids == ["cpu"] and "Unplug" in unavailable["battery"]


def test_rapl_is_found_in_the_folder_that_a_container_mounts():
    put("mounted/intel-rapl/intel-rapl:0", name="package-0", energy_uj=1)
    put("mounted/intel-rapl/intel-rapl:0/intel-rapl:0:0", name="dram", energy_uj=1)
    put("mounted/intel-rapl-mmio/intel-rapl-mmio:0", name="package-0", energy_uj=1)
    for folder in ("sys/class/mounted", "sys/class/mounted/intel-rapl"):
        assert opened(powercap_dir=folder)[0] == ["package-0", "dram-0"]


def test_a_zone_that_is_both_nested_and_linked_counts_once():
    rapl()
    Path("sys/class/powercap/intel-rapl:0:0").symlink_to("intel-rapl:0/intel-rapl:0:0")
    assert opened()[0] == ["package-0", "dram-0"]


def test_masked_counters_get_the_remedy_for_a_container():
    put("powercap")
    Path("sys/class/powercap/intel-rapl:0").symlink_to("../../devices/virtual/powercap/intel-rapl/intel-rapl:0")
    ids, notes, _ = opened()
    assert ids == ["cpu"] and "--sys-dir" in notes["cpu_not_read"] and "chmod" not in notes["cpu_not_read"]
    with pytest.raises(UsageError, match="no folder named class"):
        opened(sys_dir="typo")
