"""Exporters, plugs and controllers, each on loopback."""

import base64
import contextlib
import dataclasses
import hashlib
import json
import re
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

import ipw
from ipw._settings import RunConfig
from ipw.energy import counted, model_devices
from ipw.errors import UsageError
from ipw.runs._setup import connected, open_sampler, scope_of
from ipw.telemetry import address_of, now
from ipw.telemetry._meters import prometheus, redfish, shelly, tasmota
from ipw.telemetry._meters.asking import MeterError
from tests.support.server import say
from tests.support.wall import Shunt, Site

PASSWORD = "s3cret pass&word"


@pytest.fixture
def site():
    with contextlib.ExitStack() as stack:
        yield lambda reply: stack.enter_context(contextlib.closing(Site(reply if callable(reply) else lambda _: reply)))


def read(kind, url):
    """Each device's id, with the value of its one read."""
    channels = kind.find(address_of(f"{kind.__name__.rpartition('.')[2]}:{url}"))
    return {own.device.id: value() for own in channels for value in own.reads.values()}


def plug(watts):
    return {"sys": {}, "switch:0": {"apower": watts, "aenergy": {"total": 1.0}}}


def slowly(request):
    time.sleep(0.3)
    return say("FINAL ANSWER: 1")


def rapl(request):
    return f'node_rapl_package_joules_total{{index="0"}} {30 * time.perf_counter()}\n'


def codes(summary):
    return {note["code"] for note in summary["warning_records"]}


@pytest.mark.parametrize(
    "given",
    [
        "shelly:http://admin:hunter2@127.0.0.1",
        "redfish:root:hunter2@127.0.0.1",
        "tasmota:http://127.0.0.1/cm?user=admin&password=hunter2",
        "prometheus:http://127.0.0.1/metrics?token=hunter2",
        "prometheus:http://127.0.0.1/#password=hunter2",
    ],
)
def test_an_address_with_a_login_is_refused_and_not_repeated(run, given):
    with pytest.raises(UsageError, match="_PASSWORD") as error:
        run(meter=given)
    assert "hunter2" not in str(error.value)
    assert not list(Path().rglob("run.json"))


@pytest.mark.parametrize("given", ["shelly:", "shely:http://a", "shelly:a:b", "shelly:a#step=0", "redfish:a#channel=1"])
def test_a_wrong_address_is_refused(given):
    with pytest.raises(UsageError, match="--meter"):
        address_of(given)


def test_a_host_may_be_called_prometheus():
    assert address_of("prometheus:8377") is None


def test_shelly_answers_a_digest_challenge_and_needs_one_channel(site, monkeypatch):
    def digest(*parts):
        return hashlib.sha256(":".join(parts).encode()).hexdigest()

    def reply(request):
        said = dict(re.findall(r'(\w+)="?([^",]*)', request.headers.get("Authorization", "")))
        parts = "7", said.get("nc", ""), said.get("cnonce", ""), "auth", digest("GET", "/rpc/Shelly.GetStatus")
        if said.get("response") != digest(digest("admin", "shellypro", PASSWORD), *parts):
            return 401, {"WWW-Authenticate": 'Digest qop="auth", realm="shellypro", nonce="7", algorithm=SHA-256'}, ""
        return {"switch:0": {"output": True}, "em1:0": {"act_power": 5}, "em1:1": {"act_power": 250.5}}

    url = site(reply).url
    with pytest.raises(MeterError, match="IPW_SHELLY_PASSWORD"):
        read(shelly, url)
    monkeypatch.setenv("IPW_SHELLY_PASSWORD", PASSWORD)
    with pytest.raises(MeterError, match="channels em1:0, em1:1"):
        read(shelly, url)
    assert read(shelly, f"{url}#channel=1") == {"wall": 250.5}


