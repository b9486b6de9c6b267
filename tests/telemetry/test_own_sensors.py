"""Sensors from outside, as their authors write them."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import ipw
from ipw._settings.energy import EnergySettings
from ipw.errors import IpwError, UsageError
from ipw.telemetry._sampler import Sampler
from ipw.telemetry._sampling import offered_by, open_sensors
from tests.support.processes import wait_until

EXAMPLE = """
from ipw.telemetry.sensors import Channel, Device

def find():
    return [Channel(Device(id="npu0", kind="gpu", source="power", name="An NPU"), {"watts": lambda: 7.0})]
"""


def opened(*names, **settings):
    return open_sensors(names, offered_by(EnergySettings(**{"powercap_dir": "none"} | settings)))[1]


@pytest.mark.slow
def test_a_module_in_the_current_folder_meters_a_run(run):
    Path("npu.py").write_text(EXAMPLE)
    results = run(sensors="npu:find", max_queries=2)
    assert results.queries.npu0_joules.tolist() == pytest.approx((7 * results.queries.seconds).tolist())
    assert results.summary["energy_source"] == "measured"
    facts = results.record["sensors"]
    assert (facts["devices"][0]["sensor"], facts["warnings"], facts["warning_records"]) == ("npu:find", [], [])


@pytest.mark.slow
def test_a_package_on_the_parents_path_is_read_only_when_named(main, monkeypatch):
    (about := Path("site/npu_kit-1.0.dist-info")).mkdir(parents=True)
    (about / "METADATA").write_text("Name: npu-kit\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[ipw.sensors]\nnpu = npu_kit:find\nbroken = npu_kit:print\n")
    Path("site/npu_kit.py").write_text(EXAMPLE + "print('Loading')\ndef print(): 1 / 0")
    monkeypatch.syspath_prepend(Path("site").absolute())
    devices = json.loads(main("doctor", "--json", "--sensors", "auto,npu", "--powercap-dir", "none").stdout)["devices"]
    assert [(device["id"], device["sensor"]) for device in devices] == [("npu0", "npu"), ("cpu", "estimate")]
    assert devices[0]["watts"] == pytest.approx(7)
    assert [device["id"] for device in opened("auto")["devices"]] == ["cpu"]
    with pytest.raises(UsageError, match=r"'broken' of the package npu-kit failed: ZeroDivisionError"):
        opened("broken")


@pytest.mark.slow
def test_each_source_is_kept_and_an_estimate_is_never_measured(sensor):
    code = """
def find():
    yield npu(id="guess", source="estimate")
    yield npu({"joules": counter(5), "watts": lambda: 50}, id="both", source="estimate")
    yield npu({"joules": counter(50), "watts": lambda: 3}, id="power")
    yield npu({"joules": counter(20)}, id="counter", source="counter")
