import json
import time

import psutil
import pytest

import ipw
from ipw.errors import UsageError
from tests.support.docs import blocks
from tests.support.server import use_calculator


@pytest.mark.slow
def test_one_visible_gpu_of_eight_is_metered_while_the_wall_clock_steps(simulated_gpu, monkeypatch):
    gpu = simulated_gpu(gpus=8, watts=100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with ipw.Meter(sensors="nvml", idle_seconds=0.5) as meter:
        with meter.span("rest"):
            monkeypatch.setattr(time, "time", lambda real=time.time: real() - 3600)
            time.sleep(1)
        with meter.span("work"):
            gpu.set_watts(400)
            time.sleep(0.6)
        gpu.set_watts(100)
    spans = meter.spans
    assert spans.name.tolist() == ["rest", "work"]
    assert 1 <= spans.seconds[0] < 60
    assert spans.watts.tolist() == pytest.approx([100, 400], rel=0.1)
    assert spans.joules_above_idle[1] == pytest.approx(300 * spans.seconds[1], rel=0.1)
    assert spans.gpu3_joules.tolist() == spans.joules.tolist()
    assert meter.joules == pytest.approx(spans.joules.sum() + meter.summary["overhead_joules"])
    # The memory and process-list calls of this GPU fail.
    assert (meter.summary["energy_source"], meter.summary["warnings"]) == ("measured", [])


def test_a_span_of_no_length_has_no_joules_and_no_watts(monkeypatch):
    with ipw.Meter(sensors="estimate") as meter, monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda now=time.perf_counter(): now)  # noqa: B008
        with meter.span("empty"):
            pass
    assert meter.spans.joules.tolist() == [0]
    assert meter.spans.watts.isna().all()


def test_a_gpu_with_no_sensor_gives_null_with_a_reason(simulated_gpu):
    simulated_gpu(has_counter=False, has_power=False)
    with ipw.Meter(sensors="nvml") as meter:
        pass
    assert meter.joules is None
    assert "gpu0 has no usable readings" in meter.summary["energy_note"]
    assert "neither energy nor power" in meter.summary["warnings"][0]


@pytest.mark.slow
def test_a_busy_shared_throttled_gpu_is_warned_of(simulated_gpu):
    simulated_gpu(processes=2, throttle_reasons=0x20, utilization=0.5)
    with ipw.Meter(sensors="nvml", gpus="MIG-0", idle_seconds=2.4) as meter, meter.span("work"):
        pass
    for words in ("whole board", "2 processes", "50% busy", "throttled"):
        assert words in " ".join(meter.summary["warnings"])
    assert meter.spans.attribution.tolist() == ["shared"]


@pytest.mark.slow
def test_a_dead_sampler_gives_null_and_says_so():
    before = psutil.Process().children()
    with ipw.Meter(sensors="estimate") as meter:
        [sampler] = set(psutil.Process().children()) - set(before)
        sampler.kill()
        time.sleep(1.7)
    assert meter.joules is None
    assert "killed by signal 9" in meter.summary["warnings"][0]


def test_misuse_is_explained_and_an_error_in_the_block_keeps_the_figures():
    meter = ipw.Meter(sensors="estimate")
    with pytest.raises(UsageError, match="not running"):
        meter.span("early")
    with pytest.raises(UsageError, match="after the `with` block"), meter, meter.span("fails"):
        time.sleep(0.2)
        print(meter.joules)
    assert meter.spans.joules[0] > 0


@pytest.mark.slow
def test_the_manuals_examples_run(server, monkeypatch):
    server.script = use_calculator
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    kinds = []
    for example in blocks("docs/energy.md", "python"):
        exec(example.replace('"local"', '"gpt-4o"'), names := {})
        assert (names["meter"].spans.joules > 0).all()
        kinds.append(names["meter"].spans.kind.tolist())
    assert kinds == [["span"], ["lm", "tool", "lm"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "source", "reason"),
    [
        ({"tick_seconds": 0.05}, "counter", "agrees"),
        ({"lost_seconds_per_read": 0.003}, "power", "when read fast"),
        ({"counter_gain": 0.57}, "power", "of what its power implies"),
        ({"frozen_at": 1}, "power", "gains 0%"),
    ],
)
def test_doctor_shows_the_source_that_the_probe_chose_and_why(main, simulated_gpu, options, source, reason):
    simulated_gpu(watts=65, **options)
    [gpu] = json.loads(main("doctor", "--json", "--sensors", "nvml").stdout)["devices"]
    assert (gpu["source"], gpu["watts"]) == (source, pytest.approx(65, rel=0.05))
    assert reason in gpu["probe"]["reason"]
    if source == "counter":
        assert gpu["step_seconds"] == pytest.approx(0.05, rel=0.1)


@pytest.mark.slow
def test_doctor_names_the_remedy_for_what_it_cannot_measure(main):
    shown = main("doctor", "--powercap-dir", "nowhere")
    assert shown.returncode == 0
    assert "estimated" in shown.stdout
    assert "sudo modprobe intel_rapl_msr" in shown.stdout
