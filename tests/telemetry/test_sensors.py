import contextlib
import ctypes
import time
from pathlib import Path

import psutil
import pytest

from ipw._settings.energy import EnergySettings
from ipw.errors import UsageError
from ipw.telemetry._sampler import Sampler
from ipw.telemetry.sensors import _estimate, _nvml, _rapl
from ipw.telemetry.sensors._channel import UnavailableError


@pytest.fixture
def chosen(simulated_gpu, nvml_library, monkeypatch):
    """The GPUs that the real pynvml, in this process, finds among eight."""
    simulated_gpu(gpus=8)
    monkeypatch.setattr("pynvml.nvmlLib", ctypes.CDLL(nvml_library / "libnvidia-ml.so.1"))

    def find(visible=None, gpus=None):
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        found = _nvml.find(gpus=gpus)
        return " ".join(channel.device.id[3:] + "*" * channel.device.shared for channel in found)

    return find


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, "0 1 2 3 4 5 6 7"),
        ("3", "3"),
        ("2, 0,2", "2 0"),
        ("0,2,-1,1", "0 2"),
        ("1,8,2", "1"),
        ("GPU-00000004-5e1f,GPU-00000002", "3 1"),
        ("MIG-5", "5*"),
        ("MIG-GPU-00000003-5e1f/1/0", "2*"),
    ],
)
def test_the_visible_list_is_read_as_cuda_reads_it(chosen, visible, expected):
    assert chosen(visible) == expected


@pytest.mark.parametrize("visible", ["", "-1", "none", "GPU-0000", "MIG-unknown"])
def test_a_list_that_shows_no_gpu_names_the_way_round(chosen, visible):
    with pytest.raises(UnavailableError, match="--gpus") as refusal:
        chosen(visible)
    assert refusal.value.present


def test_named_gpus_override_the_visible_list(chosen):
    assert chosen("", ("1", "GPU-00000002", "7")) == "1 7"
    with pytest.raises(UsageError, match="'8' is not one of the 8 GPUs"):
        chosen(gpus=("8",))


def zones(*given):
    """Each is a folder's ending, a name, and the counter's text."""
    for ending, name, microjoules in given:
        zone = Path(f"powercap/intel-rapl{ending}")
        zone.mkdir(parents=True)
        (zone / "name").write_text(f"{name}\n")
        if microjoules is not None:
            (zone / "energy_uj").write_text(f"{microjoules}\n")
    return EnergySettings(powercap_dir="powercap")


def counted(settings):
    return {
        channel.device.id: (channel.device.kind, channel.reads["joules"]())
        for channel in _rapl.find(settings.powercap_dir)
    }


def test_zones_inside_around_or_repeating_the_package_are_left_out():
    given = [(":0", "package-0", 4), ("-mmio:0", "package-0", 4), (":0:0", "core", 1), (":1", "psys", 10)]
    settings = zones(*[(*zone, joules * 10**6) for *zone, joules in given], (":0:1", "dram", 2 * 10**6))
    assert counted(settings) == {"package-0": ("cpu", 4), "dram-0": ("dram", 2)}


@pytest.mark.parametrize(("second", "total"), [(68, 68), (30, 98)])
def test_dies_that_mirror_one_counter_count_once(second, total):
    settings = zones((":0", "package-0-die-0", 68 * 10**6), (":1", "package-0-die-1", second * 10**6))
    assert sum(joules for _, joules in counted(settings).values()) == total


def test_the_wrap_range_is_read_where_there_is_one():
    settings = zones((":0", "package-0", 1), (":1", "package-1", 1))
    Path("powercap/intel-rapl:0/max_energy_range_uj").write_text("1000000000\n")
    assert [channel.device.wrap_joules for channel in _rapl.find(settings.powercap_dir)] == [1000, None]


@pytest.mark.slow
def test_unreadable_cpu_counters_give_the_estimate_and_the_remedy_and_the_gpu_goes_on(simulated_gpu):
    simulated_gpu(watts=2000)
    with contextlib.closing(Sampler(zones((":0", "package-0", None)))) as sampler:
        assert [(device.id, device.source) for device in sampler.devices] == [("gpu0", "counter"), ("cpu", "estimate")]
        assert "sudo chmod a+r powercap/intel-rapl:*/energy_uj" in sampler.facts["warnings"][0]
        [record] = sampler.facts["warning_records"]
        assert (record["code"], record["remedy"][:9]) == ("cpu_not_read", "Run: sudo")
        sampler.start(Path("readings.csv"))
        time.sleep(2.2)
        assert sampler.watts() == pytest.approx(2000, rel=0.25)


def test_the_estimate_takes_the_users_watts(monkeypatch):
    [channel] = _estimate.find(cpu_idle_watts=10, cpu_busy_watts=50)
    times, now = psutil.cpu_times(), time.perf_counter()

    def joules_after(seconds, busy):
        with monkeypatch.context() as patch:
            patch.setattr(psutil, "cpu_times", lambda: times._replace(user=times.user + busy * psutil.cpu_count()))
            patch.setattr(time, "perf_counter", lambda: now + seconds)
            return channel.reads["joules"]()

    assert joules_after(4, busy=1) - joules_after(0, busy=0) == pytest.approx(3 * 10 + 50)
    with pytest.raises(UsageError, match="Give both"):
        _estimate.find(cpu_idle_watts=9000)