def test_tasmota_logs_in_and_goes_by_its_watts(site, monkeypatch):
    def reply(request):
        if parse_qs(urlsplit(request.path).query) != {"user": ["admin"], "password": [PASSWORD], "cmnd": ["Status 8"]}:
            return {"WARNING": "Need user=<username>&password=<password>"}
        return {"StatusSNS": {"ENERGY": {"Total": 1.234, "Power": 87}}}

    with pytest.raises(MeterError, match="IPW_TASMOTA_PASSWORD"):
        read(tasmota, url := site(reply).url)
    monkeypatch.setenv("IPW_TASMOTA_PASSWORD", PASSWORD)
    assert read(tasmota, url) == {"wall": 87}


@pytest.mark.parametrize(
    ("name", "resource"),
    [
        ("Power", {"PowerControl": [{"PowerConsumedWatts": 410}, {"PowerConsumedWatts": 90}]}),
        ("EnvironmentMetrics", {"PowerWatts": {"Reading": 410}}),
    ],
)
def test_redfish_finds_the_computer_and_follows_no_link_to_another_host(site, monkeypatch, name, resource):
    other, root = site({"PowerWatts": {"Reading": 1}}), "/redfish/v1/Chassis"
    links = [f"{other.url}{root}/9", f"{other.url.removeprefix('http:')}{root}/9", f"{root}/GPU0", f"{root}/1"]
    tree = {
        root: {"Members": [{"@odata.id": link} for link in links]},
        f"{root}/GPU0": {name: {"@odata.id": f"{root}/1/{name}"}},
        f"{root}/1": {name: {"@odata.id": f"{root}/1/{name}"}, "Links": {"ComputerSystems": [{}]}},
        f"{root}/1/{name}": resource,
    }
    monkeypatch.setenv("IPW_REDFISH_USER", "root")
    monkeypatch.setenv("IPW_REDFISH_PASSWORD", PASSWORD)
    basic = f"Basic {base64.b64encode(f'root:{PASSWORD}'.encode()).decode()}"
    url = site(lambda request: tree[request.path] if request.headers["Authorization"] == basic else (401, {}, "")).url
    for path in ("", f"{root}/1", f"{root}/1/{name}"):
        assert read(redfish, url + path) == {"wall": 410}
    assert not other.asked


def test_no_redirect_is_followed_and_no_proxy_used(site, monkeypatch):
    other = site(plug(1))
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(MeterError, match="redirects"):
        read(shelly, site((302, {"Location": other.url}, "")).url)
    assert not other.asked


@pytest.mark.parametrize("reply", ["<html>", "[]", plug("5"), plug(True), plug(0), plug(-4), plug(1e9), (500, {}, "")])
def test_nonsense_is_no_reading(site, reply):
    with pytest.raises(MeterError):
        read(shelly, site(reply).url)


DCGM = """# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter
DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0",UUID="GPU-a",modelName="x, y",GPU_I_ID="3"} 5000
DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu="0",UUID="GPU-a",modelName="x, y",GPU_I_ID="4"} 5000
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",GPU_I_ID="3"} 52
DCGM_FI_DEV_POWER_USAGE{gpu="1",UUID="GPU-b",pod="one"} 70
DCGM_FI_DEV_POWER_USAGE{gpu="1",UUID="GPU-b",pod="two"} 70
"""
KEPLER = """kepler_node_cpu_joules_total{zone="core"} 1
kepler_node_cpu_joules_total{zone="dram"} 2
kepler_node_cpu_joules_total{zone="package"} 3
kepler_node_cpu_joules_total{zone="psys"} 9
kepler_platform_watts{chassis_id="1U",source_id="PS1",source_type="PowerSupply"} 245
kepler_platform_watts{chassis_id="1U",source_id="PS2",source_type="PowerSupply"} 200
"""
NODE = """node_rapl_core_joules_total{index="0",path="/sys/class/powercap/intel-rapl:0:0"} 1
node_rapl_package_joules_total{index="0",path="/sys/class/powercap/intel-rapl-mmio:0"} 4
node_rapl_package_joules_total{index="0",path="/sys/class/powercap/intel-rapl:0"} 4
node_hwmon_power_average_watt{chip="0000:03:00_0",sensor="power1"} 50
node_hwmon_power_average_watt{chip="lnxsybus:00_acpi000d:00",sensor="power1"} 300
"""
BATTERY = """node_power_supply_info{power_supply="BAT0",status="Discharging"} 1
node_power_supply_power_watt{power_supply="BAT0"} 12
"""


