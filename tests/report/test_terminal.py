import json

import pytest

from tests.support.recorded import ESTIMATE, GPU, recorded


@pytest.mark.slow
def test_a_query_shows_each_step_with_its_joules(main):
    run = recorded([[50, 1000], [50, 2000]], end=lambda _: {"reply": "\x1b[2J[bold]It"})
    shown = main("report", run, "--query", "q1").stdout
    for words in ("Question 1?", "1. model m: 700 J", "Look it up.", "2. tool search: 400 J", "Overhead: 100 J"):
        assert words in shown
    assert "\\x1b[2J[bold]It" in shown and not (run / "report.html").exists()
    for story in json.loads(main("report", run, "--query", "q1", "--json").stdout):
        parts = [step["joules"] for step in story["steps"]]
        assert sum(parts) + story["overhead_joules"] == pytest.approx(story["joules"])


def test_an_unknown_query_names_some_that_exist(main):
    ended = main("report", recorded([10]), "--query", "7")
    assert ended.returncode == 2 and "q0" in ended.stderr


@pytest.mark.slow
def test_the_report_shows_devices_apart_and_carbon_only_when_asked(main):
    run = recorded([900, 900], [True, False], devices=[GPU, ESTIMATE], end=lambda i: {"category": "ab"[i]})
    shown = main("report", run).stdout
    assert "gpu0 1,800 J measured, cpu 1,800 J estimated" in shown and "By category" in shown and "wrong 50%" in shown
    assert "CO2e" not in shown and "Dollars" not in shown
    # 3,600 J is a thousandth of a kWh.
    assert "0.400 g" in main("report", run, "--carbon-intensity", 400).stdout


def test_a_hosted_run_shows_dollars_and_calls_the_providers_energy_an_estimate(main):
    priced = {"cost_usd": 0.002, "provider_joules_low": 300, "provider_joules_high": 900}
    run = recorded([10, 10], [True, False], scope="client", end=lambda _: priced)
    shown = main("report", run).stdout
    assert "$0.00400" in shown and "300 to 900 J per query; EcoLogits' estimate" in shown and "client's alone" in shown
    assert "Dollars per correct answer</h2>" in (run / "report.html").read_text()


def test_a_tiny_share_is_not_shown_as_none_and_equal_devices_are_named_once(main):
    run = recorded([1, 9000], [False, True], devices=[GPU, GPU | {"id": "gpu1"}])
    shown = main("report", run).stdout
    assert "wrong <0.1%" in shown and "(2 x Simulated GPU)" in shown
