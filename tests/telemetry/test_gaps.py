"""Reads that raise or hang."""

import contextlib
import math
import time
from pathlib import Path

import numpy as np
import pytest

import ipw
from ipw._settings.energy import EnergySettings
from ipw.telemetry._clock import now
from ipw.telemetry._gaps import MOST_REASONS, reasons_path
from ipw.telemetry._readings import ReadingsFile
from ipw.telemetry._sampler import Sampler
from tests.support.meter import Meter
from tests.support.processes import wait_until

PATH = Path("readings.csv")
KEY = "key-0123456789"


def written(words, times=1):
    wait_until(lambda: PATH.read_text().count(words) >= times)


@pytest.mark.slow
@pytest.mark.parametrize("remote", [False, True])
def test_a_read_that_raises_is_a_gap_with_its_message(sensor, monkeypatch, remote):
    monkeypatch.delenv("IPW_METER_TOKEN", raising=False)
    monkeypatch.setenv("NPU_API_KEY", KEY)
    name = sensor(f"""[
        npu({{"watts": unless("broken", lambda: 7, lambda: fail("bus,\\n{KEY} refused"))}}, kind="machine"),
        npu({{"joules": unless("broken", counter(5), lambda: math.nan)}}, id="npu1", source="counter"),
    ]""")
    with contextlib.ExitStack() as stack:
        settings = EnergySettings(sensors=(name,))
        if remote:
            meter = stack.enter_context(contextlib.closing(Meter("--sensors", name, ahead=37, host="box")))
            settings = EnergySettings(sensors=("none",), meter=(meter.url,))
        sampler = stack.enter_context(contextlib.closing(Sampler(settings)))
        sampler.start(PATH)
        time.sleep(0.2)
        start = now()
        Path("broken").touch()
        written("npu0:no-watts", 2)
        Path("broken").unlink()
        end = now()
        time.sleep(0.3)
    file = ReadingsFile(PATH)
    gaps = [gap for d in sampler.devices for gap in file.gaps(d, file.timeline(d) if remote else None)]
    reasons = {"watts": "OSError: bus, [hidden] refused", "joules": "the read gave nan"}
    assert sorted((gap.column, gap.reason) for gap in gaps) == sorted(reasons.items())
    for gap in gaps:
        assert start - 1 < gap.start_unix < start + 0.1 and end - 0.1 < gap.end_unix < end + 1
    assert not file.damaged_rows and "bus" not in PATH.read_text() and KEY not in reasons_path(PATH).read_text()

    reasons_path(PATH).write_bytes(b'\xff\n[]\n{"number": 1')
    [gap] = ReadingsFile(PATH).gaps(sampler.devices[0])
    assert gap.reason == "the message was not kept"


@pytest.mark.slow
def test_a_gap_is_null_unless_it_is_brief_or_power_fills_it(sensor):
    code = """
def find():
    broken, calls = lambda read: unless("broken", read, lambda: fail("no bus")), itertools.count()
    yield npu({"watts": broken(lambda: 7)}, id="power")
    yield npu({"joules": broken(counter(7))}, id="counter", source="counter")
    yield npu({"watts": broken(lambda: 7)}, id="guess", source="estimate")
    yield npu({"joules": broken(counter(7)), "watts": lambda: 7}, id="both", source="counter")
    yield npu({"watts": lambda: fail("busy") if next(calls) % 4 == 3 else 7}, id="flaky")
    yield npu({"watts": lambda: 0}, id="off")
"""
    with ipw.Meter(sensors=sensor(code)) as meter:
        with meter.span("before"):
            time.sleep(0.2)
        time.sleep(0.2)
        Path("broken").touch()
        with meter.span("during"):
            time.sleep(0.8)
        Path("broken").unlink()
        time.sleep(0.2)
    ids = ["power", "counter", "guess", "both", "flaky", "off"]
    watts = meter.spans[[f"{id}_joules" for id in ids]].div(meter.spans.seconds, axis=0)
    np.testing.assert_allclose(watts, [[7, 7, 7, 7, 7, 0], [np.nan] * 3 + [7, 7, 0]], rtol=0.1)
    assert meter.joules is None and "flaky is bridged" in meter.spans.energy_note[0]
    said = {warning.split()[0]: warning for warning in meter.summary["warnings"]}
    assert all("(OSError: no bus)" in said[id] for id in ids[:4]) and "(OSError: busy)" in said["flaky"]


def test_ever_new_messages_do_not_fill_the_disk(sensor):
    code = """
calls = itertools.count()
def find():
    return Channel(npu().device, {"watts": lambda: fail(n) if (n := next(calls)) % 2 else 7}, poll_seconds=0.002)
"""
    with contextlib.closing(Sampler(EnergySettings(sensors=(sensor(code),)))) as sampler:
        sampler.start(PATH)
        written(":no-watts", 2 * MOST_REASONS)
    assert len(reasons_path(PATH).read_text().splitlines()) == MOST_REASONS


@pytest.mark.slow
def test_a_read_that_hangs_holds_up_nothing_else(sensor):
    name = sensor("""[
        npu({"watts": hang}, id="always"),
        npu({"watts": unless("readings.csv", lambda: 7, hang)}, id="first"),
        npu({"joules": counter(5), "watts": unless("readings.csv", lambda: 5, hang)}, id="power", source="counter"),
        npu({"joules": counter(5), "temperature_c": hang}, id="column", source="counter"),
        npu({"watts": unless("closing", lambda: 7, hang)}, id="last"),
    ]""")
    with contextlib.closing(Sampler(EnergySettings(sensors=(name,)))) as sampler:
        assert [(own["code"], own["cause"][:6]) for own in sampler.facts["warning_records"]] == [
            ("sensor_slow", "always")
        ]
        sampler.start(PATH)
        Path("closing").touch()
        time.sleep(0.4)
    file, devices = ReadingsFile(PATH), {device.id: device for device in sampler.devices}
    gaps = {id: [(gap.column, gap.reason, gap.end_unix) for gap in file.gaps(d)] for id, d in devices.items()}
    hung, last = [("watts", "a read took over 3 s", math.inf)], [("watts", "the last read did not return", math.inf)]
    assert gaps == {"always": hung, "first": hung, "power": hung, "column": [], "last": last}
    steady, late = (file.of(devices[id])[0] for id in ("column", "power"))
    assert np.ptp(steady.unix) > 3 and np.diff(steady.unix).max() < 2
    assert np.ptp(late.joules) == pytest.approx(5 * np.ptp(late.unix), rel=0.2)