@pytest.mark.parametrize(
    ("page", "options", "expected"),
    [
        (DCGM, "", {"gpu0": 5, "gpu1": 70}),
        (KEPLER, "", {"dram-0": 2, "package-0": 3, "wall": 445}),
        (NODE, "", {"package-0": 4, "wall": 300}),
        (BATTERY, "", {"battery": 12}),
        (NODE, "#watts=node_hwmon_power_average_watt&chip=0000:03:00_0&kind=gpu", {"gpu": 50}),
        (KEPLER, "#watts=kepler_platform_watts&sum=yes", {"wall": 445}),
        ("pdu_wh 2 1700000000000\r\npdu_wh_max 9\r\n", "#joules=pdu_wh&scale=3600", {"wall": 7200}),
    ],
    ids=range(7),
)
def test_each_device_of_an_exporter_is_read_once(site, page, options, expected):
    assert read(prometheus, site(page).url + options) == expected


@pytest.mark.parametrize(
    ("page", "options", "said"),
    [
        (BATTERY.replace("Discharging", "Charging"), "", "shows no energy"),
        (KEPLER, "#joules=kepler_node_cpu_joules_total", "4 series.*&zone="),
        (KEPLER, "#watts=other", "has no other"),
    ],
    ids=range(3),
)
def test_a_page_without_one_clear_device_is_refused(site, page, options, said):
    with pytest.raises(MeterError, match=said):
        read(prometheus, site(page).url + options)


def test_node_exporters_counter_is_followed_through_a_wrap_and_not_through_a_reset(site):
    values = iter([262_140, 6.67115, 2])
    url = site(lambda _: f"node_rapl_package_joules_total {next(values)}\n").url
    joules = prometheus.find(address_of(f"prometheus:{url}"))[0].reads["joules"]
    assert (wrapped := joules()) == pytest.approx(262_150, abs=1e-3)
    assert joules() < wrapped


@pytest.mark.slow
def test_a_plug_alone_stands_in_for_the_estimate_and_the_run_resumes(run, site, monkeypatch):
    monkeypatch.setenv("IPW_TASMOTA_PASSWORD", PASSWORD)
    url = site({"StatusSNS": {"ENERGY": {"Power": 90}}}).url
    results = run(meter=f"tasmota:{url}#step=0.5", max_queries=2)
    queries = results.queries
    assert queries.joules.tolist() == queries.machine_joules.tolist() == pytest.approx(90 * queries.seconds, rel=0.01)
    assert (results.summary["energy_source"], "meter_slow" in codes(results.summary)) == ("measured", True)
    assert not any(b"s3cret" in file.read_bytes() for file in results.path.iterdir() if file.is_file())
    journal = results.path / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[: 1 + [json.loads(line)["type"] for line in lines].index("end")]))
    (results.path / "scores.jsonl").unlink()
    assert ipw.resume(results.path).queries.machine_joules.notna().tolist() == [True, True]


