import json
import re

import numpy as np
import pytest

import ipw
from ipw.analysis._compare import compare
from ipw.errors import UsageError
from ipw.report._files import write_comparison
from ipw.report._terminal import print_comparison
from tests.support.docs import run_examples
from tests.support.recorded import CPU, ESTIMATE, GPU, recorded

JOULES = np.random.default_rng(0).lognormal(2, 0.5, 60)
CORRECT = [True, True, True, False] * 15


def loaded(*arguments, **options):
    """For a run that is compared more than once."""
    return ipw.load(recorded(*arguments, **options))


def only_pair(*runs, **options):
    found = compare(runs, **options)
    return found.pairs[0], " ".join([*found.pairs[0]["sentences"], *found.notes])


@pytest.mark.slow
def test_a_clear_gap_is_said_in_a_sentence(main):
    runs = recorded(JOULES, CORRECT, model="small"), recorded(2.4 * JOULES, CORRECT, model="large", temperature=0.5)
    ended = main("compare", *runs)
    assert "large takes 2.4x the joules per correct answer of small (2.2 to 2.7)." in ended.stdout
    assert "Cannot tell: large scores the same as small" in ended.stdout and "temperature" in ended.stdout
    # The page of the first comparison now lies among the runs.
    found = json.loads(main("compare", *runs, runs[0].parent / "comparison.html", "--json").stdout)
    assert [(run["rank"], run["frontier"]) for run in found["runs"]] == [(1, True), (2, False)]
    assert found["settings"] == {"model": ["small", "large"], "temperature": [None, 0.5]}


def test_a_gap_within_drift_cannot_be_told_by_more_questions():
    runs = loaded(JOULES), loaded(1.05 * JOULES)
    pair, said = only_pair(*runs)
    assert not pair["cost_per_query"]["differs"] and "Cannot tell" in said and "at any number of questions" in said
    assert [row["rank"] for row in compare(runs).rows] == [1, 1]
    assert only_pair(*runs, drift_floor=0.001)[0]["cost_per_query"]["differs"]


@pytest.mark.slow
def test_a_gap_lost_in_noise_says_how_many_questions_would_tell():
    pair, said = only_pair(recorded(JOULES[:12], CORRECT[:12]), recorded(1.3 * JOULES[11::-1], CORRECT[11::-1]))
    assert f"About {pair['cost_per_correct']['questions_needed']} questions would tell" in said


@pytest.mark.slow
def test_passes_that_spread_widen_the_interval_and_sittings_narrow_it():
    def allowed(factors, **options):
        runs = (recorded(np.outer(factors, JOULES[:5]), **options) for _ in range(2))
        return only_pair(*runs)[0]["drift_allowed"]

    floor = np.expm1(1.96 * 0.03 * 2**0.5)
    assert allowed([1, 1, 1]) == pytest.approx(floor, rel=1e-3)
    assert allowed([1, 1, 1], apart=True) < 0.6 * floor < 2 * floor < allowed([0.8, 1, 1.2])


@pytest.mark.slow
def test_a_run_that_drifted_is_allowed_more_but_costlier_later_questions_are_no_drift():
    steady, rising = recorded([10] * 40), loaded([10] * 20 + [20] * 20)
    assert not only_pair(steady, rising)[0]["cost_per_query"]["differs"]
    assert only_pair(rising, recorded([15] * 20 + [30] * 20))[0]["cost_per_query"]["differs"]


def test_twins_that_differ_are_pointed_out():
    assert "have the same recorded settings" in only_pair(recorded(JOULES), recorded(2 * JOULES))[1]


def test_only_questions_with_the_same_id_and_text_are_paired():
    changed = recorded([10, 20, 30, 999], end=lambda i: {"question_hash": "other"} if i == 3 else {})
    pair, said = only_pair(recorded([10, 20, 30, 40, 50]), changed)
    assert (pair["questions"], pair["cost_per_query"]["value"]) == (3, pytest.approx(1)) and "questions differ" in said


def test_no_correct_answer_gives_a_one_sided_ratio_in_either_order():
    good, bad = loaded(JOULES, agent="react"), loaded(JOULES / 2, False, agent="simple")
    for runs in [(good, bad), (bad, good)]:
        found = compare(runs)
        assert "simple has no correct answer, and takes at least" in found.pairs[0]["sentences"][0]
        assert {row["label"]: row["rank"] for row in found.rows} == {"react": 1, "simple": 2}


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"devices": [GPU]}, {"devices": [GPU, CPU]}, "add --basis gpu"),
        ({"devices": [GPU, ESTIMATE]}, {"devices": [GPU, ESTIMATE], "host": "two"}, "add --basis gpu"),
        ({"devices": [CPU]}, {"devices": [ESTIMATE]}, "no common basis"),
        ({"devices": [CPU]}, {"devices": [GPU, CPU]}, "no common basis"),
        ({"devices": [ESTIMATE]}, {"devices": [ESTIMATE], "host": "two"}, "different machines"),
        ({"devices": [ESTIMATE]}, {"devices": [ESTIMATE], "cpu_busy_watts": 90}, "or watts"),
        ({}, {"scope": "client"}, "the client's alone"),
    ],
)
def test_unlike_joules_are_not_ranked_but_accuracy_is_compared(first, second, words):
    runs = loaded([10, 20, 30], **first), loaded([30, 60, 90], **second)
    pair, said = only_pair(*runs)
    assert pair["cost_per_correct"] is pair["cost_per_query"] is None and pair["accuracy"] and words in said
    if "--basis" in words:
        assert only_pair(*runs, basis=["gpu"])[0]["cost_per_correct"]["value"] == pytest.approx(3)