"""
    with ipw.Meter(sensors=sensor(code)) as meter:
        time.sleep(0.5)
    summary = meter.summary
    found = {d["id"]: (d["source"], summary[f"{d['id']}_joules"] / summary["seconds"]) for d in summary["energy_basis"]}
    expected = {"guess": ("estimate", 7), "both": ("estimate", 5), "power": ("power", 3), "counter": ("counter", 20)}
    assert found == {id: (source, pytest.approx(watts, rel=0.1)) for id, (source, watts) in expected.items()}
    assert summary["energy_source"] == "mixed"


def test_find_gets_the_settings_that_it_names(sensor):
    name = sensor("def find(gpus, cpu_idle_watts=3, own=4): return npu(name=repr((gpus, cpu_idle_watts, own)))")
    with contextlib.closing(Sampler(EnergySettings(sensors=(name,), gpus=("1",)))) as sampler:
        assert sampler.devices[0].name == "(('1',), 3, 4)"
    with pytest.raises(UsageError, match="none is read by a sensor that takes it"):
        opened(sensor("[npu()]"), gpus=("1",))


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("fail('no bus at http://me:hush-hush@box/?token=hush')", r"failed: OSError: no bus at http://\[hidden\]@"),
        ("sys.exit(3)", "failed: SystemExit: 3"),
        ("def find():\n yield npu()\n fail('late')", "failed: OSError: late"),
        ("def find(): raise UnavailableError('No NPU.', 'Plug it in.')", "No NPU. Plug it in.\nOr leave"),
        ("def find(settings): pass", "no arguments but any of gpus, "),
        ("find = [npu()]", "must be a function"),
        ("import no_such_driver as find", "Cannot load the sensor"),
        ("[]", "gave nothing"),
        ("None", "gave nothing"),
        ("[npu().device]", "gave a Device"),
        *[(f"[npu(id={id!r})]", "id cannot be") for id in ("a,b", "a b", "a\n", "a:b", "é", "", 0)],
        ("[npu(id='a-b'), npu(id='a_b')]", "an id of its own"),
        *[(f"[npu(id={id!r})]", "_joules is taken") for id in ("lm", "tool", "overhead", "dram", "meter1-gpu0")],
        ("[npu(id='gpu'), npu()]", "gpu_joules is taken"),
        ("[npu(kind='npu')]", "kind cannot be 'npu'. Give gpu"),
        ("[npu(source='measured')]", "source cannot be"),
        ("[npu(wrap_joules=math.nan)]", "wrap_joules cannot be nan"),
        ("[npu({'wats': lambda: 1})]", "unknown read 'wats'.*watts"),
        ("[npu({'watts': 7})]", "is no function"),
        ("[npu({'joules': counter(1)})]", "no read for its source. Give it 'watts'"),
        ("[Channel(npu().device, npu().reads, poll_seconds=60)]", "poll_seconds cannot be 60"),
    ],
)
def test_a_mistake_gets_one_message(sensor, code, said):
    with pytest.raises(UsageError, match=said) as refusal:
        opened(sensor(code))
    assert "hush" not in str(refusal.value)


def test_a_device_that_two_sensors_read_is_refused_or_warned_of(sensor):
    with pytest.raises(UsageError, match="count twice"):
        opened(sensor("npu(uuid='1')"), sensor("npu(id='other', uuid='1')"))
    facts = opened(sensor("npu(kind='cpu')"), sensor("npu(id='other', kind='cpu')"))
    assert [record["code"] for record in facts["warning_records"]] == ["sensors_overlap"]


def test_only_a_device_that_gives_no_number_is_faulty(sensor):
    code = """[
        npu({"watts": lambda: 0}, id="gpu", kind="gpu"),
        npu({"joules": counter(5)}, id="alone", kind="cpu", source="counter"),
        npu({"joules": counter(5), "watts": lambda: 0}, id="zero", kind="cpu", source="counter"),
        *[npu({"watts": lambda v=v: v}, id=f"is{v}", kind="cpu") for v in (math.nan, -1, math.inf, None, 65535)],
    ]"""
    facts = opened(sensor(code))
    assert [id for id, found in facts["probe"].items() if not found["faulty"]] == ["gpu", "alone", "zero"]
    assert [f"{own['cause']} {own['remedy']}" for own in facts["warning_records"]] == facts["warnings"]
    values = ["nan", "-1", "inf", "None", "65535 W, which no cpu draws"]
    for record, value in zip(facts["warning_records"], values, strict=True):
        assert record["code"] == "sensor_unreadable" and f"(the read gave {value})" in record["cause"]


@pytest.mark.parametrize(
    ("beside", "ids"),
    [("", ["wall"]), ("npu(source='estimate')", ["wall", "npu0"]), ("npu()", ["wall", "npu0", "cpu"])],
)
def test_a_machine_stands_in_for_the_cpu_estimate_unless_a_device_is_measured(sensor, beside, ids):
    facts = opened("auto", sensor(f"[npu(id='wall', kind='machine'), {beside}]"))
    assert [device["id"] for device in facts["devices"]] == ids


def test_a_find_that_hangs_is_given_up(sensor, monkeypatch):
    monkeypatch.setattr("ipw.telemetry._sampler.MOST_WAIT_SECONDS", 0.2)
    with pytest.raises(IpwError, match="Leave the one that hangs out"):
        Sampler(EnergySettings(sensors=(sensor("hang()"),)))


def test_a_sensor_that_holds_the_gil_and_its_programs_end_with_ipw(sensor):
    code = """
def find():
    import ctypes, os
    Path("pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '100']).pid} ")
    ctypes.PyDLL(None).sleep(100)
"""
    line = f"from ipw.telemetry._sampler import *; Sampler(EnergySettings(sensors=({sensor(code)!r},)))"
    with subprocess.Popen([sys.executable, "-c", line]) as parent:
        wait_until(lambda: Path("pids").exists() and Path("pids").read_text())
        parent.kill()
    pids = set(map(int, Path("pids").read_text().split()))
    wait_until(lambda: all(p.info["status"] == "zombie" for p in psutil.process_iter(["status"]) if p.pid in pids), 20)