@pytest.mark.slow
def test_the_wall_is_divided_and_no_device_is_counted_twice(main, server, site, simulated_gpu):
    server.script = slowly
    simulated_gpu(watts=200)
    uuid = json.loads(main("doctor", "--sensors", "nvml", "--json").stdout)["devices"][0]["uuid"]
    meters = [
        f"prometheus:{site(DCGM.replace('GPU-a', uuid)).url}",
        f"prometheus:{site(rapl).url}",
        f"prometheus:{site(rapl).url}",
        f"shelly:{site(plug(400)).url}#step=0.5",
        f"prometheus:{site(BATTERY).url}",
    ]
    options = ["--model", "scripted", "--base-url", server.url, "--idle-seconds", 0, "--max-queries", 4]
    done = main("run", *options, "--sensors", "nvml,estimate", "--meter", ",".join(meters))
    summary = json.loads(next(Path().rglob("summary.json")).read_text())
    assert [own["id"] for own in summary["energy_basis"] + summary["machines"]] == [
        "gpu0",
        "meter2-package-0",
        "meter4-wall",
    ]
    assert summary["totals"]["joules"] / summary["totals"]["machine_joules"] == pytest.approx(230 / 400, rel=0.1)
    assert re.search(r"At the wall +GPU [45]\d\S*%, CPU \d\S*%, the rest [34]\d", done.stdout)
    assert done.stdout.count("is left out, since") == 3
    assert "The rest: " in next(Path().rglob("report.html")).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["hang", "nonsense"])
def test_a_plug_that_fails_gives_a_gap_and_the_other_sensors_go_on(site, sensor, fault):
    meter_site = site(plug(100))
    with ipw.Meter(meter=f"shelly:{meter_site.url}", sensors=sensor("[npu()]")) as meter:
        with meter.span("before"):
            time.sleep(0.5)
        time.sleep(2)
        meter_site.reply = lambda _: time.sleep(20 * (fault == "hang")) or "<html>"
        with meter.span("during"):
            time.sleep(4)
    spans = meter.spans
    assert spans.joules.tolist() == pytest.approx(7 * spans.seconds, rel=0.02)
    assert spans.machine_joules.isna().tolist() == [False, True]
    assert {"hang": "no reply in", "nonsense": "not a JSON"}[fault] in " ".join(meter.summary["warnings"])


def gpus_at(*watts):
    return "".join(f'DCGM_FI_DEV_POWER_USAGE{{gpu="{n}"}} {own}\n' for n, own in enumerate(watts))


@pytest.mark.slow
@pytest.mark.parametrize("watts", [0, 2**47])
def test_watts_that_no_gpu_draws_are_refused_at_the_start_and_a_gap_later(site, watts):
    exporter = site(gpus_at(200, watts))
    settings = {"meter": f"prometheus:{exporter.url}#step=0.5", "sensors": "none"}
    with pytest.raises(UsageError, match=r"meter1-gpu1 gives no number.*\n.*--gpus"), ipw.Meter(**settings):
        pass
    with ipw.Meter(**settings, gpus="0") as meter:
        with meter.span("before"):
            time.sleep(0.5)
        time.sleep(2)
        exporter.reply = lambda _: gpus_at(watts, watts)
        with meter.span("during"):
            time.sleep(3)
    assert meter.spans.joules[0] == pytest.approx(200 * meter.spans.seconds[0], rel=0.01)
    assert meter.spans.joules.isna().tolist() == [False, True]
    assert "W, which no gpu draws" in " ".join(meter.summary["warnings"]).replace("GPU", "gpu")


def test_a_remote_model_is_seen_only_by_a_meter_on_its_host_or_said_to_be(server, site):
    url = site(plug(100)).url
    config = RunConfig(model="scripted", base_url=server.url, sensors=("estimate",), meter=(f"shelly:{url}",))
    with contextlib.closing(connected(config)) as local:
        remote = dataclasses.replace(local, scope="client")
        apart = dataclasses.replace(config, meter=(f"shelly:{url.replace('127.0.0.1', 'localhost')}",))
        said = dataclasses.replace(apart, energy_scope="full")
        assert [scope_of(own, remote) for own in (config, apart, said)] == ["full", "client", "full"]
        assert scope_of(config, dataclasses.replace(remote, hosted=True)) == "client"
        with contextlib.closing(open_sampler(said, remote)) as sampler:
            assert [own.id for own in model_devices(counted(sampler.devices))] == ["meter1-wall"]


