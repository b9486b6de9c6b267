"""Each check can hold, fail, and go unmade. The readings are made up, so nothing waits."""

from dataclasses import replace

import numpy as np
import pytest

from ipw.runs._verify.result import as_text
from tests.support.readings import GPU
from tests.support.trials import judged, made_up


def verdicts(checks):
    return {name: check["holds"] for name, check in checks.items()}


def only_failure(checks):
    (failed,) = [check for check in checks.values() if not check["holds"]]
    assert failed["holds"] is False and failed["remedy"]
    return failed


@pytest.mark.parametrize("sensor", [{}, {"rough": True, "delay": 0.06, "average": 1, "unit": 0.5, "rounds": 8}])
def test_a_sound_machine_passes(sensor):
    result, checks = judged(*made_up(**sensor))
    assert result["holds"] is True and list(checks) == ["sensor", "calls", "concurrency", "steady"]
    assert all(check["error"] <= check["limit"] and check["remedy"] is None for check in checks.values())
    assert "ipw verify passed:" in result["sentence"] and "agreement" not in result["sentence"]
    assert as_text(result | {"warnings": ["\x1b[2J"]}).endswith(f"Note: \\x1b[2J\n\n{result['sentence']}")


def test_a_recording_that_gained_less_than_the_counter_fails_sensor():
    trial, readings = made_up()
    failed = only_failure(judged(trial, replace(readings, joules=0.95 * readings.joules))[1])
    assert (failed["name"], failed["limit"]) == ("sensor", 0.03) and failed["error"] == pytest.approx(0.05, abs=0.003)


def test_power_that_disagrees_with_the_counter_fails_sensor():
    trial, readings = made_up()
    failed = only_failure(judged(trial, replace(readings, watts=1.2 * readings.watts))[1])
    assert (failed["name"], failed["limit"]) == ("sensor", 0.1) and failed["error"] == pytest.approx(
        1 - 1 / 1.2, abs=0.03
    )


def test_a_counter_that_wraps_is_sound():
    trial, readings = made_up()
    reads = {GPU.id: [(unix, joules % 9000) for unix, joules in trial.reads[GPU.id]]}
    wrapped = replace(readings, joules=readings.joules % 9000)
    assert judged(replace(trial, reads=reads), wrapped, replace(GPU, wrap_joules=9000))[0]["holds"]


def test_lost_readings_fail_sensor_and_leave_their_block_unchecked():
    trial, readings = made_up()
    lost = (readings.unix > trial.blocks["mix"][2].start_unix) * readings.joules[0]
    _, checks = judged(trial, replace(readings, joules=readings.joules - lost, watts=readings.watts * np.nan))
    assert verdicts(checks) == {"sensor": False, "calls": None, "concurrency": True, "steady": True}


def test_a_gpu_that_does_not_run_the_model_passes_nothing():
    trial, readings = made_up()
    result, checks = judged(
        trial, replace(readings, joules=80 * (readings.unix - readings.unix[0]), watts=readings.watts * 0 + 80)
    )
    assert result["holds"] is None and "--gpus" in checks["calls"]["remedy"]


def test_power_alone_cannot_be_checked_against_itself():
    trial, readings = made_up()
    alone = replace(readings, joules=readings.joules * np.nan)
    _, checks = judged(replace(trial, reads={}), alone, replace(GPU, source="power"))
    assert checks["sensor"]["holds"] is None and "power alone" in checks["sensor"]["reason"]


@pytest.mark.parametrize(
    ("where", "name", "error"),
    [
        ("mix", "calls", 100 / 260),
        ("mix together", "concurrency", 100 / 260),
        ("prompts again", "steady", 100 / 600),
        ("after mix together", "steady", 100 / 260),
    ],
)
def test_other_work_fails_the_check_that_it_falls_in(where, name, error):
    result, checks = judged(*made_up(extra={where: 100}))
    failed = only_failure(checks)
    assert failed["name"] == name and failed["error"] == pytest.approx(error, abs=0.04)
    assert result["holds"] is False and f"failed its {name} check:" in result["sentence"]


def test_timings_that_mislead_the_ledger_fail_concurrency():
    def padded(block, kind):
        return {"prefill_seconds": 0.9} if (block, kind) == ("mix together", "prompt") else {}

    assert only_failure(judged(*made_up(usage=padded))[1])["name"] == "concurrency"


@pytest.mark.parametrize(
    ("blocks", "kind", "said", "unmade", "reason"),
    [
        ("mix", "answer", {"output_tokens": 90}, {"calls"}, "stopped early"),
        (None, "answer", {"output_tokens": 3}, {"calls", "concurrency"}, "stopped early"),
        (None, "prompt", {"cached_tokens": 990}, {"calls", "concurrency", "steady"}, "read 10 tokens"),
        (None, "prompt", {"input_tokens": None}, {"calls", "concurrency", "steady"}, "no token counts"),
    ],
)
def test_calls_that_are_not_alike_or_not_long_leave_a_check_unmade(blocks, kind, said, unmade, reason):
    result, checks = judged(*made_up(usage=lambda name, own: said if own == kind and blocks in (name, None) else {}))
    assert {name for name, holds in verdicts(checks).items() if holds is None} == unmade
    assert all(reason in checks[name]["reason"] and checks[name]["error"] is None for name in unmade)
    assert "could not be made" in result["sentence"] and "passed:" not in result["sentence"]


def test_an_estimate_says_what_it_could_not_check():
    estimate = replace(GPU, kind="cpu", source="estimate")
    result, checks = judged(*made_up(concurrency=1, tick=0.01), estimate)
    assert verdicts(checks) == {"sensor": None, "calls": True, "concurrency": None, "steady": True}
    assert "estimated CPU energy" in result["sentence"] and "not for how large it is" in result["sentence"]