def test_a_meters_estimate_is_ranked_whichever_machine_asked():
    runs = [loaded([10, 20], devices=[ESTIMATE], host=host) for host in ("one", "two")]
    for run in runs:
        run.summary["energy_basis"][0]["meter"] = "meter1"
    assert only_pair(*runs)[0]["cost_per_correct"]


def test_a_study_among_the_runs_stands_for_its_cells(main, tmp_path):
    (cells := tmp_path / "study" / "cells").mkdir(parents=True)
    recorded([10, 20]).rename(cells / "a")
    assert len(json.loads(main("compare", recorded([10, 20]), "study", "--json").stdout)["runs"]) == 2


def test_measured_joules_of_two_machines_are_ranked():
    assert only_pair(recorded(JOULES), recorded(2 * JOULES, host="two"))[0]["cost_per_correct"]["differs"]


def test_hosted_runs_are_ranked_by_dollars():
    runs = [loaded(JOULES, scope="client", end=lambda _, usd=usd: {"cost_usd": usd}) for usd in (0.01, 0.05)]
    assert "--by dollars" in only_pair(*runs)[1]
    assert "takes 5.0x the dollars per correct answer" in only_pair(*runs, by="dollars")[1]


@pytest.mark.slow
def test_more_runs_widen_each_pair_and_the_frontier_keeps_both_trade_offs():
    cheap, good, poor = loaded(JOULES, CORRECT), loaded(3 * JOULES), recorded(4 * JOULES, CORRECT)
    found = compare([cheap, good, poor])
    assert found.pairs[0]["cost_per_correct"]["high"] > only_pair(cheap, good)[0]["cost_per_correct"]["high"]
    assert [(row["rank"], row["frontier"]) for row in found.rows] == [(1, True), (2, True), (3, False)]


@pytest.mark.slow
def test_a_run_that_answered_nothing_comes_last_however_cheap():
    failed = recorded([1] * 3, False, agent="down", end=lambda _: {"status": "error", "error": "Bad: Question 1?"})
    found = compare([failed, recorded(JOULES, CORRECT, agent="a"), recorded(3 * JOULES, agent="b")])
    assert [(row["rank"], row["frontier"]) for row in found.rows] == [(3, False), (1, True), (2, True)]
    assert "too few questions" in found.pairs[0]["sentences"][0] and "3 of the 3 queries of down failed" in str(
        found.notes
    )
    assert "Question 1?" not in json.dumps(found.to_dict())


def test_the_frontier_agrees_with_the_figures_beside_it():
    # On the two questions that they share, the second run is the cheaper.
    found = compare([recorded([30, 30, 5, 5]), recorded([20, 20])])
    assert [row["frontier"] for row in found.rows] == [True, False]


def test_runs_are_named_by_what_could_explain_a_gap_and_fit_80_columns(capsys, monkeypatch):
    runs = loaded(JOULES, CORRECT, idle_seconds=1), loaded(JOULES, CORRECT, concurrency=8, instructions="Go. " * 40)
    found = compare(runs)
    assert [row["label"] for row in found.rows] == ["concurrency=1", "concurrency=8"]
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    print_comparison(found)
    shown = capsys.readouterr().out
    assert "measured GPU" in shown and "8 (concurrency=8)" in shown
    print_comparison(compare(runs, labels=["a" * 40, "b" * 40]))
    assert "a" * 40 in capsys.readouterr().out.partition("Frontier")[2].partition("Settings")[0]
    assert len(re.findall(r"^ +(?:\(\S+ to \S+\) *){3}$", shown, re.MULTILINE)) == 2


@pytest.mark.slow
def test_runs_in_any_state_are_compared_without_an_error(tmp_path, capsys):
    runs = [
        loaded([10, 20, 30], model="<b>[red]\x1b[2J"),
        loaded([], planned=3),
        loaded([10], planned=3),
        loaded([10, 20, 30], None),
        loaded([10, 20, 30], False),
        loaded([10, 20, 30], scope="client"),
        loaded([10, 20, 30], devices=[ESTIMATE], end=lambda _: {"question_hash": "other"}),
    ]
    for found in (compare(runs), compare(runs[:1]), compare(runs[1:3], by="dollars"), compare(runs, basis=["dram"])):
        print_comparison(found)
        write_comparison(found, tmp_path / "page.html")
        json.dumps(found.to_dict(), allow_nan=False)
        assert "<b>" not in (tmp_path / "page.html").read_text()
    printed = capsys.readouterr().out
    assert "asked different questions" in printed and "Unfinished" in printed and "[red]\\x1b[2J" in printed


@pytest.mark.parametrize(
    "options", [{"labels": ["a", "a"]}, {"labels": ["a"]}, {"basis": ["tpu"]}, {"by": "watts"}, {"drift_floor": 5}]
)
def test_a_mistake_is_refused_before_any_run_is_read(options):
    with pytest.raises(UsageError) as refusal:
        compare(["nowhere", "nowhere"], **options)
    assert "nowhere" not in str(refusal.value)


def test_the_manuals_example_runs(capsys):
    recorded([10] * 9, model="a"), recorded([50] * 9, model="b")
    run_examples("docs/statistics.md")
    assert "b takes 5.0x" in capsys.readouterr().out