@pytest.mark.slow
def test_doctor_says_how_long_a_run_must_be_and_a_plug_goes_before_the_machines_own_figure(main, site, sensor):
    done = main("doctor", "--sensors", sensor("[npu(kind='machine')]"), "--meter", f"shelly:{site(plug(100)).url}")
    assert "npu0 is left out" in done.stdout
    assert "100.0 W now, in steps of 1.0 s" in done.stdout
    assert "within 2%, a run must last 50 s" in done.stdout


@pytest.mark.slow
def test_a_slow_counter_is_waited_for_at_both_ends_and_gpus_chooses_among_an_exporters(site):
    def page(_):
        millijoules = 250_000 * (time.perf_counter() // 3 * 3)
        return "".join(f'DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{{gpu="{n}"}} {millijoules}\n' for n in range(2))

    with ipw.Meter(meter=f"prometheus:{site(page).url}", sensors="none", gpus="1") as meter:
        time.sleep(4)
    summary = meter.summary
    assert [own["id"] for own in summary["energy_basis"]] == ["meter1-gpu1"]
    assert summary["joules_low"] < 250 * summary["seconds"] < summary["joules_high"]
    assert summary["joules"] == pytest.approx(250 * summary["seconds"], rel=0.15)


@pytest.mark.slow
def test_a_real_load_replayed_through_a_live_plug(site):
    shunt, began = Shunt("step-4090"), now() + 1000

    def reply(_):
        told = max(now() // 1 - began, -10) + shunt.start
        return plug(round(shunt.joules_at(told) - shunt.joules_at(told - 1), 1))

    with ipw.Meter(meter=f"shelly:{site(reply).url}", sensors="none", idle_seconds=3) as meter:
        began = now()
        time.sleep(shunt.end - shunt.start)
    summary = meter.summary
    truth = shunt.joules_at(shunt.start + summary["seconds"]) - shunt.joules_at(shunt.start)
    print(truth, summary["joules"], summary["joules_low"], summary["joules_high"])
    assert summary["joules_low"] <= truth <= summary["joules_high"] <= summary["joules_low"] + 2 * 390


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("prometheus-node-exporter"), reason="node_exporter is not installed")
def test_a_real_node_exporter_meters_a_run_within_2_percent(run, server):
    zones = {"0": ("package-0", 80), "0:0": ("core", 50), "0:1": ("dram", 10), "1": ("package-1", 60)}
    root, top, stop, began = Path("sys/class/powercap").absolute(), 262_143_328_850, threading.Event(), now()
    for number, (name, _) in zones.items():
        (zone := root / f"intel-rapl:{number}").mkdir(parents=True)
        (zone / "name").write_text(f"{name}\n")
        (zone / "max_energy_range_uj").write_text(f"{top}\n")

    def count():
        while not stop.wait(0.005):
            for number, (_, watts) in zones.items():
                # Each wraps in the run.
                (root / "next").write_text(f"{int(watts * 1e6 * (now() - began - 6)) % top}\n")
                (root / "next").replace(root / f"intel-rapl:{number}" / "energy_uj")

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--collector.disable-defaults", "--collector.rapl", f"--web.listen-address={address}"]
    with contextlib.ExitStack() as stack:
        (thread := threading.Thread(target=count)).start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        process = stack.enter_context(subprocess.Popen(["prometheus-node-exporter", *flags, "--path.sysfs=sys"]))
        stack.callback(process.terminate)
        for _ in range(200):
            with contextlib.suppress(httpx.TransportError):
                if "node_rapl_package" in httpx.get(f"http://{address}/metrics", trust_env=False).text:
                    break
            time.sleep(0.1)
        server.script = slowly
        results = run(meter=f"prometheus:{address}", max_queries=25)
    queries = results.queries
    print(queries.joules.sum() / queries.seconds.sum() / 150)
    assert results.summary["energy_source"] == "measured"
    assert queries.joules.sum(skipna=False) == pytest.approx(150 * queries.seconds.sum(), rel=0.02)
    assert queries.dram_joules.sum() == pytest.approx(10 * queries.seconds.sum(), rel=0.02)
